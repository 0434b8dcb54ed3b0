"""Walk at the commanded twist while holding the commanded head pose.

Tracking terms alone keep most of their reward while standing still, so steps and achieved speed
are rewarded as well.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.observation_manager import ObservationTermCfg
from torch import Tensor

from ..mdp import rewards
from ..mdp.commands import BODY_NOISE, Command, CommandCfg
from ..mdp.curriculum import make_stages
from ..mdp.robot_state import RobotState, Tracker, get_robot_state
from ..mdp.shaping import gaussian, sample_uniform, smoothstep
from ..mdp.trackers import MotionTracker
from ..robot import runtime
from ..success import walking
from .base import Cfg, add_head_tracking, add_reward, make_base_cfg, terminate_on_fall
from .env_cfg import DuckEnvCfg


class TwistCommand(Command):
    cfg: "TwistCommandCfg"

    def sample_setpoint(self) -> Tensor:
        cfg = self.cfg
        mixed = super().sample_setpoint()
        bucket, fraction = sample_uniform(mixed[:, :2], 0, 1).unbind(1)
        straight_end = cfg.straight_share
        sideways_end = straight_end + cfg.sideways_share
        spin_end = sideways_end + cfg.spin_share
        single_axis = torch.stack(
            (
                (bucket < straight_end) * (0.25 + 0.75 * fraction),
                (bucket >= straight_end) * (bucket < sideways_end) * (0.3 + 0.45 * fraction),
                (bucket >= sideways_end) * (bucket < spin_end) * (0.4 + 0.6 * fraction),
            ),
            dim=1,
        )
        # The robot cannot reach all limits at once, so mixed commands lie in an ellipsoid.
        mixed = mixed / (mixed / self.limits.clamp(min=1e-6)).norm(dim=1, keepdim=True).clamp(min=1)
        is_mixed = bucket[:, None] >= spin_end + cfg.zero_share
        return torch.where(is_mixed, mixed, mixed.sign() * single_axis * self.limits)


@dataclass(kw_only=True)
class TwistCommandCfg(CommandCfg):
    resampling_time_range: tuple[float, float] = (3.0, 8.0)
    limits: tuple[float, ...] = (0.4, 0.3, 1.0)
    filter_weight: float = runtime.TWIST_FILTER
    straight_share: float = 0.28
    """Fraction of commands that are purely forward or backward, which uniform samples never are."""
    sideways_share: float = 0.17
    spin_share: float = 0.15
    zero_share: float = 0.17
    term_class = TwistCommand


class GaitTracker(Tracker):
    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.twist = self.create_buffer(3)
        """Averaged over about a stride, through which the trunk sways."""
        self.twist_bias = self.create_buffer(3)
        """The error of the planar velocity and of the heading rate, averaged over about 1 s."""
        self.lean = self.create_buffer()
        """The sine of the pitch, averaged over about a step."""
        self.is_commanded = self.create_buffer(dtype=torch.bool)
        self.is_stepping = self.create_buffer(dtype=torch.bool)
        """Commanded to move, and not just balancing on one leg."""
        self.slip = self.create_buffer()
        self._foot_xy = self.create_buffer(2, 2)
        self._foot_contacts = self.create_buffer(2, dtype=torch.bool)
        # Hip yaw, hip roll, hip pitch, knee and ankle.
        self.posture_widths = torch.tensor((0.3, 0.2, 0.4, 0.4, 0.25) * 2, device=env.device)

    def update(self, state: RobotState) -> None:
        dt = self.env.step_dt
        motion = MotionTracker.get(self.env)
        command = state.get_command("twist")
        twist = torch.cat((state.local_velocity[:, :2], motion.heading_rate[:, None]), dim=1)
        self.twist.lerp_(twist, dt / 0.25)
        self.twist_bias.lerp_(twist - command, dt / 0.8)
        self.lean.lerp_(state.gravity[:, 0], dt / 0.15)
        self.is_commanded.copy_(command.abs().sum(1) > 0.02)
        self.is_stepping.copy_(self.is_commanded & (motion.air_time.amax(1) < 0.35))
        foot_xy = state.foot_positions[..., :2]
        in_stance = state.foot_contacts & self._foot_contacts
        self.slip.copy_((((foot_xy - self._foot_xy) / dt).square().sum(2) * in_stance).sum(1))
        self._foot_xy.copy_(foot_xy)
        self._foot_contacts.copy_(state.foot_contacts)


@dataclass(kw_only=True)
class VelocityEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker, GaitTracker)
    manifest_fields = {
        "description": "Walks at the commanded velocity.",
        "kind": "perpetual",
        "slot": "walk",
    }
    manifest_command = {"twist": "forward and leftward speed in m/s, yaw rate in rad/s"}

    def success_test(self) -> Mapping[str, object]:
        return walking.make_velocity_test(self)


def make_env_cfg() -> VelocityEnvCfg:
    """Return the config of Duck-Velocity-Flat."""
    return make_walking_cfg(VelocityEnvCfg)


def make_walking_cfg(cfg_class: type[Cfg]) -> Cfg:
    """Return the part that Velocity and VelStand share."""
    cfg = make_base_cfg(cfg_class, episode_length_s=20.0)
    cfg.joint_action.scale = runtime.WALK_SCALE
    cfg.commands["twist"] = TwistCommandCfg()
    cfg.commands["body"] = CommandCfg(limits=BODY_NOISE)
    cfg.events["push"].interval_range_s = (1.5, 4.0)
    cfg.stages["push_speed"] = make_stages(0.05, {500: 0.15, 1000: 0.25, 1500: 0.32})
    cfg.observations["critic"].terms["gait"] = ObservationTermCfg(func=observe_gait)
    terminate_on_fall(cfg, degrees=45.0)

    gradual = make_stages(0.2, {600: 0.4, 1000: 0.7, 1500: 1})
    add_head_tracking(cfg, weight=0.75)
    add_reward(cfg, "head_bias", -5.0, rewards.penalize_head_bias, make_stages(0.5, {1000: 1}))
    # At half this weight the gait leans forward, and pushes topple it.
    add_reward(cfg, "upright", 2.0, rewards.reward_upright)
    add_reward(cfg, "level", 0.75, reward_level_trunk, make_stages(0, {600: 1}), width=0.07)
    # The IMU is mounted up to 6° off, so the policy has to infer the true lean from the joints.
    add_reward(cfg, "lean", -25.0, penalize_lean, gradual)
    add_reward(cfg, "posture", 0.5, reward_posture)
    add_reward(cfg, "crouch", -30.0, penalize_crouch, height=0.1)
    add_reward(cfg, "track_speed", 1.5, reward_linear_velocity, width=0.12)
    add_reward(cfg, "track_turn", 1.0, reward_yaw_rate, width=0.4)
    # The Gaussians barely notice 0.04 m/s, or 0.15 rad/s, which is a turn of 90° in 10 s.
    add_reward(cfg, "speed_bias", -12.0, penalize_velocity_bias, gradual)
    add_reward(cfg, "veer", -4.0, penalize_yaw_drift, gradual)
    add_reward(cfg, "advance", 2.5, reward_advance)
    add_reward(cfg, "turn", 0.75, reward_turn)
    add_reward(cfg, "single_support", 3.0, reward_single_support)
    add_reward(cfg, "foot_lift", 2.0, reward_foot_lift, height=0.015)
    add_reward(cfg, "stand_on_both", 2.0, reward_double_support)
    add_reward(cfg, "stand_still", 1.25, reward_standing_still)
    add_reward(cfg, "fidget", -2.0, penalize_idle_motion)
    add_reward(cfg, "slip", -0.1, penalize_slip)  # A larger weight prevents pivoting turns.
    return cfg


def observe_gait(env: ManagerBasedRlEnv) -> Tensor:
    """The moving averages that the rewards depend on."""
    gait = GaitTracker.get(env)
    return torch.cat((gait.twist, gait.twist_bias, gait.lean[:, None]), dim=1)


def penalize_velocity_bias(env: ManagerBasedRlEnv) -> Tensor:
    """The averaged error of the planar velocity, capped."""
    return GaitTracker.get(env).twist_bias[:, :2].norm(dim=1).clamp(max=0.25)


def penalize_yaw_drift(env: ManagerBasedRlEnv) -> Tensor:
    """The averaged error of the heading rate, capped."""
    return GaitTracker.get(env).twist_bias[:, 2].abs().clamp(max=0.5)


def penalize_lean(env: ManagerBasedRlEnv) -> Tensor:
    """The averaged sine of the pitch, capped."""
    return GaitTracker.get(env).lean.abs().clamp(max=0.1)


def penalize_crouch(env: ManagerBasedRlEnv, height: float) -> Tensor:
    """The trunk's distance below `height`."""
    return (height - get_robot_state(env).height).clamp(min=0)


