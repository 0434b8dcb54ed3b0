"""Success tests of StandUp and SitStand."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..config.env_cfg import DuckEnvCfg
from ..mdp.shaping import rms
from ..robot.poses import KNEES, LEGS, SIT, SIT_HEIGHT, STAND_HEIGHT
from .measures import (
    compute_moving_average,
    get_step_seconds,
    has_fallen_after,
    has_tilted_beak,
    is_on_feet,
    is_standing,
    latch,
    slice_tail,
    slice_trace,
)
from .protocol import Criteria, SuccessTest, Trace, make_case, make_test

_HOLD_SECONDS = 4.0  # Of each posture: stand, sit, stand.
_KNEE_LIMIT = math.pi / 2 - 0.03


def make_standup_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of StandUp."""
    criteria: Criteria = {
        "is not standing from 4 s on": lambda trace: ~is_standing(slice_tail(trace, 2)),
        "ends over 1 cm from standing height": lambda trace: _misses_height(
            slice_tail(trace, 2), STAND_HEIGHT
        ),
        "falls again": lambda trace: has_fallen_after(trace, is_on_feet(trace)),
        "rises violently": lambda trace: (
            compute_moving_average(trace, trace["angular_velocity"].norm(dim=-1), 0.1).amax(0) > 10
        ),
        "hangs its head": lambda trace: has_tilted_beak(slice_tail(trace, 1)),
    }
    names = ("face up", "face down", "seated")
    return make_test(
        cfg, {name: make_case(6.0, criteria, name.replace(" ", "_")) for name in names}
    )


def make_sitstand_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of SitStand."""
    criteria: Criteria = {
        "does not stand at the right height": _check_holds(
            lambda end: _misses_height(end, STAND_HEIGHT), (0, 2)
        ),
        "does not sit at the right height": _check_holds(
            lambda end: _misses_height(end, SIT_HEIGHT), (1,)
        ),
        "tilts over 15°": _check_holds(lambda end: (end["tilt"] > 15).any(0)),
        "does not keep still": _check_holds(
            lambda end: (end["velocity"].norm(dim=-1) > 0.05).any(0)
        ),
        "rests its head on the ground": _check_holds(lambda end: end["head_contact"].any(0)),
        "hangs its head": _check_holds(has_tilted_beak),
        "squats instead of sitting": _check_holds(_is_squatting, (1,)),
        "changes posture in under 0.8 s": lambda trace: (
            _is_transition_too_fast(trace, 1) | _is_transition_too_fast(trace, 2)
        ),
        # The first 0.2 s are excluded: an episode starts with a drop of a few millimeters.
        "drops faster than 0.25 m/s": lambda trace: (
            slice_trace(trace, 0.2)["velocity"][..., 2] < -0.25
        ).any(0),
    }
    case = make_case(3 * _HOLD_SECONDS, criteria, twist=lambda time: (time // _HOLD_SECONDS == 1,))
    return make_test(cfg, {"stand, sit, stand": case})


def _misses_height(trace: Trace, height: float) -> Tensor:
    return ((trace["height"] - height).abs() > 0.01).any(0)


def _check_holds(
    fails: Callable[[Trace], Tensor], holds: tuple[int, ...] = (0, 1, 2)
) -> Callable[[Trace], Tensor]:
    """Return a criterion that applies `fails` to the last second of each of `holds`."""

    def check(trace: Trace) -> Tensor:
        ends = [(hold + 1) * _HOLD_SECONDS for hold in holds]
        return torch.stack([fails(slice_trace(trace, end - 1, end)) for end in ends]).any(0)

    return check


def _is_squatting(trace: Trace) -> Tensor:
    joints = trace["joints"]
    misses_pose = rms((joints - joints.new_tensor(SIT))[..., LEGS]) > 0.25
    return (misses_pose | (joints[..., KNEES].abs() > _KNEE_LIMIT).any(-1)).any(0)


def _is_transition_too_fast(trace: Trace, hold: int) -> Tensor:
    """From 10 % to 90 % of the travel. An episode with no travel fails on its height instead."""
    height = slice_trace(trace, hold * _HOLD_SECONDS, (hold + 1) * _HOLD_SECONDS)["height"]
    travel = height[-1] - height[0]
    progress = (height - height[0]) / travel
    seconds = (latch(progress > 0.1) & ~latch(progress > 0.9)).sum(0) * get_step_seconds(trace)
    return (seconds < 0.8) & (travel.abs() > 0.02)
