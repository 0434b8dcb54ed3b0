"""`init_from`: initialises the networks from another training's checkpoint."""

from collections.abc import Callable
from pathlib import Path

import torch
from mjlab.rl import MjlabOnPolicyRunner
from torch import Tensor

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.training.checkpoints import InvalidCheckpointError, load_checkpoint

MIN_STD_FRACTION = 0.5
"""Of the task's initial action std. A converged policy's own std is too low to explore."""
MAX_NORMALISER_ITERATIONS = 20
"""Caps the normaliser's sample count, so that it adapts to the new task."""


def warm_start(runner: MjlabOnPolicyRunner, path: Path, add_note: Callable[[str], None]) -> None:
    """Load the actor and, if its shapes match, the critic. Counters and optimizer start at zero."""
    try:
        source = load_checkpoint(path)
    except InvalidCheckpointError as error:
        raise ConfigError(f"init_from {path}: {error}") from None
    target = runner.alg.save()
    max_count = MAX_NORMALISER_ITERATIONS * runner.cfg["num_steps_per_env"] * runner.env.num_envs
    for network in ("actor", "critic"):
        key = f"{network}_state_dict"
        mismatch = _find_shape_mismatch(source.get(key, {}), target[key])
        if mismatch and network == "actor":
            raise ConfigError(f"init_from {path}: the actor does not fit: {mismatch}")
        if mismatch:
            add_note(f"init_from: the critic trains from scratch, because {mismatch}")
        else:
            target[key] = {
                name: _adapt_tensor(name, tensor, target[key][name].cpu(), max_count)
                for name, tensor in source[key].items()
            }
    runner.alg.load(target, {"actor": True, "critic": True}, True)


def _find_shape_mismatch(source: dict[str, Tensor], target: dict[str, Tensor]) -> str | None:
    for name in target | source:
        source_shape = list(source[name].shape) if name in source else "absent"
        target_shape = list(target[name].shape) if name in target else "absent"
        if source_shape != target_shape:
            return f"{name} is {source_shape} in the checkpoint and {target_shape} here"
    return None


def _adapt_tensor(name: str, source: Tensor, initial: Tensor, max_count: int) -> Tensor:
    if name.endswith("log_std_param"):
        return torch.maximum(source, (initial.exp() * MIN_STD_FRACTION).log())
    if name.endswith("std_param"):
        return torch.maximum(source, initial * MIN_STD_FRACTION)
    return source.clamp(max=max_count) if name.endswith("normalizer.count") else source
