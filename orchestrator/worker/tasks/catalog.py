"""Imports the tasks and describes them for the scheduler, which does not import mjlab."""

import json
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from mjlab.tasks import registry

from orchestrator.manifest.catalog import (
    MOTION_OVERRIDE_PATH,
    BrokenTaskFile,
    OverrideFailure,
    TaskInfo,
)
from orchestrator.manifest.schema import Motion
from orchestrator.state.fingerprints import iter_files
from orchestrator.state.job_results import Catalog, ImportProgress
from orchestrator.state.job_specs import CatalogSpec
from orchestrator.state.paths import JobPaths, Workspace
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.tasks import dependencies
from orchestrator.worker.tasks.builder import TaskConfig
from orchestrator.worker.tasks.loader import PACKAGE, import_task_file, list_task_files
from orchestrator.worker.tasks.overrides import UnknownPathError, apply_override


def write_catalog(spec: CatalogSpec, directory: JobPaths) -> None:
    """Import every task file, validate `spec.override_keys`, and write the catalog."""
    paths = list_task_files(spec.tasks_folder)
    origins = _record_origins(paths)
    catalog = Catalog()
    for path in paths:
        ImportProgress(file=path.name).write(directory.progress, durable=False)
        error = spec.fatal_files.get(path.name) or import_task_file(path).error
        registered = [task for task, origin in origins.items() if origin == path]
        if error := error or _find_config_error(registered):
            mentioned = _find_quoted_tasks(path, spec.wanted_tasks)
            catalog.broken[path.name] = BrokenTaskFile(error=error, tasks=mentioned + registered)
        else:
            catalog.files.append(path.name)
    directory.progress.unlink(missing_ok=True)

    plugins = dependencies.list_plugin_packages()
    find_local_sources = cache(dependencies.find_local_sources)
    get_config = cache(TaskConfig.from_registry)
    for task in registry.list_tasks():
        origin = origins.get(task)
        if origin and origin.name in catalog.broken:
            continue
        agent = registry.load_rl_cfg(task)
        installed = (
            dependencies.find_installed_sources(get_config(task), plugins) if plugins else []
        )
        catalog.tasks[task] = TaskInfo(
            iterations=agent.max_iterations,
            seed=agent.seed,
            file=origin.name if origin else None,
            sources=(find_local_sources(origin) if origin else []) + installed,
        )
    workspace = Workspace(spec.tasks_folder.parent)
    for key in spec.override_keys:
        task, set_path, value = json.loads(key)
        if task not in catalog.tasks:
            catalog.overrides[key] = None
        elif set_path == MOTION_OVERRIDE_PATH and isinstance(value, list):
            catalog.overrides[key] = _validate_motion(task, Motion(**value[0]), workspace)
        else:
            catalog.overrides[key] = _validate_override(get_config(task), task, set_path, value)
    catalog.write(directory.catalog, durable=False)


def _find_config_error(tasks: list[str]) -> str | None:
    """mjlab does not validate a registration, and an invalid one must affect only its file."""
    for task in tasks:
        try:
            agent = TaskConfig.from_registry(task).agent
            TaskInfo(iterations=agent.max_iterations, seed=agent.seed)
        except Exception as error:
            return f"the config of {task} cannot be loaded: {type(error).__name__}: {error}"
    return None


def _record_origins(files: list[Path]) -> dict[str, Path]:
    """Return a live map from each task to the file that registers it, whichever imports it."""
    # As in Python, a package takes precedence over a module of the same name.
    paths = {path.name.removesuffix(".py"): path for path in sorted(files, key=Path.is_dir)}
    origins: dict[str, Path] = {}
    register = registry.register_mjlab_task

    def register_and_record(task_id: str, *args: Any, **kwargs: Any) -> None:
        register(task_id, *args, **kwargs)
        for frame, _ in traceback.walk_stack(sys._getframe()):
            package, _, module = frame.f_globals.get("__name__", "").partition(".")
            path = paths.get(module.partition(".")[0])
            if path and package == PACKAGE and frame.f_code.co_name == "<module>":
                origins[task_id] = path
                return

    registry.register_mjlab_task = register_and_record
    return origins


def _find_quoted_tasks(path: Path, tasks: list[str]) -> list[str]:
    code = b"".join(file.read_bytes() for file in iter_files(path) if file.suffix == ".py")
    return [task for task in tasks if f'"{task}"'.encode() in code or f"'{task}'".encode() in code]


def _validate_override(
    config: TaskConfig, task: str, path: str, value: object
) -> OverrideFailure | None:
    try:
        apply_override(config, path, value)
    except ConfigError as error:
        is_unknown = isinstance(error, UnknownPathError)
        return OverrideFailure(message=f"{task}: {error}", unknown_path=is_unknown)
    return None


def _validate_motion(task: str, motion: Motion, workspace: Workspace) -> OverrideFailure | None:
    from orchestrator.worker.motion import configure_motion

    try:
        configure_motion(registry.load_env_cfg(task), motion, workspace)
    except ConfigError as error:
        return OverrideFailure(message=str(error))
    return None
