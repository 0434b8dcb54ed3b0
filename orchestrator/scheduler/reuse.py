"""Finds the results that a renamed skill or manifest, or a new `cpu` profile, left behind."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from orchestrator.scheduler import run_store
from orchestrator.state.history import Run
from orchestrator.state.marker import Marker
from orchestrator.state.paths import QueuePaths
from orchestrator.state.run_files import RunResult, read_stored_result
from orchestrator.state.skill_state import SkillState


class OrphanedSkill(NamedTuple):
    """A skill's files that the queue's entries no longer refer to."""

    paths: QueuePaths
    name: str

    def iter_results(self) -> Iterator[RunResult]:
        """Yield the stored results or, if there are none, the published one of format 1."""
        run_ids = [path.name for path in (self.paths.runs / self.name).glob("[!.]*")]
        results = [read_stored_result(self.paths, self.name, run_id) for run_id in run_ids]
        yield from filter(None, results)
        if not any(results) and (marker := Marker.read(self.paths.get_marker_path(self.name))):
            marker.run_id = Run.from_marker(marker).id
            yield RunResult(marker, self.paths.get_policy_paths(self.name))

    def find_directory(self) -> Path:
        """Return the directory of its published policy, or else of its attempts."""
        published = self.paths.get_policy_paths(self.name).root
        return published if published.is_dir() else self.paths.get_skill_log_directory(self.name)


def find_orphaned_skills(paths: QueuePaths, listed_names: set[str]) -> list[OrphanedSkill]:
    """Return the queue's unlisted skills, and the skills of the queues that it replaces."""
    orphans = [OrphanedSkill(paths, name) for name in sorted(_list_skills(paths) - listed_names)]
    for queue in _list_replaced_queues(paths):
        orphans += [OrphanedSkill(queue, name) for name in sorted(_list_skills(queue))]
    return orphans


def reuse_results(
    paths: QueuePaths,
    states: Mapping[str, SkillState],
    orphans: list[OrphanedSkill],
    log: Callable[[str], None],
) -> bool:
    """Copy a finished run to each new skill with its key, and return whether there was any."""
    candidates = [(orphan, result) for orphan in orphans for result in orphan.iter_results()]
    reused = False
    for name, state in states.items():
        if not needs_first_run(state):
            continue
        usable = [each for each in candidates if _is_reusable(each[1], state)]
        if usable:
            orphan, result = max(usable, key=lambda e: (e[0].name == name, e[1].marker.finished))
            config = result.marker.config or state.config
            marker = result.marker.model_copy(update={"skill": name, "config": config})
            run_store.store_result(paths, RunResult(marker, result.policy))
            origin = f"'{orphan.name}' in the queue '{orphan.paths.name}'"
            log(f"{name}: reusing run {marker.run_id} of {origin}, which has the same key")
            reused = True
    return reused


def needs_first_run(state: SkillState) -> bool:
    """Return whether the skill would train, and has no run with its entry's key."""
    has_match = any(run.matches_entry for run in state.runs.values())
    is_requested = state.retraining_requested or state.marker_deleted
    return state.state == "pending" and not has_match and not is_requested


def describe_orphans(orphans: list[OrphanedSkill], max_count: int = 5) -> str:
    """Return a message with the directories of the first `max_count` of `orphans`."""
    root = orphans[0].paths.workspace.root
    directories = [str(each.find_directory().relative_to(root)) for each in orphans[:max_count]]
    more = f" and {len(orphans) - max_count} more" if len(orphans) > max_count else ""
    return f"Results under other names are kept in {', '.join(directories)}{more}"


def _is_reusable(result: RunResult, state: SkillState) -> bool:
    marker = result.marker
    if marker.config:
        has_key = marker.config.matches(state.config)
    else:  # The recipe of format 1 omits the inputs' content.
        has_key = marker.recipe == state.skill.recipe and not state.config.inputs
    is_new = marker.run_id not in state.runs
    return has_key and is_new and marker.reaches_target(state.skill) and result.is_complete()


def _list_skills(paths: QueuePaths) -> set[str]:
    directories = [*paths.logs.glob("[!.]*/"), *paths.runs.glob("[!.]*/")]
    return {path.name for path in directories} | {path.stem for path in paths.list_markers()}


def _list_replaced_queues(paths: QueuePaths) -> Iterator[QueuePaths]:
    """Other profiles and other existing manifests keep their separate results."""
    if paths.profile == "cpu":
        yield replace(paths, profile=None)
    stems = {path.stem for path in paths.workspace.root.iterdir() if path.is_file()}
    for directory in sorted(paths.state.parent.glob("[!.]*/")):
        name = directory.name
        has_manifest = any(name == stem or name.startswith(f"{stem}.") for stem in stems)
        is_same_profile = paths.profile in (None, "cpu") or name.endswith(f".{paths.profile}")
        if is_same_profile and not has_manifest:
            yield QueuePaths(paths.manifest.with_name(f"{name}.yaml"), None)
