"""Records the model and data files that a task reads, so that an edit marks its runs stale."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco

from orchestrator.executors.local import make_relative
from orchestrator.manifest.resolver import resolve_workspace_path
from orchestrator.state.fingerprints import hash_file
from orchestrator.state.job_results import Progress
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.run_config import get_input_sources
from orchestrator.worker.training.callbacks import IterationStats, TrainingCallback

_OUTPUT_DIRECTORIES = ("queue", "logs", "policies", "wandb")
_SYSTEM_DIRECTORIES = (
    *(sys.prefix, sys.base_prefix),
    *("/dev", "/etc", "/proc", "/run", "/sys", "/tmp", "/usr", "/var"),
)
_CODE_SUFFIXES = (".py", ".pyc", ".so")
_ASSET_DIRECTORY_ATTRIBUTES = ("assetdir", "meshdir", "texturedir")


class DataFileTracker(TrainingCallback):
    """Observes file access from its creation until the end of the first iteration."""

    def __init__(self, spec: TrainSpec, progress: Progress) -> None:
        self._progress = progress
        self._workspace = spec.tasks_folder.parent
        self._tasks_directory = spec.tasks_folder
        self._sources = [spec.tasks_folder / source for source in spec.task_sources]
        inputs = get_input_sources(spec.skill).values()
        # The code digest covers the sources, and the run's key covers the inputs.
        self._excluded = [
            *self._sources,
            *(_normalize(resolve_workspace_path(self._workspace, path)) for path in inputs),
            *(self._workspace / name for name in _OUTPUT_DIRECTORIES),
            *(
                Path(path)
                for path in _SYSTEM_DIRECTORIES
                if not self._workspace.is_relative_to(path)
            ),
        ]
        self._read_paths: set[Path] = set()
        self._written_paths: set[Path] = set()
        self._active = True
        sys.addaudithook(self._observe_event)
        self._load_model = mujoco.MjSpec.from_file
        mujoco.MjSpec.from_file = staticmethod(self._make_model_loader())

    def on_iteration_end(self, stats: IterationStats) -> None:
        if not self._active:
            return
        self.close()
        for path in sorted(self._read_paths - self._written_paths):
            if digest := hash_file(path):
                self._progress.data_files[str(make_relative(path, self._workspace))] = digest

    def close(self) -> None:
        """Stop observing. Python cannot remove an audit hook."""
        self._active = False
        mujoco.MjSpec.from_file = staticmethod(self._load_model)

    def _make_model_loader(self) -> Any:
        def from_file(filename: str, *args: Any, **kwargs: Any) -> mujoco.MjSpec:
            """MuJoCo opens its files in native code, which raises no audit event."""
            path = _normalize(filename)
            is_tracked = self._is_data_file(path) or path.is_relative_to(self._workspace)
            if self._active and is_tracked and self._find_reader() is not False:
                self._read_paths.update(filter(self._is_data_file, list_model_files(path)))
            return self._load_model(filename, *args, **kwargs)

        return from_file

    def _observe_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not self._active or isinstance(arguments[0], int):
            return
        raw_path, _, flags = arguments
        if not self._is_data_file(path := _normalize(os.fsdecode(raw_path))):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written_paths.add(path)
        elif (is_own := self._find_reader()) or (
            is_own is None and path.is_relative_to(self._workspace)
        ):
            self._read_paths.add(path)

    def _is_data_file(self, path: Path) -> bool:
        if path.suffix in _CODE_SUFFIXES or any(map(path.is_relative_to, self._excluded)):
            return False
        return not any(part.startswith(".") for part in make_relative(path, self._workspace).parts)

    def _find_reader(self) -> bool | None:
        """Return whether the stack's innermost task code is this task's; None if it has none."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            file = Path(frame.f_code.co_filename)
            if any(map(file.is_relative_to, self._sources)):
                return True
            if file.is_relative_to(self._tasks_directory):
                return False
        return None


def list_model_files(model: Path) -> set[Path]:
    """Return an MJCF or URDF file, and the existing includes and assets that it names."""
    files = {model}
    directories = {model.parent}
    names: set[str] = set()
    parsed: set[Path] = set()
    while unparsed := {file for file in files - parsed if file == model or file.suffix == ".xml"}:
        parsed |= unparsed
        for file in unparsed:
            directories.add(file.parent)
            for attribute, value in _iter_attributes(file):
                if attribute in _ASSET_DIRECTORY_ATTRIBUTES:
                    directories.add(model.parent / value)
                elif attribute.startswith("file"):
                    names.add(value)
        candidates = (_normalize(directory / name) for directory in directories for name in names)
        files.update(filter(os.path.isfile, candidates))
    return files


def _iter_attributes(xml_file: Path) -> Iterator[tuple[str, str]]:
    with suppress(OSError, ElementTree.ParseError):  # MuJoCo reports these.
        for element in ElementTree.parse(xml_file).iter():
            yield from element.attrib.items()


def _normalize(path: str | Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  (Path.resolve would follow links)
