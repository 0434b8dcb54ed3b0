"""Skate straight ahead with alternating strokes, gliding on one skate between them.

Wheel speed alone produces a swizzle, and air time alone produces tapping in place.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..mdp.curriculum import make_stages
from ..mdp.robot_state import get_robot_state
from ..mdp.shaping import gaussian
from ..mdp.trackers import MotionTracker
from ..robot.poses import HIP_ROLLS
from ..success import skating
from .base import add_reward
from .env_cfg import DuckEnvCfg
from .skating import (
    SkatingTracker,
    ThrottleCommandCfg,
    compute_wheel_score,
    get_throttle,
    make_skating_cfg,
)

_MAX_SWING_SECONDS = 0.45


@dataclass(kw_only=True)
class RollersEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker, SkatingTracker)
    on_rollers = True
    manifest_fields = {
        "description": "Skates ahead with alternating strokes.",
        "kind": "perpetual",
        "slot": "walk",
    }
    manifest_command = {"twist": "throttle (positive pushes, negative brakes), then two zeros"}

    def success_test(self) -> Mapping[str, object]:
        return skating.make_rollers_test(self)


def make_env_cfg() -> RollersEnvCfg:
    """Return the config of Duck-Rollers-Flat."""
    cfg = make_skating_cfg(RollersEnvCfg)
    cfg.commands["twist"] = ThrottleCommandCfg()
    late = make_stages(0, {2000: 0.5, 3500: 1})
    add_reward(cfg, "roll_forward", 10.0, reward_rolling_forward)
    add_reward(cfg, "brake", 4.0, reward_braking)
    add_reward(cfg, "coasting", -30.0, penalize_speed_while_braking, late)
    add_reward(cfg, "single_support", 6.0, reward_single_support)
    # Stepping is discovered in place. Later it is rewarded only while moving.
    add_reward(
        cfg, "step", 10.0, reward_stepping, make_stages(1, {1000: 0.5, 2000: 0}), height=0.015
    )
    add_reward(cfg, "glide", 2.0, reward_glide)
    add_reward(cfg, "stroke", 1.5, reward_air_time)
    # The actor cannot observe its heading, so `hold_heading` alone assigns little credit.
    add_reward(cfg, "veer", -4.0, penalize_yaw_drift, late)
    add_reward(cfg, "one_sided", -1.0, penalize_air_time_imbalance)
    add_reward(cfg, "hip_splay", -2.0, penalize_hip_roll)
    add_reward(cfg, "head_error", -0.5, penalize_head_error)
    return cfg


def _get_forward_throttle(env: ManagerBasedRlEnv) -> Tensor:
    return get_throttle(env).clamp(min=0)


def _get_brake(env: ManagerBasedRlEnv) -> Tensor:
    return (-get_throttle(env)).clamp(min=0)


def _compute_speed_gate(env: ManagerBasedRlEnv) -> Tensor:
    return (get_robot_state(env).local_velocity[:, 0] / 0.2).clamp(0, 1)


def reward_rolling_forward(env: ManagerBasedRlEnv) -> Tensor:
    """The forward wheel score, times the positive throttle."""
    return _get_forward_throttle(env) * compute_wheel_score(env).clamp(min=0)


def reward_braking(env: ManagerBasedRlEnv) -> Tensor:
    """A Gaussian of the forward speed, times the negative throttle."""
    return _get_brake(env) * gaussian(get_robot_state(env).local_velocity[:, 0], 0.15)


def penalize_speed_while_braking(env: ManagerBasedRlEnv) -> Tensor:
    """At skating speed, the Gaussian of `reward_braking` has no gradient."""
    return _get_brake(env) * get_robot_state(env).velocity[:, :2].norm(dim=1)


def reward_single_support(env: ManagerBasedRlEnv) -> Tensor:
    """Positive on one skate while moving, and negative on both."""
    state = get_robot_state(env)
    support = _compute_speed_gate(env) * state.single_support - 0.25 * state.double_support
    return _get_forward_throttle(env) * support


def reward_stepping(env: ManagerBasedRlEnv, height: float) -> Tensor:
    """Lifting a skate by up to `height`, for a limited time."""
    state = get_robot_state(env)
    swing = MotionTracker.get(env).air_time.amax(1)
    lift_score = (state.foot_lift / height).clamp(max=1)
    swing_score = (swing / 0.1).clamp(max=1) * state.single_support
    return (
        _get_forward_throttle(env) * (lift_score + swing_score) / 2 * (swing < _MAX_SWING_SECONDS)
    )


def reward_glide(env: ManagerBasedRlEnv) -> Tensor:
    """Moving on one skate with still legs."""
    state = get_robot_state(env)
    stillness = gaussian(state.leg_velocities.norm(dim=1), 5.0)
    return _compute_speed_gate(env) * stillness * (state.single_support & (get_throttle(env) >= 0))


def reward_air_time(env: ManagerBasedRlEnv) -> Tensor:
    """The number of skates in a swing of stroke length, while moving."""
    air_time = MotionTracker.get(env).air_time
    swing_count = ((air_time > 0.15) & (air_time < _MAX_SWING_SECONDS)).sum(1)
    return _get_forward_throttle(env) * _compute_speed_gate(env) * swing_count


def penalize_yaw_drift(env: ManagerBasedRlEnv) -> Tensor:
    """The averaged error of the heading rate, capped."""
    return SkatingTracker.get(env).yaw_drift.abs().clamp(max=0.5)


def penalize_air_time_imbalance(env: ManagerBasedRlEnv) -> Tensor:
    """The difference between the skates' air times in this episode."""
    return SkatingTracker.get(env).air_time_imbalance.abs()


def penalize_hip_roll(env: ManagerBasedRlEnv) -> Tensor:
    """The hip rolls' mean absolute offset from home."""
    return get_robot_state(env).joint_offsets[:, HIP_ROLLS].abs().mean(1)


def penalize_head_error(env: ManagerBasedRlEnv) -> Tensor:
    """The squared errors of the head joints."""
    return get_robot_state(env).head_error.square().sum(1)
