"""The state of each skill, as a function of the manifest, the journal and the stored results."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Literal

from orchestrator.manifest.catalog import TaskCatalog
from orchestrator.manifest.skill import Skill
from orchestrator.state.artifacts import Artifacts, read_artifacts
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.history import Attempt, Run, SkillHistory
from orchestrator.state.journal import Journal
from orchestrator.state.marker import Marker
from orchestrator.state.paths import QueuePaths
from orchestrator.state.recovery import restore_missing_events
from orchestrator.state.run_config import (
    RunConfig,
    build_run_config,
    describe_changes,
    get_input_sources,
)
from orchestrator.state.run_files import RunFiles
from orchestrator.state.run_state import RunState

StateName = Literal["pending", "running", "done", "failed", "blocked", "skipped"]
CANCELLED_REASON = "it was cancelled; `queue retry` resumes it"


@dataclass
class SkillState:
    """A snapshot. Compute another after the history changes."""

    skill: Skill
    history: SkillHistory
    artifacts: Artifacts
    files: RunFiles
    config: RunConfig
    """The config that the entry selects."""
    state: StateName = "pending"
    reason: str = ""
    """An explanation of `state`, if it needs one."""

    def __post_init__(self) -> None:
        self.event_count = len(self.history.applied_events)
        runs = dict(self.history.runs)
        if marker := self.artifacts.marker:
            run = self.history.find_run(marker) or Run.from_marker(marker)
            runs = runs if run.id in runs else {run.id: run} | runs
            marker = marker.model_copy(update={"run_id": run.id})
            self.artifacts = replace(self.artifacts, marker=marker)
        self.runs = {
            run.id: RunState(run, self.skill, self.artifacts, self.files, self._matches_entry(run))
            for run in runs.values()
        }
        """Every run of the skill by id, oldest first."""

    @cached_property
    def code_digest(self) -> str:
        """The digest of today's code of the entry's task."""
        return self.files.compute_code_digest(self.skill)

    @cached_property
    def latest_match(self) -> RunState | None:
        """The newest run with the entry's key that `queue cancel` has not withdrawn."""
        runs = reversed(self.runs.values())
        return next((run for run in runs if run.matches_entry and not run.run.withdrawn), None)

    @property
    def marker_deleted(self) -> bool:
        """Whether the user has deleted the marker, which requests a new run."""
        return self.artifacts.marker_file == "missing" and self.history.expects_marker

    @property
    def retraining_requested(self) -> bool:
        """Whether a `queue retry` that starts a new run is pending."""
        return self.history.retry_request is not None and self.history.retry_request.afresh

    @cached_property
    def promoted_run(self) -> RunState | None:
        """The run that `queue promote` chose, unless the entry has changed since."""
        promotion = self.history.promotion
        if not promotion or promotion.iterations != self.skill.iterations:
            return None
        run = self.runs.get(promotion.run_id)
        return run if run and run.result and promotion.entry.matches(self.config) else None

    @cached_property
    def selected_run(self) -> RunState | None:
        """The run to train or publish, or None if the next attempt starts a new one."""
        if self.retraining_requested:
            return None
        run = self.promoted_run or self.latest_match
        return None if run and self.marker_deleted and run.has_finished else run

    @property
    def selected_run_id(self) -> str | None:
        """The id of `selected_run`."""
        return self.selected_run.run.id if self.selected_run else None

    @property
    def published_run(self) -> RunState | None:
        """The run that the marker belongs to."""
        return self.runs[self.artifacts.marker.run_id] if self.artifacts.marker else None

    @property
    def marker(self) -> Marker | None:
        """The record of the selected run's policy."""
        return self.selected_run.marker if self.selected_run else None

    @property
    def trained(self) -> bool:
        """Whether the selected run has a policy that needs no further training."""
        if not self.marker:
            return False
        return self.promoted_run is not None or self.marker.reaches_target(self.skill)

    @cached_property
    def publishable(self) -> bool:
        """Whether publishing a stored policy makes the skill done, without an attempt."""
        run = self.selected_run
        if not run or not run.result or not self.trained or run.is_view_current:
            return False
        return not self.has_manual_marker and run.result.is_complete()

    @property
    def has_manual_marker(self) -> bool:
        """An empty marker beside the selected run's published policy was truncated instead."""
        run = self.selected_run
        is_truncated = run is not None and self.trained and run.published
        return self.artifacts.marker_file == "manual" and not is_truncated

    @property
    def resumable_attempts(self) -> list[Attempt]:
        """The attempts whose checkpoints the next attempt may resume from."""
        return self.selected_run.run.attempts if self.selected_run else []

    @property
    def last_attempt(self) -> Attempt | None:
        """The attempt whose remedies the next one inherits."""
        run = self.selected_run or self.latest_match
        return run.run.last if run else None

    @property
    def gave_up(self) -> bool:
        """Whether the queue gave up after `last_attempt`."""
        return self.last_attempt is not None and self.last_attempt.gave_up

    @property
    def resets_attempt_count(self) -> bool:
        """Whether the next attempt restarts the count against `max_attempts`."""
        last = self.last_attempt
        return (
            not last
            or last.succeeded
            or not self.selected_run
            or self.history.retry_request is not None
            or last.started.entry != self.skill.entry
            or last.started.code != self.code_digest
        )

    @property
    def stale(self) -> bool:
        """Whether the published policy trained with other code, data or input content."""
        if self.selected_run:
            return self.state == "done" and self.selected_run.stale
        published = self.published_run
        if self.state != "pending" or not published or not (config := published.run.config):
            return False
        same_settings = config.settings == self.config.settings
        same_input_keys = config.inputs.keys() == self.config.inputs.keys()
        return same_settings and same_input_keys and not published.matches_entry

    @property
    def satisfies_needs(self) -> bool:
        """Whether the skills that depend on this one may start."""
        return self.state == "done" or self.has_manual_marker

    def read_evaluation(self) -> Evaluation | None:
        """Return the evaluation of the selected run's policy under today's rules."""
        stored = self.selected_run.find_evaluation() if self.selected_run else None
        return stored.evaluation if stored else None

    def describe_retraining(self) -> str:
        """Explain why a new run starts although an earlier one has progress, or return ""."""
        if self.selected_run:
            return ""
        last = self.history.last
        recent = [self.latest_match, self.runs[last.run_id] if last else None, self.published_run]
        candidates = (run for run in [*recent, *reversed(self.runs.values())] if run)
        if not (previous := next((run for run in candidates if run.iteration), None)):
            return ""
        if self.retraining_requested:
            cause = "`queue retry` requested a new run"
        elif previous.matches_entry:
            cause = "its marker was deleted"
        else:
            changes = describe_changes(previous.config, self.config) if previous.config else ""
            cause = changes or "its entry changed"
        kept = f"run {previous.run.id} is kept at iteration {previous.iteration}"
        return f"{cause}, so it trains from scratch; {kept}"

    def _matches_entry(self, run: Run) -> bool:
        if run.config:
            return run.config.matches(self.config)
        # A run of format 1 has no config until a scheduler selects it. See scheduler/migration.py.
        if run.recipe != self.skill.recipe:
            return False
        is_finished = not run.attempts or any(attempt.succeeded for attempt in run.attempts)
        if is_finished or not self.skill.resume_from:
            return True
        resumed_from = run.attempts[0].started.resume_from or ""
        return os.path.normpath(resumed_from) == os.path.normpath(self.skill.resume_from)