def reward_level_trunk(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the sine of the pitch."""
    return gaussian(get_robot_state(env).gravity[:, 0], width)


def reward_posture(env: ManagerBasedRlEnv) -> Tensor:
    """A Gaussian of the legs' offsets from home, with a width for each joint."""
    errors = get_robot_state(env).leg_error / GaitTracker.get(env).posture_widths
    return torch.exp(-errors.square().mean(1))


def _get_twist_error(env: ManagerBasedRlEnv) -> Tensor:
    return GaitTracker.get(env).twist - get_robot_state(env).get_command("twist")


def reward_linear_velocity(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the planar velocity error."""
    return gaussian(_get_twist_error(env)[:, :2].norm(dim=1), width)


def reward_yaw_rate(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the yaw rate error."""
    return gaussian(_get_twist_error(env)[:, 2], width)


def reward_advance(env: ManagerBasedRlEnv) -> Tensor:
    """Speed along the command, as a fraction of it, so that slow commands matter as much."""
    command = get_robot_state(env).get_command("twist")[:, :2]
    speed = command.norm(dim=1)
    along = (GaitTracker.get(env).twist[:, :2] * command).sum(1) / speed.clamp(min=1e-6)
    return along.clamp(-speed, speed) / speed.clamp(min=0.15)


def reward_turn(env: ManagerBasedRlEnv) -> Tensor:
    """Yaw rate in the commanded direction, up to the command."""
    command = get_robot_state(env).get_command("twist")[:, 2]
    return (GaitTracker.get(env).twist[:, 2] * command.sign()).clamp(-command.abs(), command.abs())


def reward_single_support(env: ManagerBasedRlEnv) -> Tensor:
    """Grows over the first 0.1 s of a swing, so that chattering feet earn little."""
    swing = (MotionTracker.get(env).air_time.amax(1) / 0.1).clamp(max=1)
    return swing * (get_robot_state(env).single_support & GaitTracker.get(env).is_stepping)


def reward_foot_lift(env: ManagerBasedRlEnv, height: float) -> Tensor:
    """The swing foot's lift as a fraction of `height`, while stepping."""
    return (get_robot_state(env).foot_lift / height).clamp(max=1) * GaitTracker.get(env).is_stepping


def reward_double_support(env: ManagerBasedRlEnv) -> Tensor:
    """1 on both feet at zero command."""
    return (get_robot_state(env).double_support & ~GaitTracker.get(env).is_commanded).float()


def reward_standing_still(env: ManagerBasedRlEnv) -> Tensor:
    """A Gaussian of the planar speed at zero command."""
    gait = GaitTracker.get(env)
    return gaussian(gait.twist[:, :2].norm(dim=1), 0.06) * ~gait.is_commanded


def penalize_idle_motion(env: ManagerBasedRlEnv) -> Tensor:
    """Prevents marching at zero command. It fades with speed, so a step after a push is cheap."""
    state = get_robot_state(env)
    gait = GaitTracker.get(env)
    motion = state.foot_lift / 0.02 + state.leg_velocities.abs().mean(1) / 2
    at_rest = smoothstep(gait.twist[:, :2].norm(dim=1), 0.16, 0.04)
    return motion * at_rest * ~gait.is_commanded


def penalize_slip(env: ManagerBasedRlEnv) -> Tensor:
    """The squared speed of the feet in stance."""
    return GaitTracker.get(env).slip
