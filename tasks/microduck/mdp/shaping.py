"""Elementwise functions that rewards and samplers are built from."""

import math

import torch
from torch import Tensor


def gaussian(error: Tensor, width: float | Tensor) -> Tensor:
    """Return 1 at zero error and 0.37 at an error of `width`."""
    return torch.exp(-(error / width).square())


def smoothstep(value: Tensor, zero_at: float, one_at: float) -> Tensor:
    """Return a smooth step from 0 to 1; `one_at` may be below `zero_at`."""
    fraction = ((value - zero_at) / (one_at - zero_at)).clamp(0, 1)
    return fraction.square() * (3 - 2 * fraction)


def rms(errors: Tensor) -> Tensor:
    """Return the root mean square over the last dimension."""
    return errors.square().mean(-1).sqrt()


def wrap_angle(angle: Tensor) -> Tensor:
    """Wrap `angle` to [-π, π)."""
    return torch.remainder(angle + math.pi, math.tau) - math.pi


def rotate_2d(vectors: Tensor, angle: Tensor) -> Tensor:
    """Rotate [..., 2] `vectors` counterclockwise by `angle`."""
    cos = angle.cos()
    sin = angle.sin()
    x, y = vectors.unbind(-1)
    return torch.stack((x * cos - y * sin, x * sin + y * cos), dim=-1)


def sample_uniform(like: Tensor, low: float = -1.0, high: float = 1.0) -> Tensor:
    """Return uniform samples with the shape and device of `like`."""
    return torch.empty_like(like).uniform_(low, high)
