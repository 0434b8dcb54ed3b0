"""Keeps MuJoCo's midphase collision pruning correct under domain randomisation.

MuJoCo prunes geom pairs with bounding boxes that are compiled once, in each body's inertial frame.
An offset to `body_ipos` or `geom_pos` moves a geom out of its box, and contacts are then missed.
Warp has no such boxes. Without them, every robot geom is tested against every terrain geom.
"""

from typing import TYPE_CHECKING

import mujoco
import numpy as np

if TYPE_CHECKING:
    from mjbatch import Batch

SLACK_FRACTION = 0.5
"""Maximum offset of a geom in its body's inertial frame, as a fraction of the body's radius."""
RESHAPING_FIELDS = {"geom_quat", "geom_size", "geom_margin", "geom_gap"}
DISABLE_MIDPHASE = int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)


class Midphase:
    """Enlarges the boxes of moving bodies to fit any inertial orientation and a bounded offset."""

    def __init__(self, model: mujoco.MjModel) -> None:
        # Per-env fields are float32, so an unchanged value compares equal only in float32.
        self._body_ipos = model.body_ipos.astype(np.float32)
        self._geom_pos = model.geom_pos.astype(np.float32)
        self._geom_body = model.geom_bodyid.copy()
        self._collides = (model.geom_contype | model.geom_conaffinity) != 0
        self._slack = np.where(model.body_bvhnum > 0, 1e-6, np.inf)
        for body in np.flatnonzero((model.body_weldid > 0) & (model.body_bvhnum > 0)):
            boxes = model.bvh_aabb[model.body_bvhadr[body] :][: model.body_bvhnum[body]]
            radii = np.linalg.norm(np.abs(boxes[:, :3]) + boxes[:, 3:], axis=1)
            self._slack[body] = SLACK_FRACTION * radii.max()
            boxes[:, :3] = 0
            boxes[:, 3:] = radii[:, None] + self._slack[body]

    def disable_where_unsafe(self, batch: "Batch", per_env: dict[str, np.ndarray]) -> None:
        """Disable the midphase in each env that has a geom outside its enlarged box."""
        unsafe = np.full(batch.num_sims, bool(RESHAPING_FIELDS & per_env.keys()))
        body_offset = per_env.get("body_ipos", self._body_ipos[None]) - self._body_ipos
        if "body_ipos" in per_env:
            unsafe |= (np.linalg.norm(body_offset, axis=2) > self._slack).any(axis=1)
        if "geom_pos" in per_env:
            # A terrain has thousands of geoms, so only those that moved get any arithmetic.
            moved = (per_env["geom_pos"] != self._geom_pos).any(axis=0).any(axis=1)
            geoms = np.flatnonzero(moved & self._collides)
            bodies = self._geom_body[geoms]
            offset = per_env["geom_pos"][:, geoms] - self._geom_pos[geoms] - body_offset[:, bodies]
            unsafe |= (np.linalg.norm(offset, axis=2) > self._slack[bodies]).any(axis=1)
        if unsafe.any():
            batch.expand("disableflags")[unsafe] |= DISABLE_MIDPHASE
