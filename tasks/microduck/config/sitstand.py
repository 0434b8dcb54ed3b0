"""Sit and stand on command, gently, following the head command in both postures.

The targets move: against a fixed one, dropping at once earns several times what sitting down does.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.observation_manager import ObservationTermCfg
from mjlab.managers.termination_manager import TerminationTermCfg
from torch import Tensor

from ..mdp import rewards
from ..mdp.commands import Command, CommandCfg
from ..mdp.curriculum import make_stages
from ..mdp.masks import assign_where
from ..mdp.robot_state import RobotState, Tracker, get_robot_state
from ..mdp.shaping import gaussian, rms, smoothstep
from ..mdp.trackers import MotionTracker
from ..robot.poses import HEAD, LEFT_LEG, LEGS, RIGHT_LEG, interpolate_sit_path
from ..success import postures
from .base import (
    add_head_tracking,
    add_reward,
    enlarge_solver,
    make_base_cfg,
    randomize_firmware_gain,
    terminate_on_fall,
)
from .env_cfg import DuckEnvCfg

TRANSITION_SECONDS = 2.0
_PATH_STEPS = 100
_MAX_LEAD = 0.15  # While rising, a target further ahead would pull the robot onto its back.


class PostureCommand(Command):
    """1 sits and 0 stands."""

    def sample_setpoint(self) -> Tensor:
        return (super().sample_setpoint() > 0).float()


@dataclass(kw_only=True)
class PostureCommandCfg(CommandCfg):
    resampling_time_range: tuple[float, float] = (3.5, 6.5)
    limits: tuple[float, ...] = (1.0, 0.0, 0.0)
    term_class = PostureCommand


class PostureTracker(Tracker):
    """Moves a target along SIT_PATH. A fraction of the path is 0 standing and 1 seated."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.target_fraction = self.create_buffer()
        """Follows the command at a constant rate. The actor does not observe it."""
        self.actual_fraction = self.create_buffer()
        self.remaining_fraction = self.create_buffer()
        self.height_error = self.create_buffer()
        self.leg_error = self.create_buffer(len(LEGS))
        self.head_error = self.create_buffer(4)
        path = map(interpolate_sit_path, np.linspace(0, 1, _PATH_STEPS + 1))
        poses, self._heights = (
            torch.tensor(column, dtype=torch.float, device=env.device)
            for column in zip(*path, strict=True)
        )
        self._leg_offsets = (poses - poses[0])[:, LEGS]
        self._head_offsets = (poses - poses[0])[:, HEAD]
        self._path_features = _compute_path_features(poses, pitch=0.0)

    def update(self, state: RobotState) -> None:
        pitch = state.gravity[:, 0].clamp(-1, 1).asin()
        self.actual_fraction.copy_(self._find_nearest_fraction(state, pitch))
        command = state.get_command("twist")[:, 0]
        max_step = self.env.step_dt / TRANSITION_SECONDS
        step = (command - self.target_fraction).clamp(-max_step, max_step)
        may_advance = (step > 0) | (self.actual_fraction - self.target_fraction < _MAX_LEAD)
        self.target_fraction += step * may_advance
        self.remaining_fraction.copy_((command - self.target_fraction).abs())
        index = (self.target_fraction * _PATH_STEPS).round().long()
        self.height_error.copy_(state.height - self._heights[index])
        self.leg_error.copy_(state.leg_error - self._leg_offsets[index])
        # During a transition the head is needed as a counterweight, whatever its command.
        command_weight = smoothstep(self.remaining_fraction, 0.1, 0.0)[:, None]
        head_target = self._head_offsets[index] + state.get_command("head") * command_weight
        self.head_error.copy_(state.joint_offsets[:, HEAD] - head_target)

    def reset(self, state: RobotState, mask: Tensor) -> None:
        fraction = self._find_nearest_fraction(state, state.start_pitch)
        assign_where(mask, self.target_fraction, fraction)

    def _find_nearest_fraction(self, state: RobotState, pitch: Tensor) -> Tensor:
        offsets = (
            _compute_path_features(state.joint_positions, pitch)[:, None] - self._path_features
        )
        return offsets.square().sum(2).argmin(1) / _PATH_STEPS


def _compute_path_features(joints: Tensor, pitch: Tensor | float) -> Tensor:
    """The hip angle is left out, or bowing on flat soles would count as progress."""
    hip, knee, ankle = ((joints[:, LEFT_LEG] - joints[:, RIGHT_LEG]) / 2)[:, 2:].unbind(1)
    sole_pitch = pitch + hip - knee + ankle
    return torch.stack((knee, ankle / 3, sole_pitch), dim=1)


@dataclass(kw_only=True)
class SitStandEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker, PostureTracker)
    manifest_fields = {
        "description": "Sits down and stands up on command.",
        "kind": "scripted",
        "slot": "sitstand",
        "ramp_s": TRANSITION_SECONDS,
        "unwind_s": TRANSITION_SECONDS,
    }
    manifest_command = {
        "encoding": "posture_flag",
        "slot": "twist.vx",
        "sit": 1.0,
        "stand": 0.0,
        "twist": "the posture flag, then two zeros",
    }

    def success_test(self) -> Mapping[str, object]:
        return postures.make_sitstand_test(self)


