"""Makes PPO's update and rollout cheaper on the CPU, with the same networks and settings."""

import contextlib
import functools
from collections.abc import Iterator

import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.modules import MLP
from rsl_rl.runners import OnPolicyRunner

from orchestrator.worker.native.layers import fast_forward


def enable_fast_ppo(runner: OnPolicyRunner) -> None:
    """Speed up rsl_rl's own `PPO` and `MLPModel`. Subclasses are not modified."""
    ppo = runner.alg
    if type(ppo) is PPO:
        # Active only during these calls, so that checkpoints and exports are unaffected.
        ppo.act = _use_fast_layers(ppo)(ppo.act)
        ppo.update = _use_fast_layers(ppo)(use_fused_adam(ppo)(ppo.update))


@contextlib.contextmanager
def _use_fast_layers(ppo: PPO) -> Iterator[None]:
    models = [model for model in (ppo.actor, ppo.critic) if type(model) is MLPModel]
    mlps = {model.mlp for model in models if type(model.mlp) is MLP}
    for mlp in mlps:
        mlp.forward = functools.partial(fast_forward, mlp)
    try:
        yield
    finally:
        for mlp in mlps:
            del mlp.forward


@contextlib.contextmanager
def use_fused_adam(ppo: PPO) -> Iterator[None]:
    """Use the fused kernel, unless the task selected an implementation."""
    is_adam = type(ppo.optimizer) in (torch.optim.Adam, torch.optim.AdamW)
    groups = ppo.optimizer.param_groups if is_adam else []
    default_groups = [group for group in groups if group["fused"] is group["foreach"] is None]
    for group in default_groups:
        group["fused"] = True
    try:
        yield
    finally:
        for group in default_groups:
            group["fused"] = None
