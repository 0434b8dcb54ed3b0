"""Termination terms."""

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from .robot_state import get_robot_state

_MAX_VELOCITY = 1e3  # Even a finite divergence corrupts the observation normalizer permanently.


def has_diverged(env: ManagerBasedRlEnv) -> Tensor:
    """Includes the sensors, since contact forces can diverge one step before the state does."""
    data = get_robot_state(env).data
    total = data.qpos.sum(1) + data.qacc.sum(1) + data.sensordata.sum(1)
    return ~(torch.isfinite(total) & (data.qvel.abs().amax(1) < _MAX_VELOCITY))


def has_fallen(env: ManagerBasedRlEnv, degrees: float) -> Tensor:
    """Whether the trunk tilts by more than `degrees`."""
    return get_robot_state(env).tilt > degrees
