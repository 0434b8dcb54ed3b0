"""Controls a queue from another process: retries, cancellations, promotions and stops."""

import signal
import time
from collections.abc import Callable

from orchestrator.cli.selection import get_skill
from orchestrator.errors import UserError
from orchestrator.executors.base import Job, get_job
from orchestrator.manifest.errors import format_suggestion
from orchestrator.scheduler import migration, publishing
from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.shutdown import AFTER_CURRENT_SIGNAL
from orchestrator.state.events import Cancelled, Promoted, RetryRequested
from orchestrator.state.journal import Journal
from orchestrator.state.paths import QueuePaths
from orchestrator.state.requests import build_cancellation
from orchestrator.state.run_state import RunState
from orchestrator.state.skill_state import SkillState
from orchestrator.state.workspace import SchedulerState
from orchestrator.system import locks, processes
from orchestrator.views.status_reader import StatusReader
from orchestrator.views.status_schema import SkillStatus


def select_skills_to_retry(
    skills: list[SkillStatus], names: list[str], stale: bool
) -> list[SkillStatus]:
    """Return the named skills, or else the failed and cancelled ones. `stale` filters them all."""
    by_name = {skill.name: skill for skill in skills}
    selected = [get_skill(by_name, name) for name in dict.fromkeys(names)]
    if stale:
        selected = [skill for skill in selected or skills if skill.stale]
    elif not selected:
        selected = [
            skill
            for skill in skills
            if skill.state == "failed"
            or skill.cancelled
            or (skill.state == "pending" and skill.gave_up)
        ]
    for skill in selected:
        if skill.state == "running":
            raise UserError(f"{skill.name} is running; end it with `queue cancel` first")
        if skill.state == "skipped" and not skill.cancelled:
            raise UserError(f"{skill.name} is skipped: {skill.note}")
    return selected


def send_retry_requests(
    paths: QueuePaths, journal: Journal, requests: list[RetryRequested]
) -> bool:
    """Send `requests` to the running scheduler. Return False if there is none."""
    if not paths.scheduler_lock.exists():
        return False
    with journal.locked():  # A scheduler reads the journal under this lock before it exits.
        if is_running := locks.is_held(paths.scheduler_lock):
            for request in requests:
                journal.append(request)
    return is_running


def request_stop(
    paths: QueuePaths, journal: Journal, after_current: bool
) -> Callable[[], bool] | None:
    """Ask the queue to stop. Return a test of whether it still runs, or None if it is idle."""
    attempts = [history.open_attempt for history in journal.skills.values()]
    jobs = [get_job(paths, attempt.started) for attempt in attempts if attempt]
    if locks.is_held(paths.scheduler_lock):
        _signal_scheduler(paths, AFTER_CURRENT_SIGNAL if after_current else signal.SIGTERM)
    elif (state := SchedulerState.read(paths.scheduler)) and state.may_run_elsewhere:
        raise UserError(f"the scheduler was started on {state.host}; run `queue stop` there")
    elif not any(job.alive for job in jobs):
        return None
    elif not after_current:
        _stop_jobs(jobs)  # Their scheduler has exited.
    return lambda: locks.is_held(paths.scheduler_lock) or any(job.alive for job in jobs)


def cancel_skills(reader: StatusReader, names: list[str]) -> dict[str, Cancelled | None]:
    """Journal each skill's cancellation, and return once its job has checkpointed and exited."""
    with reader.journal.locked():  # A scheduler starts attempts under this lock.
        all_states = reader.load_states()
        states = {name: get_skill(all_states, name) for name in names}
        events = {name: build_cancellation(state) for name, state in states.items()}
        attempts = [state.history.open_attempt for state in states.values()]
        for event in filter(None, events.values()):
            reader.journal.append(event)
    jobs = [get_job(reader.paths, attempt.started) for attempt in attempts if attempt]
    _stop_jobs(jobs)
    while any(job.alive for job in jobs):
        time.sleep(0.05)
    return events


def promote_run(planner: Planner, name: str, raw_id: str, on_problem: Callable[[str], None]) -> str:
    """Publish the skill's run with the id or unique prefix `raw_id`, and return its id."""
    with planner.journal.locked():
        planner.update_states()
        get_finished_run(get_skill(planner.states, name), raw_id)
        if migration.migrate_runs(planner.paths, planner.journal, planner.states[name]):
            planner.update_states()
        state = planner.states[name]
        run = get_finished_run(state, raw_id)
        publishing.publish_run(planner.paths, run, on_problem)
        iterations = state.skill.iterations
        event = Promoted(skill=name, run_id=run.run.id, entry=state.config, iterations=iterations)
        planner.journal.append(event)
    return run.run.id


def get_finished_run(state: SkillState, raw_id: str) -> RunState:
    """Return the run with the id or unique prefix `raw_id`. Raise UserError if it has no policy."""
    name = state.skill.name
    matches = [run for run_id, run in state.runs.items() if raw_id and run_id.startswith(raw_id)]
    if len(matches) != 1:
        problem = "several runs that start with" if matches else "no run"
        raise UserError(f"{name} has {problem} '{raw_id}'{format_suggestion(raw_id, state.runs)}")
    (run,) = matches
    if not run.result:
        raise UserError(f"run {run.run.id} of {name} has not finished, so it has no policy")
    if not run.result.is_complete():
        raise UserError(f"the files of run {run.run.id} in {run.result.policy.root} are damaged")
    return run


def _stop_jobs(jobs: list[Job]) -> None:
    for job in jobs:
        while job.alive and not job.request_stop():
            time.sleep(0.1)


def _signal_scheduler(paths: QueuePaths, number: int) -> None:
    for _ in range(40):  # A scheduler that is starting has not yet written its PID.
        state = SchedulerState.read(paths.scheduler)
        if state and processes.send_signal(state.pid, state.birth, number):
            return
        time.sleep(0.05)
    raise UserError("the scheduler runs as another user, or in another container")
