"""Imports a workspace's `tasks/` directory by path, so that its files register their tasks."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

PACKAGE = "workspace_tasks"
"""Task files are imported below this name, so a `tasks/random.py` shadows nothing."""

_sibling_errors: dict[Path, str] = {}
"""Errors of files that another file imported. A second import would re-register their tasks."""


@dataclass(frozen=True)
class TaskFile:
    path: Path
    """A `.py` file or a package directory directly in `tasks/`."""
    error: str | None
    """Why the import failed."""


class _SiblingImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Lets a task file use `import _shared`, as a script could.

    The name becomes an alias of the one module below PACKAGE: a second import would register
    the sibling's tasks twice.
    """

    def __init__(self) -> None:
        self.aliased: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        top_level = name.partition(".")[0]
        if name == top_level and not any(
            finder.find_spec(name, None) for finder in sys.meta_path if finder is not self
        ):
            self.aliased.add(top_level)
        if top_level in self.aliased and importlib.util.find_spec(f"{PACKAGE}.{name}"):
            return importlib.machinery.ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"{PACKAGE}.{module.__name__}")


def load_task_files(directory: Path) -> list[TaskFile]:
    """Import every task file in `directory`. A failed import does not affect the others."""
    return [import_task_file(path) for path in list_task_files(directory)]


def list_task_files(directory: Path) -> list[Path]:
    """Return the modules and packages whose names start with neither `_` nor `.`."""
    visible = sorted(directory.glob("[!_.]*"))
    return [path for path in visible if path.suffix == ".py" or (path / "__init__.py").is_file()]


def import_task_file(path: Path) -> TaskFile:
    """Import one module or package, and return its error instead of raising it."""
    _extend_package_path(path.parent)
    # Cached bytecode has a timestamp in whole seconds, and could hide an edit.
    # A job's paths are relative to its working directory, which a task file must not change.
    with patch.object(sys, "dont_write_bytecode", True), chdir("."):
        return TaskFile(path, _try_import(path))


def _extend_package_path(directory: Path) -> None:
    import mjlab.tasks  # noqa: F401  (registers the built-in tasks)

    if PACKAGE not in sys.modules:
        sys.modules[PACKAGE] = ModuleType(PACKAGE)
        sys.modules[PACKAGE].__path__ = []
        sys.meta_path.insert(0, _SiblingImporter())
    if str(directory) not in sys.modules[PACKAGE].__path__:
        sys.modules[PACKAGE].__path__.append(str(directory))


def _try_import(path: Path) -> str | None:
    if "." in path.name.removesuffix(".py"):
        return "Python cannot import a name with a dot in it; rename it"
    if path.suffix == ".py" and (path.with_suffix("") / "__init__.py").is_file():
        return f"the package {path.stem}/ has the same name and hides it; rename one of them"
    if path in _sibling_errors:
        return _sibling_errors.pop(path)
    try:
        importlib.import_module(f"{PACKAGE}.{path.stem}")
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        frames = traceback.extract_tb(error.__traceback__)
        task_frames = [
            frame for frame in frames if Path(frame.filename).is_relative_to(path.parent)
        ]
        message = f"{type(error).__name__}: {error}"
        if task_frames:
            message += f" ({Path(task_frames[-1].filename).name}, line {task_frames[-1].lineno})"
        for file in (Path(frame.filename) for frame in task_frames if frame.name == "<module>"):
            sibling = path.parent / file.relative_to(path.parent).parts[0]
            if sibling != path and file in (sibling, sibling / "__init__.py"):
                _sibling_errors.setdefault(sibling, message)
        return message
    return None
