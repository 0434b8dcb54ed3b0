"""Selects the queue and the skill that a command acts on."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from orchestrator.errors import UserError
from orchestrator.manifest.errors import format_suggestion
from orchestrator.manifest.loader import read_profile_names
from orchestrator.manifest.schema import validate_name
from orchestrator.state.paths import QueuePaths, Workspace
from orchestrator.state.workspace import LastQueue, validate_queue_owner
from orchestrator.system.device import select_gpu
from orchestrator.views.formatting import sanitize_text
from orchestrator.views.status_reader import StatusReader

if TYPE_CHECKING:
    from orchestrator.executors.local import LocalExecutor
    from orchestrator.scheduler.planner import Amendment, Planner

T = TypeVar("T")


def get_workspace(manifest: Path) -> Workspace:
    """Return the workspace that contains `manifest`, which must exist."""
    if not manifest.is_file():
        hint = format_suggestion(manifest.name, [p.name for p in manifest.parent.glob("*.y*ml")])
        raise UserError(f"there is no manifest file '{manifest}'{hint}")
    return Workspace(manifest.parent.resolve())


def get_queue_paths(manifest: Path, profile: str | None, on_cpu: bool) -> QueuePaths:
    """Return the queue's paths. On the CPU, `profile` defaults to the manifest's `cpu` one."""
    path = get_workspace(manifest).root / manifest.name
    if profile is None and on_cpu and "cpu" in read_profile_names(path):
        profile = "cpu"
    try:
        paths = QueuePaths(path, validate_name(profile) if profile else None)
    except ValueError as error:
        raise UserError(f"--profile: {error}") from None
    validate_queue_owner(paths)
    return paths


def open_queue(manifest: Path | None, profile: str | None) -> StatusReader:
    """Open the queue of `manifest`, or else the last one run in the enclosing workspace."""
    if manifest is None:
        for directory in (Path.cwd(), *Path.cwd().parents):
            if last := LastQueue.read(Workspace(directory).last_queue):
                if profile is None:
                    return StatusReader(QueuePaths(directory / last.manifest, last.profile), "cpu")
                manifest = directory / last.manifest
                break
            if (manifest := directory / "skills.yaml").is_file():
                break
        else:
            raise UserError("no queue has run here; go to a workspace, or pass -m MANIFEST")
    workspace = get_workspace(manifest)
    try:
        on_cpu = select_gpu(workspace, None) is None
    except UserError:
        on_cpu = False
    paths = get_queue_paths(manifest, profile, on_cpu)
    without_profile = QueuePaths(paths.manifest, None)
    if profile is None and without_profile.journal.exists() and not paths.journal.exists():
        paths = without_profile  # The queue ran on a GPU, and this machine has none.
    return StatusReader(paths, "cpu" if on_cpu else "cuda")


def load_planner(
    reader: StatusReader, executor: "LocalExecutor | None" = None, amend: "Amendment | None" = None
) -> "Planner":
    """Return the queue's plan, validated against the current task files."""
    import asyncio

    from orchestrator.executors.local import LocalExecutor
    from orchestrator.scheduler.planner import Planner

    executor = executor or LocalExecutor(reader.paths.workspace.root, None)
    planner = Planner(
        reader.paths, "cpu" if reader.read_device() == "cpu" else "cuda", executor, None
    )
    asyncio.run(planner.load_manifest(amend))
    planner.update_states()
    return planner


def print_warning(message: str) -> None:
    """Print `message` to stderr, with its control characters escaped."""
    print(sanitize_text(message), file=sys.stderr)


def get_skill(skills: Mapping[str, T], name: str) -> T:
    """Return `skills[name]`, or raise a UserError that suggests a similar name."""
    if name not in skills:
        raise UserError(f"there is no skill '{name}'{format_suggestion(name, list(skills))}")
    return skills[name]
