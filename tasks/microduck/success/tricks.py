"""Success tests of GroundPick, BallKick and Roulade."""

import math
from collections.abc import Callable

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..config.env_cfg import DuckEnvCfg
from ..mdp.robot_state import get_robot_state
from ..mdp.shaping import rotate_2d, wrap_angle
from ..robot.runtime import PICK_END_PHASE, PICK_PERIOD
from .measures import (
    compute_fraction,
    compute_max_displacement,
    compute_moving_average,
    get_step_seconds,
    has_tilted_beak,
    is_standing,
    latch,
    slice_tail,
    slice_trace,
)
from .protocol import Criteria, SuccessTest, Trace, make_case, make_test

KICK_SECONDS = 4.0
STAND_SECONDS_AFTER_KICK = 2.0
ROLL_SECONDS = 5.0
STAND_SECONDS_AFTER_ROLL = 1.0

_PICK_CYCLES = 2
_COS_30 = math.cos(math.radians(30))


def make_groundpick_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of GroundPick: two cycles in a row, each of which must pass."""

    def reaches_ground(trace: Trace, min_sin_pitch: float) -> Tensor:
        return ((trace["mouth_height"] < 0.02) & (trace["sin_beak_pitch"] >= min_sin_pitch)).any(0)

    def is_not_back_up(trace: Trace) -> Tensor:
        return ~(is_standing(trace) & (trace["mouth_height"] > 0.18).all(0))

    criteria: Criteria = {
        "keeps its mouth over 2 cm up": _check_cycles(
            lambda trace: ~reaches_ground(trace, -math.inf), 0.3, 0.5
        ),
        "does not point its beak down": _check_cycles(
            lambda trace: reaches_ground(trace, -math.inf) & ~reaches_ground(trace, _COS_30),
            0.3,
            0.5,
        ),
        "presses its head on the ground": lambda trace: (trace["head_force"] > 1).any(0),
        # A brief touch is allowed; support is not, however light.
        "leans on its beak": _check_cycles(
            lambda trace: trace["head_contact"].sum(0) * get_step_seconds(trace) > 0.2
        ),
        "rolls a foot onto its edge": _check_cycles(
            lambda trace: compute_fraction(trace["sole_tilt"].amax(-1) > 25) > 0.05
        ),
        "lifts a foot": _check_cycles(
            lambda trace: compute_fraction(trace["foot_contacts"].all(-1)) < 0.95
        ),
        "is not standing when the gait takes over": _check_cycles(
            lambda trace: ~is_standing(trace), PICK_END_PHASE - 0.005, PICK_END_PHASE + 0.05
        ),
        "does not stand up again": _check_cycles(is_not_back_up, 0.95),
        "hangs its head": _check_cycles(has_tilted_beak, 0.75),
    }
    return make_test(
        cfg, {"one cycle": make_case(_PICK_CYCLES * PICK_PERIOD, criteria)}, _record_mouth
    )


def _check_cycles(
    fails: Callable[[Trace], Tensor], start_phase: float = 0.0, end_phase: float = 1.0
) -> Callable[[Trace], Tensor]:
    """Return a criterion that applies `fails` to these phases of each cycle."""

    def check(trace: Trace) -> Tensor:
        windows = [
            slice_trace(
                trace, (cycle + start_phase) * PICK_PERIOD, (cycle + end_phase) * PICK_PERIOD
            )
            for cycle in range(_PICK_CYCLES)
        ]
        return torch.stack([fails(window) for window in windows]).any(0)

    return check


def _record_mouth(env: ManagerBasedRlEnv) -> Trace:
    state = get_robot_state(env)
    return {
        "mouth_height": state.mouth_height,
        "sole_tilt": state.cos_foot_tilt.clamp(-1, 1).acos().rad2deg(),
        "head_force": state.contacts.get_forces("head")[:, 0].norm(dim=-1),
    }


def make_ballkick_test(cfg: DuckEnvCfg, target_speed: float) -> SuccessTest:
    """Return the test of BallKick."""

    def has_wrong_speed(trace: Trace) -> Tensor:
        ratio = _compute_ball_velocity(trace).norm(dim=-1) / target_speed
        return _is_struck(trace)[-1] & ((ratio < 0.5) | (ratio > 1.5))

    def is_wide(trace: Trace) -> Tensor:
        velocity = rotate_2d(_compute_ball_velocity(trace), -trace["yaw"][0])
        return _is_struck(trace)[-1] & (velocity[:, 0] < _COS_30 * velocity.norm(dim=-1))

    def strikes_with_left_foot_up(trace: Trace) -> Tensor:
        is_strike = _is_struck(trace).cumsum(0) == 1
        return (is_strike & ~trace["foot_contacts"][..., 0]).any(0)

    criteria: Criteria = {
        "does not kick within 1.5 s": lambda trace: ~_is_struck(slice_trace(trace, 0, 1.5))[-1],
        "starts with the ball moving": lambda trace: _is_struck(trace)[0],
        "hits the ball with more than its right foot": lambda trace: trace["ball_on_body"].any(0),
        "kicks at the wrong speed": has_wrong_speed,
        "kicks over 30° wide": is_wide,
        "strikes with its left foot up": strikes_with_left_foot_up,
        "travels over 0.1 m": lambda trace: compute_max_displacement(trace) > 0.1,
        **_make_final_stand_criteria(STAND_SECONDS_AFTER_KICK),
    }
    return make_test(cfg, {"kick": make_case(KICK_SECONDS, criteria, "standing")}, _record_ball)


def _make_final_stand_criteria(seconds: float) -> Criteria:
    return {
        "is not standing afterwards": lambda trace: ~is_standing(slice_tail(trace, seconds)),
        "hangs its head": lambda trace: has_tilted_beak(slice_tail(trace, 1)),
    }


def _record_ball(env: ManagerBasedRlEnv) -> Trace:
    state = get_robot_state(env)
    get_counts = state.contacts.get_counts
    return {
        "ball_velocity": state.ball_velocity[:, :2],
        "ball_on_body": (get_counts("ball_on_robot") > get_counts("ball_on_foot"))[:, 0],
    }


def _is_struck(trace: Trace) -> Tensor:
    """Per step. Goes by the ball's speed, since a contact can fall between two control steps."""
    return latch(trace["ball_velocity"].norm(dim=-1) > 0.02)


