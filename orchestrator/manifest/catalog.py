"""Task metadata for manifest validation, collected by a process that imports the tasks."""

import json

from pydantic import BaseModel, ConfigDict

MOTION_OVERRIDE_PATH = "motion"
"""The `path` argument of `make_override_key` that denotes a skill's motion file."""


class _CatalogModel(BaseModel):
    model_config = ConfigDict(defer_build=True)


class TaskInfo(_CatalogModel):
    iterations: int
    seed: int
    file: str | None = None
    """The file or package in `tasks/` that registers the task."""
    sources: list[str] = []
    """The task's source files and directories: relative to `tasks/`, or absolute."""


class BrokenTaskFile(_CatalogModel):
    error: str
    tasks: list[str] = []
    """Task ids that the file registered previously, or that occur in its source."""


class OverrideFailure(_CatalogModel):
    message: str
    unknown_path: bool = False


class TaskCatalog(_CatalogModel):
    tasks: dict[str, TaskInfo] = {}
    files: list[str] = []
    """The task files that import without error."""
    broken: dict[str, BrokenTaskFile] = {}
    overrides: dict[str, OverrideFailure | None] = {}
    """Validation results by `make_override_key`; None for a valid override."""


def make_override_key(task: str, path: str, value: object) -> str:
    """Return the key of an override in `TaskCatalog.overrides`."""
    return json.dumps([task, path, value])
