"""Finds a task's source files, so that an edit to them marks its skills as stale."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

from orchestrator.state.fingerprints import iter_files
from orchestrator.worker.tasks.overrides import get_children


def find_local_sources(task_file: Path) -> list[str]:
    """Return the task file and, transitively, the siblings in `tasks/` that it imports."""
    siblings = {path.name: path for path in task_file.parent.glob("[!.]*") if _is_code(path)}
    visited: set[Path] = set()
    pending = [task_file]
    while pending:
        if (source := pending.pop()) not in visited:
            visited.add(source)
            names = _iter_imported_names(source, task_file.parent)
            files = (file for name in names for file in (name, f"{name}.py"))
            pending += [siblings[file] for file in files if file in siblings]
    return sorted(path.name for path in visited)


def list_plugin_packages() -> set[str]:
    """Return the installed packages that have an `mjlab.tasks` entry point."""
    return {point.module.partition(".")[0] for point in entry_points(group="mjlab.tasks")}


def find_installed_sources(config: object, plugins: set[str]) -> list[str]:
    """Return the paths of the `plugins` whose classes or functions `config` uses."""
    used = plugins & set(_iter_used_packages(config))
    files = [sys.modules[name].__file__ for name in used if name in sys.modules]
    return sorted(file.removesuffix("/__init__.py") for file in files if file)


def _is_code(path: Path) -> bool:
    return path.suffix == ".py" or (path.is_dir() and path.name != "__pycache__")


def _iter_imported_names(source: Path, tasks_directory: Path) -> Iterator[str]:
    for file in (path for path in iter_files(source) if path.suffix == ".py"):
        levels_to_top = len(file.relative_to(tasks_directory).parts)
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.ImportFrom) and node.level not in (0, levels_to_top):
                    continue
                if isinstance(node, ast.ImportFrom) and node.module:
                    yield node.module.partition(".")[0]
                elif isinstance(node, ast.Import | ast.ImportFrom):
                    yield from (alias.name.partition(".")[0] for alias in node.names)


def _iter_used_packages(value: object) -> Iterator[str]:
    yield str(getattr(value, "__module__", "")).partition(".")[0]
    for child in get_children(value).values():
        yield from _iter_used_packages(child)
