"""What Rollers and Swizzle share. The first twist value is a throttle: an effort, not a speed."""

from dataclasses import dataclass

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.observation_manager import ObservationTermCfg
from torch import Tensor

from ..mdp import rewards
from ..mdp.commands import Command, CommandCfg
from ..mdp.curriculum import make_stages
from ..mdp.observations import make_property_term
from ..mdp.randomization import randomize_wheel_friction
from ..mdp.robot_state import RobotState, Tracker, get_robot_state
from ..mdp.shaping import gaussian, sample_uniform
from ..mdp.trackers import MotionTracker
from ..robot import runtime
from ..robot.links import WHEEL_RADIUS
from .base import SMOOTHNESS_STAGES, Cfg, add_reward, make_base_cfg, terminate_on_fall

_REFERENCE_WHEEL_RATE = 20.0  # rad/s, which is 0.3 m/s.


class ThrottleCommand(Command):
    cfg: "ThrottleCommandCfg"

    def sample_setpoint(self) -> Tensor:
        setpoint = super().sample_setpoint()
        bucket, fraction = sample_uniform(setpoint[:, :2], 0, 1).unbind(1)
        limit = torch.where(bucket < self.cfg.reverse_share, self.cfg.lowest, self.cfg.limits[0])
        setpoint[:, 0] = limit * fraction.sqrt()  # Mostly large: small ones only coast.
        return setpoint


@dataclass(kw_only=True)
class ThrottleCommandCfg(CommandCfg):
    resampling_time_range: tuple[float, float] = (3.0, 8.0)
    limits: tuple[float, ...] = (0.6, 0.0, 0.0)
    lowest: float = -0.5
    """The most negative throttle."""
    reverse_share: float = 0.3
    """Fraction of throttles that are negative."""
    filter_weight: float = runtime.TWIST_FILTER
    rate_limit: float | None = runtime.THROTTLE_RATE_LIMIT
    term_class = ThrottleCommand


class SkatingTracker(Tracker):
    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.air_steps = self.create_buffer(2)
        self.yaw_drift = self.create_buffer()
        """The heading rate, averaged over the sway of the strokes."""
        # Hip yaw, hip roll, hip pitch, knee and ankle.
        self.posture_widths = torch.tensor((0.3, 0.6, 0.4, 0.4, 0.25) * 2, device=env.device)

    def update(self, state: RobotState) -> None:
        self.air_steps += ~state.foot_contacts
        self.yaw_drift.lerp_(MotionTracker.get(self.env).heading_rate, self.env.step_dt)

    @property
    def air_time_imbalance(self) -> Tensor:
        """From -1 to 1. The first steps in the air cannot be shared evenly, so they count less."""
        left, right = self.air_steps.unbind(1)
        return (left - right) / (left + right + 25)


def make_skating_cfg(cfg_class: type[Cfg]) -> Cfg:
    """Return the part that Rollers and Swizzle share."""
    cfg = make_base_cfg(cfg_class, episode_length_s=20.0)
    cfg.joint_action.scale = runtime.ROLLER_SCALE
    del cfg.events["sole_friction"], cfg.events["sole_shape"], cfg.rewards["joint_limits"]
    cfg.events["wheel_friction"] = EventTermCfg(func=randomize_wheel_friction, mode="reset")
    # With full friction from the start, the policy collects the other rewards without skating.
    cfg.stages["wheel_friction"] = make_stages(0.001, {2000: 0.002, 3500: 0.003})
    cfg.stages["trunk_com"] = cfg.stages["head_com"]
    cfg.stages["push_speed"] = make_stages(0, {500: 0.08, 1000: 0.2})
    cfg.observations["critic"].terms["wheels"] = make_property_term("wheel_velocities")
    cfg.observations["critic"].terms["skating"] = ObservationTermCfg(func=observe_skating)
    terminate_on_fall(cfg, degrees=70.0)

    add_reward(cfg, "upright", 1.5, rewards.reward_upright, width=0.2**0.5)
    add_reward(cfg, "height", 1.0, reward_height_range, lowest=0.11, highest=0.145)
    add_reward(cfg, "posture", 1.0, reward_posture)
    add_reward(cfg, "lean", 1.5, reward_forward_lean)
    add_reward(cfg, "hold_heading", 1.0, reward_initial_heading)
    add_reward(cfg, "beak_pitch", -2.0, penalize_beak_pitch)
    add_reward(cfg, "skate_tilt", -2.0, rewards.penalize_foot_tilt)
    add_reward(cfg, "into_stops", -0.5, rewards.penalize_target_overshoot)
    add_reward(cfg, "head_action_rate", -0.2, rewards.penalize_head_action_rate, SMOOTHNESS_STAGES)
    add_reward(cfg, "torque", -0.001, rewards.penalize_torque)
    return cfg


def get_throttle(env: ManagerBasedRlEnv) -> Tensor:
    """Return the throttle as the policy observes it."""
    return get_robot_state(env).get_command("twist")[:, 0]


def compute_wheel_score(env: ManagerBasedRlEnv) -> Tensor:
    """From -1 to 1. Capped by the trunk's speed, so that a wheel spinning in the air is ignored."""
    state = get_robot_state(env)
    rolling_rate = state.local_velocity[:, 0] / WHEEL_RADIUS
    rate = state.wheel_velocities.mean(1).clamp(
        rolling_rate.clamp(max=0), rolling_rate.clamp(min=0)
    )
    return torch.tanh(rate / _REFERENCE_WHEEL_RATE)


def observe_skating(env: ManagerBasedRlEnv) -> Tensor:
    """The heading error, air time imbalance, yaw drift and wheel friction."""
    state = get_robot_state(env)
    skating = SkatingTracker.get(env)
    friction = state.model.dof_frictionloss.index_select(1, state.wheel_dofs[:1])[:, 0] / 0.003
    values = (state.yaw_from_start, skating.air_time_imbalance, skating.yaw_drift, friction)
    return torch.stack(values, dim=1)


def reward_initial_heading(env: ManagerBasedRlEnv) -> Tensor:
    """A Gaussian of the angle from the initial heading."""
    return gaussian(get_robot_state(env).yaw_from_start, 0.4)


def reward_height_range(env: ManagerBasedRlEnv, lowest: float, highest: float) -> Tensor:
    """1 while the trunk's height is between `lowest` and `highest`."""
    height = get_robot_state(env).height
    return ((height > lowest) & (height < highest)).float()


def reward_posture(env: ManagerBasedRlEnv) -> Tensor:
    """The tolerance grows with the throttle."""
    widths = SkatingTracker.get(env).posture_widths * (0.5 + 2 * get_throttle(env).abs()[:, None])
    return torch.exp(-(get_robot_state(env).leg_error / widths).square().mean(1))


def reward_forward_lean(env: ManagerBasedRlEnv) -> Tensor:
    """About 15° forward under positive throttle."""
    lean_error = get_robot_state(env).gravity[:, 0] - 0.262
    return get_throttle(env).clamp(min=0) * gaussian(lean_error, 0.1)


def penalize_beak_pitch(env: ManagerBasedRlEnv) -> Tensor:
    """Against the horizon, so that the head makes up for the trunk's lean."""
    state = get_robot_state(env)
    neck, head = state.get_command("head")[:, :2].unbind(1)
    return (state.sin_beak_pitch - (head - neck).sin()).abs()
