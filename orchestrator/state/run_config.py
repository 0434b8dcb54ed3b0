"""The settings and inputs that determine a run's weights, and the key that they hash to."""

import json
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from orchestrator.manifest.overrides import affects_training, parse_literal
from orchestrator.manifest.schema import Motion
from orchestrator.manifest.skill import Skill, compute_digest
from orchestrator.state.record import RecordPart

INPUT_DIGEST_LENGTH = 8
"""In descriptions only."""


class RunInput(RecordPart):
    source: str
    """The normalized path, or the name of the `init_from` skill."""
    digest: str | None
    """Of the content. None if it is unavailable, in which case `source` identifies the input."""

    def matches(self, other: "RunInput") -> bool:
        """Return whether both refer to the same content."""
        if self.digest and other.digest:
            return self.digest == other.digest
        return self.source == other.source


class RunConfig(RecordPart):
    task: str
    set: dict[str, Any] = {}
    optional_paths: list[str] = []
    seed: int | None = None
    """None for the task's default."""
    motion: Motion | None = None
    inputs: dict[str, RunInput] = {}
    """By skill key: `motion`, `resume_from` or `init_from`."""
    settings: str = ""
    """A digest of `get_settings()`."""

    @property
    def key(self) -> str:
        """The digest of the settings and of the inputs' content."""
        return compute_digest(self.settings, {key: v.digest for key, v in self.inputs.items()})

    @cached_property
    def overrides(self) -> dict[str, Any]:
        """The parsed values of the `set` paths that affect training."""
        return {path: parse_literal(v) for path, v in self.set.items() if affects_training(path)}

    def get_settings(self) -> dict[str, Any]:
        """Return the values that determine the weights, other than the inputs' content."""
        fps = {"motion.fps": self.motion.fps} if self.motion else {}
        return {"task": self.task, "seed": self.seed, **fps, **self.overrides}

    def matches(self, other: "RunConfig") -> bool:
        """Return whether both have the same key, allowing for inputs that are unavailable."""
        return (
            self.settings == other.settings
            and self.inputs.keys() == other.inputs.keys()
            and all(value.matches(other.inputs[key]) for key, value in self.inputs.items())
        )

    def format_values(self) -> dict[str, str]:
        """Return the settings and the inputs as text. Defaults are omitted."""
        values = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in self.get_settings().items()
            if value is not None or name in self.set
        }
        for key, value in self.inputs.items():
            values[key] = f"{value.source}@{(value.digest or '?')[:INPUT_DIGEST_LENGTH]}"
        return values

    def apply_to(self, skill: Skill) -> Skill:
        """Return `skill` with this run's task settings, and its own evaluation rules."""
        fields = ("task", "set", "optional_paths", "seed", "motion")
        return skill.model_copy(update={field: getattr(self, field) for field in fields})


def get_input_sources(skill: Skill) -> dict[str, str]:
    """Return the skill's inputs as the manifest spells them, by skill key."""
    motion_file = skill.motion.file if skill.motion else None
    sources = {
        "motion": motion_file,
        "resume_from": skill.resume_from,
        "init_from": skill.init_from,
    }
    return {key: source for key, source in sources.items() if source}


def build_run_config(
    skill: Skill, default_seed: int | None, input_digests: Mapping[str, str | None]
) -> RunConfig:
    """Return the config that `skill` selects. `input_digests` is keyed by skill key."""
    config = RunConfig(
        task=skill.task,
        set=skill.set,
        optional_paths=skill.optional_paths,
        seed=None if skill.seed == default_seed else skill.seed,
        motion=skill.motion,
        inputs={
            key: RunInput(source=os.path.normpath(source), digest=input_digests.get(key))
            for key, source in get_input_sources(skill).items()
        },
    )
    config.settings = compute_digest(config.get_settings())
    return config


def describe_changes(previous: RunConfig, current: RunConfig) -> str:
    """Describe the differences between the keys, such as `seed changed from 1 to 2`."""
    before = previous.format_values()
    after = current.format_values()
    for key in previous.inputs.keys() & current.inputs.keys():
        if previous.inputs[key].matches(current.inputs[key]):
            before[key] = after[key]
    return ", ".join(
        f"{name} changed from {before.get(name, 'its default')} to {after.get(name, 'its default')}"
        for name in before | after
        if before.get(name) != after.get(name)
    )