def load_skill_states(
    paths: QueuePaths, skills: list[Skill], catalog: TaskCatalog, journal: Journal
) -> dict[str, SkillState]:
    """Read the journal and the artifacts from disk, and return the states by skill name."""
    journal.refresh()
    restore_missing_events(paths, journal, (skill.name for skill in skills))
    artifacts = {skill.name: read_artifacts(paths, skill.name) for skill in skills}
    return compute_skill_states(skills, journal.skills, artifacts, RunFiles(paths, catalog))


def compute_skill_states(
    skills: Iterable[Skill],
    histories: Mapping[str, SkillHistory],
    artifacts: Mapping[str, Artifacts],
    files: RunFiles,
) -> dict[str, SkillState]:
    """Return the states by skill name. None is `running`, which requires a process check."""
    by_name = {skill.name: skill for skill in skills}
    states: dict[str, SkillState] = {}
    graph = {name: skill.needs for name, skill in by_name.items()}
    for name in TopologicalSorter(graph).static_order():
        skill = by_name[name]
        input_digests = _hash_inputs(skill, states, files)
        config = build_run_config(skill, files.get_default_seed(skill.task), input_digests)
        history = histories.get(name) or SkillHistory()
        state = states[name] = SkillState(skill, history, artifacts[name], files, config)
        state.state, state.reason = _compute_state(state, [states[need] for need in skill.needs])
    return {name: states[name] for name in by_name}


