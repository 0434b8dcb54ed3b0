"""The input of the renderer process, which imports MuJoCo but neither torch nor mjlab."""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np


@dataclass(frozen=True)
class Clip:
    caption: str
    poses: dict[str, np.ndarray]
    """Fields of `MjData`, with one row per control step of one episode."""
    model_fields: dict[str, np.ndarray]
    """This env's values of the randomised, visible fields of `MjModel`."""
    steps: range
    """The rows of `poses` to render."""
    reference_qpos: np.ndarray | None
    """The pose of a tracking task's reference motion at each step."""


@dataclass(frozen=True)
class View:
    tracked_body_id: int
    distance: float
    elevation: float
    azimuth: float
    fovy: float | None
    geom_groups: tuple[int, ...]


@dataclass(frozen=True)
class RenderRequest:
    model: mujoco.MjModel
    view: View
    size: tuple[int, int]
    step_seconds: float
    gifs: dict[Path, list[Clip]]
