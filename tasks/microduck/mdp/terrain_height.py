"""Terrain height under any point, from a lookup grid of the terrain boxes instead of rays."""

from collections import defaultdict
from itertools import product

import mujoco
import numpy as np
import torch
from torch import Tensor

_CELL_SIZE = 0.25


class TerrainHeight:
    """Supports boxes aligned with x and y, level or sloping. Elsewhere the height is zero."""

    def __init__(self, model: mujoco.MjModel, device: str) -> None:
        tops = _find_top_faces(model)
        self.is_flat = len(tops) == 0
        if self.is_flat:
            return
        corner = (tops[:, 0:2] - tops[:, 2:4]).min(0)
        first = ((tops[:, 0:2] - tops[:, 2:4] - corner) // _CELL_SIZE).astype(int)
        last = ((tops[:, 0:2] + tops[:, 2:4] - corner) // _CELL_SIZE).astype(int)
        cells = defaultdict(list)
        for index, (low, high) in enumerate(zip(first, last, strict=True)):
            for cell in product(range(low[0], high[0] + 1), range(low[1], high[1] + 1)):
                cells[cell].append(index)
        # Index -1 is a top at height zero, for the slots that a cell does not need.
        table = np.full((*(last.max(0) + 1), max(map(len, cells.values()))), -1)
        for cell, indices in cells.items():
            table[cell][: len(indices)] = indices
        self._tops = torch.tensor(np.vstack([tops, np.zeros(7)]), dtype=torch.float, device=device)
        self._table = torch.tensor(table, device=device)
        self._corner = torch.tensor(corner, dtype=torch.float, device=device)
        self._last_cell = torch.tensor(last.max(0), device=device)

    def get_height(self, points: Tensor) -> Tensor:
        """Return the terrain height [...] under `points` [..., 2]."""
        if self.is_flat:
            return torch.zeros_like(points[..., 0])
        cell = ((points - self._corner) / _CELL_SIZE).long().clamp_(min=0).minimum(self._last_cell)
        tops = self._tops[self._table[cell[..., 0], cell[..., 1]]]
        offset = points.unsqueeze(-2) - tops[..., 0:2]
        inside = (offset.abs() <= tops[..., 2:4]).all(-1)
        return ((tops[..., 6] + (offset * tops[..., 4:6]).sum(-1)) * inside).amax(-1)


def _find_top_faces(model: mujoco.MjModel) -> np.ndarray:
    """Return a row for each top face above zero: center, half size, gradient (x, y), height."""
    rows = []
    boxes = model.geom_type == mujoco.mjtGeom.mjGEOM_BOX
    for geom in np.flatnonzero(boxes & (model.geom_bodyid == model.body("terrain").id)):
        axes = np.empty((3, 3))
        mujoco.mju_quat2Mat(axes.ravel(), model.geom_quat[geom])
        size = model.geom_size[geom]
        normal = axes[:, 2]
        center = model.geom_pos[geom] + normal * size[2]
        half = np.abs(axes[:, :2]) @ size[:2]
        if center[2] + half[2] > 1e-6:
            rows.append([*center[:2], *half[:2], *(-normal[:2] / normal[2]), center[2]])
    return np.array(rows)