def select_next_skill(
    states: Mapping[str, SkillState], selected_names: Iterable[str]
) -> SkillState | None:
    """Return the first pending skill in `selected_names` whose dependencies are satisfied."""
    for name in selected_names:
        is_ready = all(states[need].satisfies_needs for need in states[name].skill.needs)
        if states[name].state == "pending" and is_ready:
            return states[name]
    return None


def include_dependencies(states: Mapping[str, SkillState], names: Iterable[str]) -> list[str]:
    """Return `names` and the transitive dependencies of those not done, in manifest order."""
    selected: set[str] = set()
    stack = [name for name in names if name in states]
    while stack:
        if (name := stack.pop()) not in selected:
            selected.add(name)
            if states[name].state != "done":
                stack += states[name].skill.needs
    return [name for name in states if name in selected]


def sort_by_priority(states: Mapping[str, SkillState], names: list[str]) -> list[str]:
    """Move the prioritized skills, with their dependencies, to the front of `names`."""
    priorities = {name: rank for name in names if (rank := states[name].history.priority)}
    prioritized = sorted(priorities, key=priorities.__getitem__, reverse=True)
    first = [each for name in prioritized for each in include_dependencies(states, [name])]
    return list(dict.fromkeys([*first, *names]))


def _hash_inputs(
    skill: Skill, states: Mapping[str, SkillState], files: RunFiles
) -> dict[str, str | None]:
    digests = {}
    for key, source in get_input_sources(skill).items():
        if key == "init_from" and source in skill.needs:
            # The source's published policy applies until its successor is verified.
            state = states[source]
            marker = state.marker if state.trained else state.artifacts.marker
            digests[key] = marker.weights_id or marker.onnx_sha256 if marker else None
        else:
            digests[key] = files.hash_input(skill.name, source)
    return digests


def _compute_state(current: SkillState, dependencies: list[SkillState]) -> tuple[StateName, str]:
    run = current.selected_run
    if current.has_manual_marker:
        return "skipped", "its marker was created manually"
    if run and current.trained and run.is_view_current:
        return "done", ""
    if run and current.publishable:
        return "pending", f"run {run.run.id} is finished, and will be published without training"
    if current.skill.skip:
        return "skipped", "skip is set"
    if current.history.cancelled:
        return "skipped", CANCELLED_REASON
    if current.skill.unavailable:
        return "blocked", current.skill.unavailable
    if current.gave_up and not current.resets_attempt_count:
        return "failed", ""
    for dependency in dependencies:
        if dependency.state != "pending" and not dependency.satisfies_needs:
            return "blocked", f"needs {dependency.skill.name}, which is {dependency.state}"
    if current.trained:
        return "pending", "its ONNX is missing or modified and will be exported again"
    return "pending", current.describe_retraining()
