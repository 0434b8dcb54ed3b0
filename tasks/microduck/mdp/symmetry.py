"""Left-right mirror images of observations and actions, for PPO's data augmentation."""

from typing import NamedTuple

import torch
from mjlab.envs import ManagerBasedRlEnv
from tensordict import TensorDict
from torch import Tensor

# For each element of a term, the 1-based index of its mirror image; negative if the sign flips.
_JOINTS = (-10, -11, -12, -13, -14, 6, 7, -8, -9, -1, -2, -3, -4, -5)
_VECTOR = (1, -2, 3)
_ROTATION = (-1, 2, -3)
_HEAD = (1, 2, -3, -4)
_MIRROR_MAPS = {
    "base_ang_vel": _ROTATION,
    "projected_gravity": _VECTOR,
    "joint_pos": _JOINTS,
    "joint_vel": _JOINTS,
    "actions": _JOINTS,
    "twist": (1, -2, -3),
    "head": _HEAD,
    "body": (1, -2, 3, -4, 5, -6),
    "base_lin_vel": _VECTOR,
    "height": (1,),
    "feet": (2, 1, 4, 3, 6, 5, 8, 7),
    "head_bias": _HEAD,
    "wheels": (3, 4, 1, 2),
    "gait": (1, -2, -3, 4, -5, -6, 7),
    "skating": (-1, -2, -3, 4),
    "recovery": (1, 2),
    "roll": (1, 2, 3, -4),
    "posture_blend": (1,),
}


class _SignedPermutation(NamedTuple):
    indices: Tensor
    signs: Tensor

    def append_mirror_image(self, batch: Tensor) -> Tensor:
        return torch.cat((batch, batch.index_select(1, self.indices) * self.signs))


class MirrorAugmentation:
    """rsl_rl's `data_augmentation_func`: returns a batch followed by its mirror image."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        maps = dict(_MIRROR_MAPS)
        if twist_map := getattr(env.cfg.commands["twist"], "mirror_map", None):
            maps["twist"] = twist_map
        self._action = _make_permutation([_JOINTS], env.device)
        self._groups = {
            group: _make_permutation([maps[term] for term in terms], env.device)
            for group, terms in env.observation_manager.active_terms.items()
        }

    def __call__(
        self, env: object, obs: TensorDict | None, actions: Tensor | None
    ) -> tuple[TensorDict | None, Tensor | None]:
        if obs is not None:
            groups = {
                name: permutation.append_mirror_image(obs[name])
                for name, permutation in self._groups.items()
            }
            obs = TensorDict(groups, batch_size=[2 * len(obs)], device=obs.device)
        if actions is not None:
            actions = self._action.append_mirror_image(actions)
        return obs, actions


def _make_permutation(maps: list[tuple[int, ...]], device: str) -> _SignedPermutation:
    indices: list[int] = []
    for mirror_map in maps:
        indices += [len(indices) + abs(index) - 1 for index in mirror_map]
    signs = [1.0 if index > 0 else -1.0 for mirror_map in maps for index in mirror_map]
    return _SignedPermutation(
        torch.tensor(indices, device=device), torch.tensor(signs, device=device)
    )
