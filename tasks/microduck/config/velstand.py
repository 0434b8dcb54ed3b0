"""Walk, and get up after a fall: Velocity plus recovery terms that are zero in clean walking."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.observation_manager import ObservationTermCfg
from mjlab.managers.termination_manager import TerminationTermCfg
from torch import Tensor

from ..mdp import rewards
from ..mdp.curriculum import make_stages
from ..mdp.robot_state import RobotState, Tracker, get_robot_state, get_stage
from ..mdp.trackers import MotionTracker
from ..robot.poses import FALLEN_DEGREES, RECOVERED_DEGREES, RECOVERED_HEIGHT, STAND_HEIGHT
from ..success import walking
from .base import add_reward
from .env_cfg import DuckEnvCfg
from .velocity import GaitTracker, VelocityEnvCfg, make_walking_cfg


class RecoveryTracker(Tracker):
    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.is_fallen = self.create_buffer(dtype=torch.bool)
        """From a fall until the recovery. A low trunk alone is not a fall."""
        self.seconds_fallen = self.create_buffer()
        self.just_recovered = self.create_buffer(dtype=torch.bool)
        self.just_fell = self.create_buffer(dtype=torch.bool)
        self.progress = self.create_buffer(2)
        """Signed rates of cos(tilt) and height while fallen, so that rocking sums to zero."""
        self._potential = self.create_buffer(2)

    def update(self, state: RobotState) -> None:
        dt = self.env.step_dt
        potential = torch.stack((state.cos_tilt, state.height.clamp(max=STAND_HEIGHT)), dim=1)
        self.progress.copy_((potential - self._potential) / dt * self.is_fallen[:, None])
        self._potential.copy_(potential)
        recovered = (state.tilt < RECOVERED_DEGREES) & (state.height > RECOVERED_HEIGHT)
        is_fallen = (self.is_fallen | (state.tilt > FALLEN_DEGREES)) & ~recovered
        self.just_recovered.copy_(recovered & (self.seconds_fallen >= 0.5))
        self.just_fell.copy_(is_fallen & ~self.is_fallen & (self.env.episode_length_buf > 1))
        self.is_fallen.copy_(is_fallen)
        self.seconds_fallen.add_(dt).mul_(is_fallen)


@dataclass(kw_only=True)
class VelStandEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker, GaitTracker, RecoveryTracker)
    manifest_fields = {
        **VelocityEnvCfg.manifest_fields,
        "description": "Walks at the commanded velocity and gets up after a fall.",
    }
    manifest_command = VelocityEnvCfg.manifest_command

    def success_test(self) -> Mapping[str, object]:
        return walking.make_velstand_test(self)


def make_env_cfg() -> VelStandEnvCfg:
    """Return the config of Duck-VelStand-Flat."""
    cfg = make_walking_cfg(VelStandEnvCfg)
    # A policy that has learned to get up tends to carry its head low.
    head_stages = make_stages(0, {600: 0.5, 1000: 1})
    add_reward(cfg, "hanging_head", -3.0, penalize_neck_error, head_stages, beyond=0.5)
    add_reward(cfg, "wandering", -4.0, penalize_drift, make_stages(0, {1000: 0.5, 1500: 1}))
    # Lying down must not earn walking rewards, and getting up must not pay walking penalties.
    for name, term in cfg.rewards.items():
        if name not in ("action_rate", "joint_limits", "fall"):
            term.params = {"term": term.func, **term.params}
            term.func = apply_unless_fallen
    cfg.observations["critic"].terms["recovery"] = ObservationTermCfg(func=observe_recovery)

    cfg.stages["fall_degrees"] = make_stages(70, {500: 180})
    cfg.terminations["fell"] = TerminationTermCfg(func=exceeds_staged_tilt)
    cfg.terminations["stayed_down"] = TerminationTermCfg(
        func=has_stayed_fallen, params={"seconds": 8.0}
    )
    cfg.starts = {
        "home": make_stages(1, {800: 0.85, 1500: 0.70, 2000: 0.55, 2500: 0.40}),
        "crouched": make_stages(0, {800: 0.15}),
        "face_down": make_stages(0, {1500: 0.12, 2000: 0.195, 2500: 0.225}),
        "face_up": make_stages(0, {1500: 0.03, 2000: 0.105, 2500: 0.225}),
    }

    add_reward(cfg, "recovery_tilt", 2.0, reward_righting)
    add_reward(cfg, "recovery_height", 30.0, reward_rising)
    # Getting up is discovered before this stage. With earlier penalties the policy freezes.
    late = make_stages(0, {1200: 1})
    add_reward(cfg, "recovery_tax", -0.5, penalize_being_fallen, late)
    add_reward(cfg, "recovery_bonus", 10.0, reward_recovery, late)
    add_reward(cfg, "toppled", -200.0, penalize_falling, late)  # Prevents overshooting the rise.
    add_reward(cfg, "torque_rate", -0.002, rewards.penalize_torque_rate, late)
    cfg.weight_stages["fall"] = make_stages(1, {500: 0})
    return cfg


def apply_unless_fallen(
    env: ManagerBasedRlEnv, term: Callable[..., Tensor], **params: float
) -> Tensor:
    """`term`, or zero from a fall until the recovery."""
    return term(env, **params) * ~RecoveryTracker.get(env).is_fallen


def observe_recovery(env: ManagerBasedRlEnv) -> Tensor:
    """Whether the robot is fallen, and for how many seconds."""
    recovery = RecoveryTracker.get(env)
    return torch.stack((recovery.is_fallen, recovery.seconds_fallen), dim=1)


def exceeds_staged_tilt(env: ManagerBasedRlEnv) -> Tensor:
    """Never true in an episode that started lying down, whatever the stages are."""
    state = get_robot_state(env)
    return (state.tilt > get_stage(env, "fall_degrees")) & (state.start_pitch.abs() < 0.1)


def has_stayed_fallen(env: ManagerBasedRlEnv, seconds: float) -> Tensor:
    """Whether the robot has been fallen for over `seconds`."""
    return RecoveryTracker.get(env).seconds_fallen > seconds


def penalize_neck_error(env: ManagerBasedRlEnv, beyond: float) -> Tensor:
    """The neck's pitch error in excess of `beyond`."""
    return (get_robot_state(env).head_error[:, 0].abs() - beyond).clamp(min=0)


def penalize_drift(env: ManagerBasedRlEnv) -> Tensor:
    """Planar speed while the command is to stand or to turn in place."""
    in_place = get_robot_state(env).get_command("twist")[:, :2].norm(dim=1) < 0.01
    return GaitTracker.get(env).twist[:, :2].norm(dim=1) * in_place


def reward_righting(env: ManagerBasedRlEnv) -> Tensor:
    """The rate of cos(tilt) while fallen."""
    return RecoveryTracker.get(env).progress[:, 0]


def reward_rising(env: ManagerBasedRlEnv) -> Tensor:
    """The trunk's vertical speed while fallen."""
    return RecoveryTracker.get(env).progress[:, 1]


def reward_recovery(env: ManagerBasedRlEnv) -> Tensor:
    """1 on the step that completes a recovery."""
    return RecoveryTracker.get(env).just_recovered.float()


def penalize_being_fallen(env: ManagerBasedRlEnv) -> Tensor:
    """1 from a fall until the recovery."""
    return RecoveryTracker.get(env).is_fallen.float()


def penalize_falling(env: ManagerBasedRlEnv) -> Tensor:
    """1 on the step of a fall."""
    return RecoveryTracker.get(env).just_fell.float()