def _compute_ball_velocity(trace: Trace) -> Tensor:
    """The ball's fastest velocity once it has had 0.1 s to stop skidding."""
    is_rolling = _is_struck(trace).cumsum(0) * get_step_seconds(trace) > 0.1
    velocity = trace["ball_velocity"] * is_rolling.unsqueeze(-1)
    return velocity[velocity.norm(dim=-1).argmax(0), torch.arange(velocity.shape[1])]


def make_roulade_test(cfg: DuckEnvCfg) -> SuccessTest:
    """Return the test of Roulade."""

    def misses_crown(trace: Trace) -> Tensor:
        angle = _compute_roll_degrees(trace)
        return ~(trace["crown_contact"] & (angle > 20) & (angle < 170)).any(0)

    def is_airborne(trace: Trace) -> Tensor:
        in_air = (~_is_supported(trace)).float()
        return (compute_moving_average(trace, in_air, 0.1 + get_step_seconds(trace)) == 1).any(0)

    criteria: Criteria = {
        "rolls under 330°": lambda trace: _compute_roll_degrees(trace).amax(0) < 330,
        "does not go over the top of its head": misses_crown,
        "is airborne for over 0.1 s": is_airborne,
        "goes over a shoulder": lambda trace: (trace["gravity"][..., 1].abs() > 0.5).any(0),
        "rotates faster than 9 rad/s": lambda trace: (
            compute_moving_average(trace, trace["angular_velocity"][..., 1], 0.1).abs().amax(0) > 9
        ),
        **_make_final_stand_criteria(STAND_SECONDS_AFTER_ROLL),
        "ends over 45° off its heading": lambda trace: (
            wrap_angle(trace["yaw"][-1] - trace["yaw"][0]).abs() > math.radians(45)
        ),
    }
    return make_test(
        cfg,
        {"from standing": make_case(ROLL_SECONDS, criteria, "standing")},
        lambda env: {"crown_contact": get_robot_state(env).crown_contact},
    )


def _is_supported(trace: Trace) -> Tensor:
    return trace["body_contact"] | trace["foot_contacts"].any(-1)


def _compute_roll_degrees(trace: Trace) -> Tensor:
    """Per step, the forward rotation so far while in contact with the terrain."""
    rate = trace["angular_velocity"][..., 1] * _is_supported(trace)
    return rate.cumsum(0).rad2deg() * get_step_seconds(trace)
