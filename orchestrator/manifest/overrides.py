"""The `set` key: dotted paths into a task's config, as a mapping or as `train` flags."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from orchestrator.manifest import units
from orchestrator.manifest.yaml_loader import Document, KeyPath

SKILL_KEY_ALIASES = {
    "env.scene.num_envs": "num_envs",
    "agent.max_iterations": "iterations",
    "agent.seed": "seed",
    "agent.logger": "logger",
    "env.commands.motion.motion_file": "motion",
}
"""Paths that are converted to skill keys, so that an override cannot revert a remedy."""

_RESUME_HINT = "the queue resumes automatically; for an external checkpoint, use 'resume_from'"
REJECTED_PATH_HINTS = {
    **dict.fromkeys(["agent.resume", "agent.load_run", "agent.load_checkpoint"], _RESUME_HINT),
    **dict.fromkeys(["wandb_run_path", "wandb_checkpoint_name"], _RESUME_HINT),
    **dict.fromkeys(["video", "video_length", "video_interval"], "to record a GIF, see 'eval'"),
    "env.seed": "mjlab overwrites it with agent.seed; use 'seed'",
    "gpu_ids": "select the GPU with CUDA_VISIBLE_DEVICES",
    "log_root": "logs are written to the workspace's logs/ directory",
    "enable_nan_guard": "set env.sim.nan_guard.enabled instead",
    "registry_name": "set 'motion' to a local file",
}

_NON_TRAINING_PREFIXES = (
    *("agent.save_interval", "agent.experiment_name", "agent.run_name", "agent.wandb_"),
    *("agent.upload_model", "env.viewer.", "env.sim.nan_guard."),
)
_FLAG_START = re.compile(r"(?<=\s)(?=--[a-z]|env\.|agent\.)")
_QUOTE_PAIRS = ('""', "''", "“”", "‘’")


class Override(NamedTuple):
    path: str
    value: object
    key_path: KeyPath
    has_value: bool


def parse_overrides(raw_value: object, document: Document, key_path: KeyPath) -> list[Override]:
    """Parse the value of `set`: a mapping, a string of flags, or a list of either."""
    if isinstance(raw_value, dict):
        return list(_flatten_mapping(raw_value, document, key_path))
    overrides: list[Override] = []
    for index, item in enumerate(raw_value if isinstance(raw_value, list) else [raw_value]):
        if isinstance(item, dict):
            overrides += _flatten_mapping(item, document, (*key_path, index))
        elif overrides and not overrides[-1].has_value and not str(item).startswith("--"):
            overrides[-1] = overrides[-1]._replace(value=item, has_value=True)  # `[--flag, value]`
        elif item is not None:
            overrides += _parse_flags(str(item), (*key_path, index))
    return overrides


def _flatten_mapping(
    mapping: dict[str, object], document: Document, key_path: KeyPath, prefix: str = ""
) -> Iterator[Override]:
    for key, value in mapping.items():
        path = prefix + normalize_path(key)
        if isinstance(value, dict) and value:
            yield from _flatten_mapping(value, document, (*key_path, key), f"{path}.")
        else:
            yield Override(path, value, (*key_path, key), not document.is_blank(*key_path, key))


def _parse_flags(text: str, key_path: KeyPath) -> Iterator[Override]:
    for token in _FLAG_START.split(text):
        if flag := token.strip().removesuffix("\\").strip():
            path, *remainder = re.split(r"[=\s]", flag, maxsplit=1)
            value = "".join(remainder).strip().removeprefix("=").strip()
            is_quoted = len(value) > 1 and value[0] + value[-1] in _QUOTE_PAIRS
            unquoted = value[1:-1] if is_quoted else value
            yield Override(normalize_path(path), unquoted, key_path, bool(value))


def normalize_path(raw_path: str) -> str:
    """Convert `--agent.run-name` to `agent.run_name`."""
    return raw_path.strip().removeprefix("--").replace("-", "_")


def affects_training(path: str) -> bool:
    """Return False for a path that only configures logging, saving or the viewer."""
    return not path.startswith(_NON_TRAINING_PREFIXES)


def parse_sequence(value: object) -> list[Any] | None:
    """Parse a YAML list or a literal such as `(8, 8)`. Return None for any other value."""
    if isinstance(value, list | tuple):
        return list(value)
    text = str(value).strip()
    if len(text) < 2 or text[0] + text[-1] not in ("()", "[]"):
        return None
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        # The JSON round trip rejects literals that a record cannot store, such as sets and bytes.
        return list(json.loads(json.dumps(ast.literal_eval(f"[{text[1:-1]}]"))))
    return None


def parse_literal(value: object) -> Any:
    """Parse a value without a declared type: `2`, `2.0` and `"2"` all return 2."""
    if isinstance(value, dict):
        return {key: parse_literal(item) for key, item in value.items()}
    if (items := parse_sequence(value)) is not None:
        return [parse_literal(item) for item in items]
    if value in (None, "None"):
        return None
    for parse in (units.parse_number, units.parse_boolean):
        with suppress(ValueError):
            return parse(value)
    return value
