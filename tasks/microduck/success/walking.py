"""Success tests of Velocity and VelStand."""

import math

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..config.env_cfg import DuckEnvCfg
from ..mdp.commands import HEAD_RANGE, get_command_term
from ..mdp.robot_state import get_robot_state
from ..mdp.shaping import rms, rotate_2d, sample_uniform
from ..robot.poses import RECOVERED_DEGREES, RECOVERED_HEIGHT
from .measures import (
    compute_advance,
    compute_max_displacement,
    compute_moving_average,
    compute_turn_degrees,
    count_alternations,
    has_fallen,
    has_fallen_after,
    has_tilted_beak,
    is_standing,
    slice_trace,
)
from .protocol import Case, Criteria, SuccessTest, Trace, make_case, make_test

_SECONDS = 10.0
_TURN_RATE = 0.8
_PUSH_SPEED = 0.3
# The push and head cases stand for their first half and walk for their second.
_HALF = _SECONDS / 2
_PUSH_TIMES = (2.0, _HALF + 2.0)
_HEAD_SETTLING_SECONDS = 1.0


def make_velocity_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of Velocity."""
    return make_test(cfg, _make_walking_cases(), _record_head_error)


def make_velstand_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of VelStand."""
    cases = {name: _make_recovery_case(name.replace(" ", "_")) for name in ("face up", "face down")}
    return make_test(cfg, cases | _make_walking_cases(), _record_head_error)


def _make_walking_cases() -> dict[str, Case]:
    forward: Criteria = {
        "advances under 1.8 m": lambda trace: compute_advance(trace) < 1.8,
        # Any real gait of this robot has more than one step per second.
        "does not alternate its feet": lambda trace: _count_steps(trace) < _SECONDS,
        "leans over 3°": lambda trace: trace["gravity"][..., 0].asin().mean(0).rad2deg().abs() > 3,
    }
    still: Criteria = {
        "falls": has_fallen,
        "drifts over 0.1 m": lambda trace: compute_max_displacement(trace) > 0.1,
        "hangs its head": has_tilted_beak,
    }
    head: Criteria = {"falls": has_fallen, "misses its head command": _misses_head_command}
    return {
        "forward": _make_tracking_case(0.3, 0.0, forward),
        "push": make_case(_SECONDS, {"falls": has_fallen}, twist=_stand_then_walk, disturb=_push),
        "head": make_case(_SECONDS, head, twist=_stand_then_walk, disturb=_command_head),
        "backward": _make_tracking_case(-0.2, 0.0, {}),
        "left": _make_tracking_case(0.0, 0.15, {}),
        "right": _make_tracking_case(0.0, -0.15, {}),
        "slow": _make_tracking_case(0.15, 0.0, {}),
        "turn left": _make_turning_case(+1),
        "turn right": _make_turning_case(-1),
        "still": make_case(_SECONDS, still),
    }


def _record_head_error(env: ManagerBasedRlEnv) -> Trace:
    return {"head_error": get_robot_state(env).head_error}


def _count_steps(trace: Trace) -> Tensor:
    left, right = trace["foot_contacts"].unbind(-1)
    return count_alternations(left & ~right, right & ~left)


def _make_tracking_case(forward: float, leftward: float, extra_criteria: Criteria) -> Case:
    def misses_velocity(trace: Trace) -> Tensor:
        mean = rotate_2d(trace["velocity"][..., :2], -trace["yaw"]).mean(0)
        error = mean - mean.new_tensor((forward, leftward))
        return error.norm(dim=-1) > 0.35 * math.hypot(forward, leftward)

    criteria: Criteria = {
        "falls": has_fallen,
        "misses its velocity by over 35 %": misses_velocity,
        "hangs its head": has_tilted_beak,
    }
    return make_case(_SECONDS, criteria | extra_criteria, twist=(forward, leftward))


def _make_turning_case(direction: int) -> Case:
    min_degrees = math.degrees(0.6 * _TURN_RATE * _SECONDS)
    criteria: Criteria = {
        "falls": has_fallen,
        "turns too slowly": lambda trace: direction * compute_turn_degrees(trace)[-1] < min_degrees,
        "wanders over 0.3 m": lambda trace: compute_max_displacement(trace) > 0.3,
        "hangs its head": has_tilted_beak,
    }
    return make_case(_SECONDS, criteria, twist=(0.0, 0.0, direction * _TURN_RATE))


def _stand_then_walk(time: float) -> tuple[float]:
    return (0.3 if time >= _HALF else 0.0,)


def _is_step_at(env: ManagerBasedRlEnv, time: float, times: tuple[float, ...]) -> bool:
    return any(abs(time - candidate) < env.step_dt / 2 for candidate in times)


def _push(env: ManagerBasedRlEnv, time: float) -> None:
    if _is_step_at(env, time, _PUSH_TIMES):
        velocity = get_robot_state(env).data.qvel[:, :2]
        angle = sample_uniform(velocity[:, 0], -math.pi, math.pi)
        velocity += _PUSH_SPEED * torch.stack((angle.cos(), angle.sin()), dim=1)


def _command_head(env: ManagerBasedRlEnv, time: float) -> None:
    """Each joint gets half of its range, with a random sign."""
    if _is_step_at(env, time, (0.0, _HALF)):
        head = get_command_term(env, "head")
        offsets = sample_uniform(head.setpoint).sign() * head.setpoint.new_tensor(HEAD_RANGE) / 2
        head.pin(*offsets.unbind(1))


def _misses_head_command(trace: Trace) -> Tensor:
    errors = []
    for start in (0.0, _HALF):
        window = slice_trace(trace, start + _HEAD_SETTLING_SECONDS, start + _HALF - 0.1)
        errors.append(rms(compute_moving_average(window, window["head_error"], 1.0)))
    return (torch.cat(errors) > 0.25).any(0)


def _make_recovery_case(start: str) -> Case:
    def is_recovered(trace: Trace) -> Tensor:
        return (trace["tilt"] < RECOVERED_DEGREES) & (trace["height"] > RECOVERED_HEIGHT)

    criteria: Criteria = {
        "is not up within 6 s": lambda trace: ~is_recovered(slice_trace(trace, 0, 6)).any(0),
        "is not standing at 8 s": lambda trace: ~is_standing(slice_trace(trace, 7.5, 8)),
        "falls again": lambda trace: has_fallen_after(trace, is_recovered(trace)),
        "then walks under 0.5 m": lambda trace: compute_advance(slice_trace(trace, 8)) < 0.5,
        "hangs its head": lambda trace: has_tilted_beak(slice_trace(trace, 8)),
    }
    return make_case(13.0, criteria, start, twist=lambda time: (0.3 if time >= 8 else 0.0,))
