"""A resolved skill: one entry with all overlays and defaults applied."""

import hashlib
import json
import os
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.manifest.catalog import MOTION_OVERRIDE_PATH, TaskInfo
from orchestrator.manifest.overrides import affects_training, parse_literal
from orchestrator.manifest.schema import EarlyStop, Eval, Logger, Motion, Physics, Threshold

DEFAULT_ENV_COUNTS = {"cuda": 4096, "cpu": 256}


def compute_digest(*values: object) -> str:
    """Return a 16-digit hash of JSON-serializable `values`. Stored records depend on it."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


class Skill(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str
    task: str
    iterations: int | None = None
    """None until the task has been imported and its default is known."""
    num_envs: int
    min_envs: int
    seed: int | None = None
    set: dict[str, Any] = {}
    optional_paths: list[str] = []
    """Paths in `set` that a discovered task inherits. Each applies only if the task has it."""
    env: dict[str, str] = Field(default={}, exclude=True, repr=False)
    """Never stored, because the values may be secrets."""
    needs: list[str] = []
    skip: bool = False
    max_attempts: int = 8
    nan_safe: bool = False
    checkpoint_every: float = 300
    stall_timeout: float | None = None
    memory_limit: int | None = None
    logger: Logger = "auto"
    physics: Physics = "auto"
    resume_from: str | None = None
    init_from: str | None = None
    motion: Motion | None = None
    eval: Eval = Field(default_factory=Eval)
    early_stop: EarlyStop = Field(default_factory=lambda: EarlyStop(enabled=False))
    accept: dict[str, Threshold] = {}

    recipe: str = ""
    """Digest of the keys that determine the policy. A change restarts training from scratch."""
    entry: str = ""
    """Digest of all keys except `eval` and `accept`. A change retries a failed skill."""
    footprint: str = ""
    """Digest of the keys that determine memory use, excluding the env count."""
    unavailable: str | None = None
    """The import error that currently makes the task unavailable."""


def build_skill(values: dict[str, Any], task: TaskInfo | None, device: str) -> Skill:
    """Build a skill from merged `values`. Its digests are stored, so their inputs are frozen."""
    values = {"num_envs": DEFAULT_ENV_COUNTS[device], **values}
    values.setdefault("min_envs", max(1, values["num_envs"] // 8))
    values.setdefault("iterations", task.iterations if task else None)
    skill = Skill.model_validate(values | {"eval": Eval.model_construct(**values.get("eval", {}))})

    overrides = parse_literal(skill.set)
    training_overrides = {path: overrides[path] for path in overrides if affects_training(path)}
    seed = None if task and skill.seed == task.seed else skill.seed
    source_checkpoint = os.path.normpath(skill.init_from) if skill.init_from else None
    motion = {}
    if skill.motion:
        motion[MOTION_OVERRIDE_PATH] = [os.path.normpath(skill.motion.file), skill.motion.fps]
        values["motion"] = skill.motion.model_dump()
    memory_settings = [values.get(key) for key in ("env", "memory_limit", "physics")]

    skill.recipe = compute_digest(skill.task, training_overrides | motion, seed, source_checkpoint)
    skill.footprint = compute_digest(skill.task, training_overrides, memory_settings)
    skill.entry = compute_digest(values | {"set": overrides, "eval": None, "accept": None})
    return skill
