"""Per-env updates by boolean mask, whose tensor shapes do not depend on how many envs reset."""

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

EnvSelection = Tensor | slice | None
"""Env indices as mjlab passes them, or a boolean mask."""


def to_mask(env: ManagerBasedRlEnv, env_ids: EnvSelection) -> Tensor:
    """Return `env_ids` as a boolean [envs] mask."""
    if isinstance(env_ids, Tensor) and env_ids.dtype == torch.bool:
        return env_ids
    mask = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
    if isinstance(env_ids, Tensor):
        return mask.index_fill_(0, env_ids.long(), True)
    mask[env_ids or slice(None)].fill_(True)
    return mask


def assign_where(mask: Tensor, target: Tensor, values: Tensor | float) -> None:
    """Set the rows of `target` that `mask` selects to those of `values`, in place."""
    mask = mask.view(-1, *[1] * (target.ndim - 1))
    if isinstance(values, Tensor):
        target.copy_(torch.where(mask, values, target))
    else:
        target.masked_fill_(mask, values)
