"""Selects the intermediate checkpoints and logs that `queue gc` deletes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.manifest.resolver import resolve_workspace_path
from orchestrator.scheduler.checkpoints import list_saved_checkpoints
from orchestrator.state.history import Run, SkillHistory
from orchestrator.state.paths import QueuePaths
from orchestrator.state.run_config import get_input_sources
from orchestrator.state.run_files import read_stored_result
from orchestrator.state.skill_state import SkillState

LOG_PATTERNS = ("output.log", "stacks.txt", "events.out.tfevents.*", "check/checkpoint.pt")
"""The curves, the parameters and the job records are small, and the report reads them."""
KEPT_CHECKPOINT_COUNT = 2
"""Of an unfinished run. The second is the fallback if the newest is corrupt."""


class RunGarbage(NamedTuple):
    skill: str
    run_id: str
    files: list[Path]


def find_garbage(
    paths: QueuePaths, histories: Mapping[str, SkillHistory], states: Mapping[str, SkillState]
) -> Iterator[RunGarbage]:
    """Yield the deletable files of each finished or unselected run that has any."""
    input_files = {
        resolve_workspace_path(paths.workspace.root, source).resolve()
        for state in states.values()
        for source in get_input_sources(state.skill).values()
    }
    for name, history in histories.items():
        for run in history.runs.values():
            if not _is_in_use(run, history, states.get(name)):
                candidates = _list_deletable_files(paths, name, run)
                if files := [path for path in candidates if path.resolve() not in input_files]:
                    yield RunGarbage(name, run.id, files)


def _is_in_use(run: Run, history: SkillHistory, state: SkillState | None) -> bool:
    if history.open_attempt and history.open_attempt.run_id == run.id:
        return True
    if not state or state.selected_run_id != run.id:
        return False
    return state.state != "done" and not state.publishable


def _list_deletable_files(paths: QueuePaths, name: str, run: Run) -> list[Path]:
    result = read_stored_result(paths, name, run.id)
    stored_iterations = result.marker.iterations if result and result.is_complete() else 0
    newest = list_saved_checkpoints(run.attempts, paths)[:KEPT_CHECKPOINT_COUNT]
    kept = {checkpoint.path for checkpoint in newest if checkpoint.iterations > stored_iterations}
    files = []
    for attempt in run.attempts:
        directory = paths.get_attempt_paths(name, attempt.number)
        files += [path for path in directory.list_checkpoints().values() if path not in kept]
        files += [path for pattern in LOG_PATTERNS for path in directory.root.glob(pattern)]
    return sorted(files)
