"""Restores the events that are missing from a journal, from the copies beside each attempt."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from orchestrator.state.events import AnyEvent, AttemptEnded, AttemptStarted, RunRecorded
from orchestrator.state.history import SkillHistory
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.journal import Journal
from orchestrator.state.paths import JobPaths, QueuePaths
from orchestrator.state.run_files import read_stored_result


def save_event_copy(paths: QueuePaths, event: AttemptStarted | AttemptEnded) -> None:
    """Copy an event that is already in the journal to its attempt's directory."""
    directory = paths.get_attempt_paths(event.skill, event.number)
    with suppress(OSError):  # The journal is the primary record.
        event.write(directory.get_event_path(event.event), durable=False)


def restore_missing_events(paths: QueuePaths, journal: Journal, names: Iterable[str]) -> None:
    """Add the attempts and the stored runs that the journal lacks to its histories, in memory."""
    has_journal = paths.journal.exists()  # Deleting the queue's directory discards its attempts.
    for name in names:
        history = journal.skills.get(name) or SkillHistory()
        if has_journal and (events := _read_missing_attempts(paths, name, history)):
            history = journal.skills[name] = history.merge_events(events)
        if events := _read_missing_runs(paths, name, history):
            journal.skills[name] = history.merge_events(events)


def _read_missing_attempts(paths: QueuePaths, name: str, history: SkillHistory) -> list[AnyEvent]:
    started = {str(attempt.number) for attempt in history.attempts}
    ended = {str(attempt.number) for attempt in history.attempts if attempt.ended}
    events: list[AnyEvent | None] = []
    for number in filter(str.isdecimal, _list_names(paths.get_skill_log_directory(name)) - ended):
        directory = paths.get_attempt_paths(name, int(number))
        if number not in started:
            copy = AttemptStarted.read(directory.get_event_path("started"))
            events.append(copy or _rebuild_format_1_start(directory, history))
        events.append(AttemptEnded.read(directory.get_event_path("ended")))
    return [event for event in events if event and event.skill == name]


def _rebuild_format_1_start(directory: JobPaths, history: SkillHistory) -> AttemptStarted | None:
    """Format 1 has no copies, so use the spec of an attempt whose end is in the journal."""
    ends = [event for event in history.applied_events if isinstance(event, AttemptEnded)]
    ended = next((event for event in ends if str(event.number) == directory.root.name), None)
    if not ended or not (spec := TrainSpec.read(directory.spec)):
        return None
    skill = spec.skill
    return AttemptStarted(
        skill=skill.name,
        time=ended.time - ended.seconds,
        number=spec.attempt,
        run_id=spec.run_id,
        task=skill.task,
        iterations=skill.iterations or 0,
        remedies=spec.remedies,
        afresh=not spec.checkpoints,
        fresh_attempts=True,
        recipe=skill.recipe,
        entry=skill.entry,
        code="",
        footprint=skill.footprint,
        asked_envs=skill.num_envs,
        asked_nan_safe=skill.nan_safe,
        lasting_envs=spec.remedies.num_envs,
        resume_from=skill.resume_from,
        device=spec.device,
    )


def _read_missing_runs(paths: QueuePaths, name: str, history: SkillHistory) -> list[AnyEvent]:
    events: list[AnyEvent] = []
    for run_id in _list_names(paths.runs / name) - history.runs.keys():
        if not run_id.startswith(".") and (result := read_stored_result(paths, name, run_id)):
            marker = result.marker
            time = datetime.fromisoformat(marker.finished).timestamp()
            events.append(
                RunRecorded(
                    skill=name, time=time, run_id=run_id, recipe=marker.recipe, config=marker.config
                )
            )
    return events


def _list_names(directory: Path) -> set[str]:
    try:
        return set(os.listdir(directory))  # noqa: PTH208  (a Path for each entry is slower)
    except (FileNotFoundError, NotADirectoryError):
        return set()
