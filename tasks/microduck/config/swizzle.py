"""Skate forward or backward on both skates, spreading and closing the legs, to a heading."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..mdp.commands import CommandCfg, get_command_term
from ..mdp.curriculum import make_stages
from ..mdp.robot_state import RobotState, Tracker, get_robot_state, get_stage
from ..mdp.shaping import gaussian, sample_uniform, wrap_angle
from ..mdp.trackers import MotionTracker
from ..robot.poses import LEFT_LEG, RIGHT_LEG
from ..success import skating
from .base import add_head_tracking, add_reward
from .env_cfg import DuckEnvCfg
from .skating import (
    SkatingTracker,
    ThrottleCommand,
    ThrottleCommandCfg,
    compute_wheel_score,
    get_throttle,
    make_skating_cfg,
)

_MAX_OBSERVED_ERROR = 0.5  # With a larger heading error as its input, the policy turns violently.


class SteeringCommand(ThrottleCommand):
    """The setpoint's third value is a heading from the initial one. The policy gets the error."""

    def __init__(self, cfg: CommandCfg, env: ManagerBasedRlEnv) -> None:
        super().__init__(cfg, env)
        self.heading_error = torch.zeros(self.num_envs, device=self.device)

    def sample_setpoint(self) -> Tensor:
        setpoint = super().sample_setpoint()
        # Half of the headings are straight ahead, or nearly every episode would be one long turn.
        turns = sample_uniform(self.heading_error) > 0
        setpoint[:, 2] *= turns * get_stage(self._env, "heading_range")
        return setpoint

    def encode_setpoint(self) -> Tensor:
        yaw = get_robot_state(self._env).yaw_from_start
        self.heading_error.copy_(wrap_angle(self.setpoint[:, 2] - yaw))
        error = self.heading_error.clamp(-_MAX_OBSERVED_ERROR, _MAX_OBSERVED_ERROR)
        return torch.cat((self.setpoint[:, :2], error[:, None]), dim=1)


@dataclass(kw_only=True)
class SteeringCommandCfg(ThrottleCommandCfg):
    limits: tuple[float, ...] = (0.6, 0.0, math.pi)
    lowest: float = -0.6
    reverse_share: float = 0.4
    term_class = SteeringCommand


class StrokeTracker(Tracker):
    """A swizzle is a circle in the plane of the skates' gap and their toe-out angle."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self._point = self.create_buffer(2)
        self.rate = self.create_buffer()
        """Rad/s around that circle, positive in the direction that drives forward."""

    def update(self, state: RobotState) -> None:
        dt = self.env.step_dt
        toe_directions = state.foot_rotations[..., 0]
        toe_out = state.to_trunk_frame(toe_directions[:, 0] - toe_directions[:, 1])[:, 1] / 2
        measured = torch.stack(((state.foot_gap - 0.11) / 0.025, toe_out / 0.25), dim=1)
        previous = self._point
        point = previous.lerp(measured, dt / 0.08)
        swept = previous[:, 1] * point[:, 0] - previous[:, 0] * point[:, 1]
        self.rate.copy_(swept / previous.square().sum(1).clamp(min=1) / dt)
        self._point.copy_(point)


@dataclass(kw_only=True)
class SwizzleEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker, SkatingTracker, StrokeTracker)
    on_rollers = True
    manifest_fields = {
        "description": "Swizzles forward or backward on both skates, steering to a heading.",
        "kind": "perpetual",
        "slot": "walk",
    }
    manifest_command = {"twist": "signed throttle, zero, heading error in rad (left is positive)"}

    def success_test(self) -> Mapping[str, object]:
        return skating.make_swizzle_test(self)


def make_env_cfg() -> SwizzleEnvCfg:
    """Return the config of Duck-Swizzle-Flat."""
    cfg = make_skating_cfg(SwizzleEnvCfg)
    cfg.commands["twist"] = SteeringCommandCfg()
    add_reward(cfg, "roll_as_told", 10.0, reward_commanded_rolling)
    add_reward(cfg, "stroke", 4.0, reward_stroke)  # Without it, the legs spread once and stay.
    add_reward(cfg, "both_skates", 6.0, reward_double_support)
    add_reward(cfg, "asymmetry", -2.0, penalize_leg_asymmetry)

    # Steering and head tracking come after skating. Until then the target is the initial heading.
    cfg.stages["heading_range"] = make_stages(0, {1750: 0.3, 2500: 1})
    del cfg.rewards["hold_heading"]
    add_reward(cfg, "heading", 3.0, reward_heading, make_stages(0.25, {1750: 1}))
    add_reward(cfg, "steer", 3.0, reward_steering, make_stages(0, {1750: 1}))
    add_head_tracking(cfg, weight=1.5)
    cfg.stages["head_range"] = make_stages(0.05, {2250: 0.5, 3000: 1})
    cfg.weight_stages["head_tracking"] = make_stages(0.3, {2250: 0.6, 3000: 1})
    return cfg


def reward_commanded_rolling(env: ManagerBasedRlEnv) -> Tensor:
    """The wheel score in the throttle's direction, times the throttle."""
    return (get_throttle(env) * compute_wheel_score(env)).clamp(min=0)


def reward_stroke(env: ManagerBasedRlEnv) -> Tensor:
    """Signed, so that oscillating sums to zero. Capped at about one stroke per second."""
    throttle = get_throttle(env)
    return throttle.abs() * (StrokeTracker.get(env).rate * throttle.sign() / 6).clamp(max=1)


def reward_double_support(env: ManagerBasedRlEnv) -> Tensor:
    """The throttle's magnitude while both skates are down."""
    return get_throttle(env).abs() * get_robot_state(env).double_support


def penalize_leg_asymmetry(env: ManagerBasedRlEnv) -> Tensor:
    """The mean difference between the legs from a mirror-symmetric pose."""
    joints = get_robot_state(env).joint_positions
    return (joints[:, LEFT_LEG] + joints[:, RIGHT_LEG]).abs().mean(1)


def reward_steering(env: ManagerBasedRlEnv) -> Tensor:
    """Turning toward the heading is rewarded at once, whereas arriving is seconds later."""
    state = get_robot_state(env)
    error = state.get_command("twist")[:, 2]
    return MotionTracker.get(env).heading_rate.clamp(-1, 1) * error / _MAX_OBSERVED_ERROR


def reward_heading(env: ManagerBasedRlEnv) -> Tensor:
    """The linear half has a gradient where the error exceeds what the actor observes."""
    error = cast(SteeringCommand, get_command_term(env, "twist")).heading_error
    return (gaussian(error, 0.5) + 1 - error.abs() / math.pi) / 2