def make_env_cfg() -> SitStandEnvCfg:
    """Return the config of Duck-SitStand-Flat."""
    cfg = make_base_cfg(SitStandEnvCfg, episode_length_s=12.0)
    enlarge_solver(cfg)
    randomize_firmware_gain(cfg)
    cfg.starts = {
        "standing": make_stages(0.2, {2000: 0.4}),
        "seated": make_stages(0.2, {2000: 0.35}),
        "sitting_down": make_stages(0.6, {2000: 0.25}),
    }
    cfg.commands["twist"] = PostureCommandCfg()
    cfg.observations["critic"].terms["posture_blend"] = ObservationTermCfg(func=observe_target)
    # Earlier pushes make the policy unlearn sitting.
    cfg.stages["push_speed"] = make_stages(0, {1000: 0.05, 1500: 0.1, 2500: 0.15})
    terminate_on_fall(cfg, degrees=45.0)  # Otherwise it falls over to reach the target height.
    # A squat has the right height and no risk of a fall, so a penalty alone does not prevent it.
    cfg.terminations["not_seated"] = TerminationTermCfg(func=has_failed_to_sit)
    add_head_tracking(cfg, weight=0.5, func=reward_head_pose)

    # Without this penalty it never leaves a posture. `alive` keeps a fall from being preferable.
    add_reward(cfg, "way_to_go", -5.5, penalize_remaining_path)
    add_reward(cfg, "alive", 5.5, rewards.reward_alive)
    add_reward(cfg, "height_linear", -25.0, penalize_height_error)
    add_reward(cfg, "height_sharp", 0.5, reward_height, width=0.015)
    add_reward(cfg, "leg_error", -2.0, penalize_leg_error)
    add_reward(cfg, "composite", 2.0, reward_target_pose)
    add_reward(cfg, "neck_error", -1.25, penalize_neck_error)
    add_reward(cfg, "upright", 0.75, rewards.reward_upright, width=0.3)
    add_reward(cfg, "at_rest", 1.0, reward_rest)
    add_reward(cfg, "head_on_ground", -1.0, rewards.penalize_head_contact)
    # With its ankles pressed against their limits, it never tries rocking onto its heels.
    add_reward(cfg, "into_stops", -1.0, rewards.penalize_target_overshoot)

    # The descent is penalized from the start: once learned, a drop onto the heels stays.
    add_reward(cfg, "dropping", -5.0, penalize_descent_speed, limit=0.05)
    rising = make_stages(0.4, {1000: 0.7, 2000: 1})
    add_reward(cfg, "plunging", -40.0, penalize_descent_speed, rising, limit=0.12)
    late = make_stages(0.2, {2000: 0.5, 3000: 1})
    add_reward(cfg, "jumping", -5.0, penalize_ascent_speed, late, limit=0.08)
    add_reward(cfg, "impact", -0.025, rewards.penalize_impact, late)
    add_reward(cfg, "torque_rate", -0.001, rewards.penalize_torque_rate, late)
    cfg.weight_stages["action_rate"] = late
    return cfg


def has_failed_to_sit(env: ManagerBasedRlEnv) -> Tensor:
    """Whether the target has reached the sit and the robot is far from it."""
    posture = PostureTracker.get(env)
    return (posture.target_fraction > 0.995) & (posture.actual_fraction < 0.7)


def observe_target(env: ManagerBasedRlEnv) -> Tensor:
    """The target's fraction of the path."""
    return PostureTracker.get(env).target_fraction[:, None]


def penalize_remaining_path(env: ManagerBasedRlEnv) -> Tensor:
    """Measured through the target, so that overtaking it gains nothing."""
    posture = PostureTracker.get(env)
    return posture.remaining_fraction + (posture.target_fraction - posture.actual_fraction).abs()


def penalize_height_error(env: ManagerBasedRlEnv) -> Tensor:
    """The trunk's distance from its target height."""
    return PostureTracker.get(env).height_error.abs()


def reward_height(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the height error from the moving target."""
    return gaussian(PostureTracker.get(env).height_error, width)


def reward_head_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The mean Gaussian of the head's errors from the moving target."""
    return gaussian(PostureTracker.get(env).head_error, 0.5).mean(1)


def penalize_neck_error(env: ManagerBasedRlEnv) -> Tensor:
    """The errors of the neck's pitch and of the beak's pitch."""
    neck, head = PostureTracker.get(env).head_error[:, :2].unbind(1)
    return (neck.abs() + (neck - head).abs()) / 2


def penalize_leg_error(env: ManagerBasedRlEnv) -> Tensor:
    """The legs' mean absolute error from the moving target."""
    return PostureTracker.get(env).leg_error.abs().mean(1)


def reward_target_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The pose score against the moving target, including the head."""
    posture = PostureTracker.get(env)
    state = get_robot_state(env)
    body = rewards.compute_pose_score(state, posture.height_error, posture.leg_error, width=0.03)
    return body * gaussian(rms(posture.head_error), 0.4)


def reward_rest(env: ManagerBasedRlEnv) -> Tensor:
    """Stillness at the target height, once the transition has ended."""
    stillness = gaussian(get_robot_state(env).velocity.norm(dim=1), 0.05)
    has_arrived = PostureTracker.get(env).remaining_fraction < 0.01
    return stillness * smoothstep(penalize_height_error(env), 0.03, 0.012) * has_arrived


def penalize_descent_speed(env: ManagerBasedRlEnv, limit: float) -> Tensor:
    """The downward speed in excess of `limit`."""
    return (-get_robot_state(env).velocity[:, 2] - limit).clamp(min=0)


def penalize_ascent_speed(env: ManagerBasedRlEnv, limit: float) -> Tensor:
    """The upward speed in excess of `limit`."""
    return (get_robot_state(env).velocity[:, 2] - limit).clamp(min=0)
