"""Pure functions that turn `queue retry` and `queue cancel` into journal events."""

from orchestrator.state.events import Cancelled, RetryRequested
from orchestrator.state.skill_state import SkillState


def build_retry_request(state: SkillState, from_scratch: bool) -> RetryRequested:
    """Resume the entry's newest run if it is unfinished, or else start another."""
    request = RetryRequested(skill=state.skill.name, afresh=from_scratch)
    if state.state == "done" and not from_scratch:
        newest = next((run for run in reversed(state.runs.values()) if run.matches_entry), None)
        if newest and not (newest.marker and newest.marker.reaches_target(state.skill)):
            request.run_id = newest.run.id
        else:
            request.afresh = True
    return request


def build_cancellation(state: SkillState) -> Cancelled | None:
    """Return to the entry's finished run, or else skip the skill. None if nothing is pending."""
    history = state.history
    is_inactive = state.state == "done" or history.cancelled
    if is_inactive and not history.retry_request and not history.open_attempt:
        return None
    name = state.skill.name
    if state.marker_deleted:
        return Cancelled(skill=name, skip=True)
    if state.promoted_run:
        return Cancelled(skill=name, skip=False)
    unfinished: list[str] = []
    for run in reversed(state.runs.values()):
        if run.matches_entry and not run.run.withdrawn:
            if run.marker and run.marker.reaches_target(state.skill):
                return Cancelled(skill=name, skip=False, withdrawn_runs=unfinished)
            unfinished.append(run.run.id)
    return Cancelled(skill=name, skip=True)
