"""Converts the runs of stored format 1. Each step only adds, and is safe to repeat."""

from orchestrator.scheduler import run_store
from orchestrator.state.events import RunRecorded
from orchestrator.state.journal import Journal
from orchestrator.state.paths import QueuePaths
from orchestrator.state.recovery import save_event_copy
from orchestrator.state.run_files import RunResult, read_stored_result
from orchestrator.state.run_state import RunState
from orchestrator.state.skill_state import SkillState


def migrate_runs(paths: QueuePaths, journal: Journal, state: SkillState) -> bool:
    """Store the skill's unstored policies, and return whether anything was written.

    Format 1 records neither a run's settings nor its inputs' content. They are taken from the
    entry when the entry first selects the run, so that an upgrade retrains nothing.
    """
    changed = False
    for run in state.runs.values():
        if run.published or not run.run.config:
            changed |= _store_policy(paths, run)
        if not run.run.config and run.matches_entry:
            for attempt in run.run.attempts:
                save_event_copy(paths, attempt.started)
                if attempt.ended:
                    save_event_copy(paths, attempt.ended)
            name = state.skill.name
            journal.append(
                RunRecorded(
                    skill=name, run_id=run.run.id, recipe=run.run.recipe, config=state.config
                )
            )
            changed = True
    return changed


def _store_published_policy(paths: QueuePaths, run: RunState) -> bool:
    """Store a policy that is only published, and return whether there was one."""
    if not run.result or read_stored_result(paths, run.entry.name, run.run.id):
        return False
    marker = run.result.marker.model_copy(update={"skill": run.entry.name})
    run_store.store_result(paths, RunResult(marker, run.result.policy))
    return True


def _store_policy(paths: QueuePaths, run: RunState) -> bool:
    if run.result:
        return _store_published_policy(paths, run)
    # A policy that format 1 replaced is still in its attempt's directory.
    succeeded = [attempt for attempt in run.run.attempts if attempt.succeeded]
    if succeeded and (result := run_store.read_attempt_result(paths, run.run, succeeded[-1])):
        run_store.store_result(paths, result)
        return True
    return False
