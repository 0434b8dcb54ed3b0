"""The success test, which measures the leap from the trace and not from the command's state."""

from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from torch import Tensor

from .._acrobatics import Trace, is_standing, read_stance, slice_last
from .command import STAND_HEIGHT, LeapCommandCfg, get_leap

TOLERANCE = 0.05
TARGET_RADIUS = 0.1
MIN_FLIGHT_SECONDS = 0.15


def make_success_test(cfg: ManagerBasedRlEnvCfg) -> dict[str, object]:
    """Return a test with one case, mapped over the commanded height and distance."""
    leap = cast(LeapCommandCfg, cfg.commands["leap"])
    axes = {"height (m)": _make_edges(*leap.heights), "distance (m)": _make_edges(*leap.distances)}
    case_map = {"axes": axes, "values": _compute_map_values}
    cases = {"leap": {"seconds": 2.5, "criteria": CRITERIA, "map": case_map}}
    return {"pass_rate": 0.9, "prepare": _prepare_cfg, "record": _record_step, "cases": cases}


def _make_edges(low: float, high: float) -> list[float]:
    return [round(low + max(high - low, 0.01) * index / 5, 4) for index in range(6)]


def _prepare_cfg(cfg: ManagerBasedRlEnvCfg) -> None:
    cast(LeapCommandCfg, cfg.commands["leap"]).flying_starts = 0.0
    cfg.terminations = {"time_out": cfg.terminations["time_out"]}


def _record_step(env: ManagerBasedRlEnv) -> Trace:
    leap = get_leap(env)
    return read_stance(env) | {
        "command": leap.command,
        "feet": leap.get_foot_positions(),
        "target_distance": leap.get_target_offset().norm(dim=1),
    }


def _find_flight(trace: Trace) -> Tensor:
    """Return a mask of the steps in the contact-free interval with the highest apex."""
    in_contact = trace["feet_down"].any(-1) | trace["body_down"]
    interval_ids = in_contact.cumsum(0)
    apex_step = trace["height"].masked_fill(in_contact, 0).argmax(0, keepdim=True)
    return ~in_contact & (interval_ids == interval_ids.gather(0, apex_step))


def _compute_height_error(trace: Trace) -> Tensor:
    apex = (trace["height"] * _find_flight(trace)).amax(0)
    return ((apex - STAND_HEIGHT).clamp(min=0) - trace["command"][0, :, 0]).abs()


def _compute_distance_error(trace: Trace) -> Tensor:
    """Measure from each foot's last contact before the flight to its first contact after it."""
    down = trace["feet_down"]
    started = (_find_flight(trace).cumsum(0) > 0)[..., None]
    take_off_step = (torch.arange(len(down))[:, None, None] * (down & ~started)).amax(0)
    landing_step = (down & started).int().argmax(0)
    steps = torch.stack((take_off_step, landing_step))[..., None].expand(-1, -1, -1, 2)
    take_off, landing = trace["feet"].gather(0, steps)
    expected = trace["command"][0, :, 1:] * torch.tensor((1.0, 0.0))
    return ((landing - take_off).mean(1) - expected).norm(dim=1)


def _compute_map_values(trace: Trace) -> dict[str, Tensor]:
    return {
        "height (m)": trace["command"][0, :, 0],
        "distance (m)": trace["command"][0, :, 1],
        "height error (cm)": 100 * _compute_height_error(trace),
        "distance error (cm)": 100 * _compute_distance_error(trace),
    }


CRITERIA = {
    "has no real flight": lambda t: _find_flight(t).sum(0) * t["time"][0] < MIN_FLIGHT_SECONDS,
    "misses the height by over 5 cm": lambda t: _compute_height_error(t) > TOLERANCE,
    "misses the distance by over 5 cm": lambda t: _compute_distance_error(t) > TOLERANCE,
    "touches the ground with more than its feet": lambda t: t["body_down"].any(0),
    "is not standing at the end": lambda t: ~is_standing(slice_last(t, 0.5), 0.2, max_tilt=15),
    "ends outside the target area": lambda t: t["target_distance"][-1] > TARGET_RADIUS,
}
