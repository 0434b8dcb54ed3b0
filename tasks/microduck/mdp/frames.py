"""World orientations of the trunk, the beak and the feet, from the bodies' quaternions."""

import mujoco
import numpy as np
import torch
from torch import Tensor

_SITES = ("mouth_tip", "left_foot", "right_foot")


class Frames:
    """A rotation matrix is quadratic in its quaternion, so all four take three kernels."""

    def __init__(self, model: mujoco.MjModel, device: str) -> None:
        sites = [model.site(f"robot/{name}") for name in _SITES]
        body_ids = [model.body("robot/trunk").id, *(int(site.bodyid[0]) for site in sites)]
        local_quaternions = [np.array([1.0, 0, 0, 0]), *(site.quat for site in sites)]
        coefficients = np.array([_fit_quadratic_form(local) for local in local_quaternions])
        self._body_ids = torch.tensor(body_ids, device=device)
        self._coefficients = torch.tensor(coefficients, dtype=torch.float, device=device)

    def compute_rotations(self, body_quaternions: Tensor) -> Tensor:
        """Return [envs, 4, 3, 3]: trunk, mouth tip, left foot, right foot."""
        quaternions = body_quaternions.index_select(1, self._body_ids)
        products = (quaternions[..., None] * quaternions[..., None, :]).flatten(2)
        # Not a matmul, which a GPU would round to TF32.
        return (products[:, :, None] * self._coefficients).sum(3).unflatten(2, (3, 3))


def _fit_quadratic_form(local_quaternion: np.ndarray) -> np.ndarray:
    """Return [9, 16] coefficients of q q^T that give the matrix of q * `local_quaternion`."""

    def to_matrix(quaternion: np.ndarray) -> np.ndarray:
        product = np.empty(4)
        matrix = np.empty(9)
        mujoco.mju_mulQuat(product, quaternion, local_quaternion)
        mujoco.mju_quat2Mat(matrix, product)
        return matrix

    basis = np.eye(4)
    columns = [(to_matrix(a + b) - to_matrix(a) - to_matrix(b)) / 2 for a in basis for b in basis]
    return np.array(columns).T
