"""Makes divergence behave as on Warp: the state becomes NaN, and no log file is written."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import mujoco
import numpy as np

if TYPE_CHECKING:
    from mjbatch import Batch

BAD_VALUE_WARNINGS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}"))
    for name in ("QPOS", "QVEL", "QACC", "CTRL")
]


@contextlib.contextmanager
def disable_log_file() -> Iterator[None]:
    """Send MuJoCo's warnings only to the console, not to MUJOCO_LOG.TXT."""
    config = mujoco.MjLogConfig.get()
    previous = config.logto_file
    config.logto_file = False
    config.set()
    try:
        yield
    finally:
        config.logto_file = previous
        config.set()


def step_and_mark_divergence(batch: "Batch") -> None:
    """Step, and write NaN to the state of each env for which MuJoCo counts a bad-value warning.

    Native MuJoCo zeroes NaN controls, and its float64 holds values that overflow Warp's float32.
    """
    counts = batch.bind("warning")[:, :, 1]
    before = counts.copy()
    batch.step()
    warned = counts > before
    if warned.any():
        diverged = warned[:, BAD_VALUE_WARNINGS].any(axis=1)
        for name in ("qpos", "qvel"):
            batch.bind(name, np.float32)[diverged] = np.nan
