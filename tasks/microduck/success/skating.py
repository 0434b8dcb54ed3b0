"""Success tests of Rollers and Swizzle."""

import math

from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..config.env_cfg import DuckEnvCfg
from ..mdp.robot_state import get_robot_state
from ..robot.links import WHEEL_RADIUS
from ..robot.poses import HIP_ROLLS, LEFT_LEG, RIGHT_LEG
from .measures import (
    compute_advance,
    compute_fraction,
    compute_moving_average,
    compute_turn_degrees,
    count_alternations,
    get_step_seconds,
    has_fallen,
    has_tilted_beak,
    slice_tail,
    slice_trace,
)
from .protocol import Case, Criteria, SuccessTest, Trace, make_case, make_test

_THROTTLE = 0.5
_BRAKE_TIME = 5.0
_HIP_ROLL_LIMIT = math.radians(21)  # One degree short of the joint limit.
_COMMON: Criteria = {"falls": has_fallen, "hangs its head": has_tilted_beak}


def make_rollers_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of Rollers."""
    push: Criteria = {
        **_COMMON,
        "advances under 1.5 m": lambda trace: compute_advance(trace) < 1.5,
        "veers over 30°": lambda trace: compute_turn_degrees(trace).abs().amax(0) > 30,
        "walks instead of rolling": _is_not_rolling,
        "is on one skate under 30 % of the time": lambda trace: (
            compute_fraction(trace["foot_contacts"].sum(-1) == 1) < 0.3
        ),
        "pushes with one leg only": _is_one_sided,
        # A stroke may reach the limit, but may not rest there.
        "drives its hips into their stops": lambda trace: (
            compute_fraction((trace["joints"][..., HIP_ROLLS].abs() > _HIP_ROLL_LIMIT).any(-1))
            > 0.5
        ),
    }
    brake: Criteria = {
        **_COMMON,
        "has no speed to brake from": lambda trace: (
            _compute_speed(slice_trace(trace, 0, _BRAKE_TIME))[-1] < 0.1
        ),
        "does not stop within 3 s": lambda trace: (
            _compute_speed(slice_trace(trace, _BRAKE_TIME)).amin(0) >= 0.05
        ),
    }
    cases = {
        "push": make_case(10.0, push, twist=(_THROTTLE,)),
        "brake": make_case(
            _BRAKE_TIME + 3,
            brake,
            twist=lambda time: (_THROTTLE if time < _BRAKE_TIME else -_THROTTLE,),
        ),
    }
    return make_test(cfg, cases, _record_skates)


def make_swizzle_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of Swizzle."""
    cases = {
        "forward": _make_straight_case(+1, min_distance=1.5),
        "backward": _make_straight_case(-1, min_distance=0.75),
        "turn left": _make_steering_case(+90),
        "turn right": _make_steering_case(-90),
    }
    return make_test(cfg, cases, _record_skates)


def _record_skates(env: ManagerBasedRlEnv) -> Trace:
    state = get_robot_state(env)
    wheel_speed = state.wheel_velocities.mean(1) * WHEEL_RADIUS
    return {"wheel_speed": wheel_speed, "skate_gap": state.foot_gap}


def _compute_speed(trace: Trace) -> Tensor:
    """Per step, averaged over the sway of a stroke."""
    return compute_moving_average(trace, trace["velocity"][..., :2], 0.3).norm(dim=-1)


def _is_not_rolling(trace: Trace) -> Tensor:
    wheel_travel = trace["wheel_speed"].sum(0) * get_step_seconds(trace)
    advance = compute_advance(trace)
    return (wheel_travel - advance).abs() > 0.3 * advance.abs()


def _is_one_sided(trace: Trace) -> Tensor:
    air_steps = (~trace["foot_contacts"]).sum(0)
    return air_steps.amin(-1) < 0.35 * air_steps.sum(-1)


def _make_straight_case(direction: int, min_distance: float) -> Case:
    criteria: Criteria = {
        **_COMMON,
        f"travels under {min_distance} m": lambda trace: (
            direction * compute_advance(trace) < min_distance
        ),
        "lifts a skate": lambda trace: compute_fraction(trace["foot_contacts"].all(-1)) < 0.9,
        "does not open and close its legs": lambda trace: _count_gap_changes(trace) < 6,
        "moves its legs unevenly": lambda trace: (
            (trace["joints"][..., LEFT_LEG] + trace["joints"][..., RIGHT_LEG]).abs().mean((0, 2))
            > 0.15
        ),
    }
    return make_case(10.0, criteria, twist=(direction * _THROTTLE,))


def _count_gap_changes(trace: Trace) -> Tensor:
    """Openings and closings of 1 cm or more, about the mean gap."""
    gap = trace["skate_gap"] - trace["skate_gap"].mean(0)
    return count_alternations(gap >= 0.005, gap <= -0.005)


def _make_steering_case(degrees: float) -> Case:
    def misses_heading(trace: Trace) -> Tensor:
        """Measured at the end, so that spinning through the heading does not count."""
        end = slice_tail({"time": trace["time"], "turn": compute_turn_degrees(trace)}, 0.5)
        return (end["turn"].mean(0) - degrees).abs() > 20

    criteria: Criteria = {**_COMMON, "ends over 20° off the new heading": misses_heading}
    return make_case(8.0, criteria, twist=(_THROTTLE, 0.0, math.radians(degrees)))
