"""Loads, validates and restores checkpoints."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mjlab.rl import MjlabOnPolicyRunner

from orchestrator.state.job_specs import TrainSpec
from orchestrator.worker.compat import restore_learning_rate
from orchestrator.worker.errors import BadCheckpoint, ConfigError

MAX_MAGNITUDE = 1e6
"""Far above any observation, reward or normaliser std of a working task."""


class InvalidCheckpointError(Exception):
    """The file is corrupt, or holds weights that have diverged."""


@dataclass(frozen=True)
class CheckpointInfo:
    path: Path
    iterations: int
    env_steps: int
    """The env's `common_step_counter`, which sets the curriculum stage."""
    user_supplied: bool


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Return the checkpoint's content on the CPU, or raise `InvalidCheckpointError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():  # `torch.load` does not verify checksums.
                raise zipfile.BadZipFile(f"CRC mismatch in archive member {member!r}")
        content = torch.load(path, map_location="cpu", weights_only=False)
        content["iter"]
    except Exception as error:
        if isinstance(error, MemoryError) or "alloc" in str(error):
            raise  # The file may be valid.
        raise InvalidCheckpointError(f"cannot load ({type(error).__name__}: {error})") from None
    if description := find_invalid_tensor(content):
        raise InvalidCheckpointError(description)
    return content


def read_checkpoint_info(path: Path, user_supplied: bool) -> CheckpointInfo:
    """Validate the checkpoint and return its counters, or raise `InvalidCheckpointError`."""
    content = load_checkpoint(path)
    env_steps = (content.get("infos") or {}).get("env_state", {}).get("common_step_counter", 0)
    return CheckpointInfo(path, content["iter"] + 1, env_steps, user_supplied)


def select_checkpoint(spec: TrainSpec, add_note: Callable[[str], None]) -> CheckpointInfo | None:
    """Return the first valid one of `spec.checkpoints`, or else `spec.resume_from`."""
    for checkpoint in spec.checkpoints:
        try:
            return read_checkpoint_info(checkpoint.path, user_supplied=False)
        except InvalidCheckpointError as error:
            add_note(f"skipped the checkpoint of iteration {checkpoint.iterations}: {error}")
    if not spec.resume_from:
        return None
    try:
        return read_checkpoint_info(spec.resume_from, user_supplied=True)
    except InvalidCheckpointError as error:
        raise ConfigError(f"resume_from {spec.resume_from}: {error}") from None


def restore_checkpoint(runner: MjlabOnPolicyRunner, info: CheckpointInfo, device: str) -> None:
    """Load the networks, the optimizer and the learning rate into `runner`."""
    try:
        runner.load(str(info.path), map_location=device)
    except (RuntimeError, KeyError, ValueError) as error:
        message = " ".join(str(error).split())
        if isinstance(error, KeyError) or "state_dict" in message or "state dict" in message:
            hint = "" if info.user_supplied else "; `queue retry --fresh` trains from scratch"
            raise ConfigError(
                f"{info.path.name} does not fit this task's networks{hint} ({message})"
            ) from None
        raise BadCheckpoint(f"the runner cannot load {info.path}") from error
    restore_learning_rate(runner.alg)


def find_invalid_tensor(content: dict[str, object]) -> str | None:
    """Describe the first tensor that training cannot continue from."""
    for name, tensor in _iter_tensors(content, ""):
        limit = MAX_MAGNITUDE if name.endswith("normalizer._std") else torch.inf
        if tensor.is_floating_point() and tensor.numel() and not tensor.abs().max() < limit:
            return f"{name} is not finite or too large ({float(tensor.abs().max()):.0e})"
    return None


def _iter_tensors(value: object, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, dict):
        for key, item in value.items():
            if key != "infos":  # The runner's metadata, which may hold anything.
                yield from _iter_tensors(item, f"{name}.{key}" if name else str(key))
