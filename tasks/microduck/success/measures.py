"""Measurements on a trace that several success tests share, per episode unless stated."""

import math

import torch
from torch import Tensor

from ..mdp.shaping import rotate_2d, wrap_angle
from ..robot.poses import FALLEN_DEGREES
from .protocol import Trace


def slice_trace(trace: Trace, start: float, end: float = math.inf) -> Trace:
    """Return the steps after `start` seconds, up to and including `end`."""
    selected = (trace["time"] > start + 1e-4) & (trace["time"] <= end + 1e-4)
    return {name: values[selected] for name, values in trace.items()}


def slice_tail(trace: Trace, seconds: float) -> Trace:
    """Return the last `seconds` of the trace."""
    return slice_trace(trace, float(trace["time"][-1]) - seconds)


def get_step_seconds(trace: Trace) -> float:
    """Return the duration of a control step."""
    return float(trace["time"][1] - trace["time"][0])


def compute_moving_average(trace: Trace, values: Tensor, seconds: float) -> Tensor:
    """Return the mean of `values` over each window of `seconds`."""
    return values.unfold(0, round(seconds / get_step_seconds(trace)), 1).mean(-1)


def latch(flags: Tensor) -> Tensor:
    """Return, per step, whether `flags` has been true so far."""
    return flags.cumsum(0) > 0


def compute_fraction(flags: Tensor) -> Tensor:
    """Return the fraction of steps in which `flags` is true."""
    return flags.float().mean(0)


def has_fallen(trace: Trace) -> Tensor:
    """Whether the tilt ever exceeds FALLEN_DEGREES."""
    return (trace["tilt"] > FALLEN_DEGREES).any(0)


def has_fallen_after(trace: Trace, is_up: Tensor) -> Tensor:
    """Whether it falls after the first step in which `is_up` is true."""
    return (latch(is_up) & (trace["tilt"] > FALLEN_DEGREES)).any(0)


def is_on_feet(trace: Trace) -> Tensor:
    """Per step, whether it is upright and high, with only its feet on the terrain."""
    return (trace["tilt"] < 15) & (trace["height"] > 0.10) & ~trace["body_contact"]


def is_standing(trace: Trace) -> Tensor:
    """Whether it is on its feet throughout, and on both for 90 % of the steps."""
    return is_on_feet(trace).all(0) & (compute_fraction(trace["foot_contacts"].all(-1)) >= 0.9)


def has_tilted_beak(trace: Trace) -> Tensor:
    """Whether the beak is on average over 20° from level."""
    return trace["sin_beak_pitch"].clamp(-1, 1).asin().abs().mean(0) > math.radians(20)


def compute_advance(trace: Trace) -> Tensor:
    """Return the meters traveled along the initial heading."""
    return rotate_2d(trace["xy"][-1] - trace["xy"][0], -trace["yaw"][0])[..., 0]


def compute_max_displacement(trace: Trace) -> Tensor:
    """Return the largest distance from the initial position."""
    return (trace["xy"] - trace["xy"][0]).norm(dim=-1).amax(0)


def compute_turn_degrees(trace: Trace) -> Tensor:
    """Return, per step, the unwrapped leftward rotation since the first step."""
    return wrap_angle(trace["yaw"].diff(dim=0, prepend=trace["yaw"][:1])).cumsum(0).rad2deg()


def count_alternations(first: Tensor, second: Tensor) -> Tensor:
    """Count how often one of two exclusive states follows the other, ignoring gaps."""
    side = first.long() - second.long()
    steps = torch.arange(len(side), device=side.device).unsqueeze(1)
    latest = side.gather(0, (steps * side.abs()).cummax(0).values)
    return (latest[1:] * latest[:-1] < 0).sum(0)
