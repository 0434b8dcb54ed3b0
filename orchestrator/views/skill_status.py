"""Builds one skill's status from its state and the files of its last job."""

import time
from pathlib import Path

from orchestrator.executors.base import get_job
from orchestrator.state.evaluation import EvaluationFailure
from orchestrator.state.history import Attempt
from orchestrator.state.job_results import JobResult, ProcessInfo, Progress
from orchestrator.state.paths import QueuePaths
from orchestrator.state.remedies import plan_attempt
from orchestrator.state.skill_state import CANCELLED_REASON, SkillState
from orchestrator.state.workspace import EnvLimitCache
from orchestrator.system import locks
from orchestrator.views.status_schema import AttemptStatus, Note, SkillStatus
from retry_policies import Remedies


def read_skill_status(
    paths: QueuePaths, state: SkillState, env_limits: EnvLimitCache, scheduler_running: bool
) -> SkillStatus:
    """Return a skill's status, with the env count and NaN guards of its next attempt."""
    skill = state.skill
    remedies = _get_next_remedies(state, env_limits, scheduler_running)
    has_marker = state.artifacts.marker_file != "missing"
    status = SkillStatus(
        name=skill.name,
        task=skill.task,
        state=state.state,
        stale=state.stale,
        run=state.selected_run_id,
        cancelled=state.reason == CANCELLED_REASON,
        gave_up=state.gave_up,
        iteration=state.marker.iterations if state.marker else 0,
        iterations=skill.iterations,
        num_envs=remedies.num_envs,
        asked_envs=skill.num_envs,
        nan_safe=remedies.nan_safe,
        marker=paths.get_marker_path(skill.name) if has_marker else None,
        onnx=paths.get_policy_paths(skill.name).onnx if state.artifacts.policy_intact else None,
        attempts=[_build_attempt_status(paths, attempt) for attempt in state.history.attempts],
    )
    for ended in (attempt.ended for attempt in state.resumable_attempts if attempt.ended):
        status.reward_trend += ended.reward_trend
        status.seconds_per_iteration = ended.seconds_per_iteration or status.seconds_per_iteration
    if state.state == "done":
        _add_result(paths, state, status)
    elif state.resumable_attempts:
        status.iteration = max(status.iteration, state.resumable_attempts[-1].end_iteration)
    if reason := state.reason or _describe_last_problem(state):
        status.notes.append(Note("state", reason))
    if state.history.open_attempt:
        _add_open_attempt(paths, state.history.open_attempt, status)
    if (hits := status.guard_hits) and (hit_count := sum(hits.counts.values())):
        times = "once" if hit_count == 1 else f"{hit_count} times"
        status.notes.append(Note("guards", f"The NaN guards fired {times}, first on {hits.first}."))
    return status


def get_existing_path(path: Path) -> Path | None:
    """Return `path`, or None if it does not exist."""
    return path if path.exists() else None


def _get_next_remedies(state: SkillState, limits: EnvLimitCache, running: bool) -> Remedies:
    """Return what the scheduler would choose for an attempt on the last attempt's device."""
    last = state.last_attempt or state.history.last
    device_id = last.started.device if last else ""
    # Some downgrades last for one run. They stop showing once a new run would lift them.
    same_run = running or state.state != "pending"
    run_id = last.ended.run if last and last.ended and same_run else "next run"
    env_limit = limits.get_env_count(state.skill, device_id)
    return plan_attempt(state, device_id, run_id, env_limit).remedies


def _describe_last_problem(state: SkillState) -> str:
    if state.stale:
        return "The task's code or data has changed; `queue retry --stale` trains it from scratch."
    for attempt in reversed(state.resumable_attempts):
        ended = attempt.ended
        decision = ended.decision if ended else None
        if ended and decision and (ended.outcome != "interrupted" or decision.action == "give_up"):
            return f"{ended.summary.rstrip('.')}. {decision.explanation.rstrip('.')}."
    return ""


def _add_result(paths: QueuePaths, state: SkillState, status: SkillStatus) -> None:
    marker = state.marker
    assert marker and state.selected_run
    status.iteration = marker.iterations
    for field in ("num_envs", "nan_safe", "guard_hits", "physics", "early_stop"):
        setattr(status, field, getattr(marker, field))
    failure = EvaluationFailure.read(paths.get_evaluation_failure_path(status.name))
    if failure and state.selected_run.is_current_failure(failure):
        error = failure.error.rstrip(".")
        status.notes.append(Note("evaluation_error", f"Its evaluation failed: {error}."))
    if stored := state.selected_run.find_evaluation():
        evaluation = status.evaluation = stored.evaluation
        status.verdict = evaluation.verdict
        status.gif = get_existing_path(stored.directory.gif)
        if evaluation.reasons:
            status.notes.append(Note("verdict", f"Weak: {'; '.join(evaluation.reasons)}."))
    elif state.skill.eval.enabled and paths.get_policy_paths(status.name).evaluation.exists():
        text = "Its verdict was for other rules or code; `queue run` evaluates it again."
        status.notes.append(Note("state", text))
    if marker.early_stop:
        status.notes.append(Note("early_stop", f"{marker.early_stop.capitalize()}."))


def _build_attempt_status(paths: QueuePaths, attempt: Attempt) -> AttemptStatus:
    started = attempt.started
    status = AttemptStatus(
        number=attempt.number,
        run=attempt.run_id,
        outcome=None,
        num_envs=started.remedies.num_envs,
        nan_safe=started.remedies.nan_safe,
        start_iteration=attempt.start_iteration,
        end_iteration=attempt.end_iteration,
        log=get_existing_path(paths.get_attempt_paths(started.skill, attempt.number).log),
        device=started.device,
        slurm_name=started.slurm_name,
        started=started.time,
        seconds=max(0, time.time() - started.time),
    )
    if ended := attempt.ended:
        fields = "outcome seconds summary evidence peak_gpu_memory peak_host_memory"
        for field in fields.split():
            setattr(status, field, getattr(ended, field))
        status.remedy = ended.decision.explanation if ended.decision else ""
    return status


def _add_open_attempt(paths: QueuePaths, attempt: Attempt, status: SkillStatus) -> None:
    """Add the live progress of an attempt that has no end event in the journal."""
    job_paths = paths.get_attempt_paths(status.name, attempt.number)
    attempt_status = status.attempts[-1]
    job = get_job(paths, attempt.started)
    alive = job.alive  # Checked first, so that the progress of an exited job is final.
    progress = Progress.read(job_paths.progress) or Progress()
    if progress.start_iteration is not None and progress.iteration is not None:
        attempt_status.start_iteration = progress.start_iteration
        attempt_status.end_iteration = progress.iteration
    status.iteration = attempt_status.end_iteration
    status.num_envs = attempt_status.num_envs
    status.nan_safe = attempt_status.nan_safe
    status.reward_trend += progress.reward_trend
    status.seconds_per_iteration = progress.seconds_per_iteration or status.seconds_per_iteration
    status.guard_hits = progress.guard_hits
    status.physics = progress.physics
    if alive:
        process = ProcessInfo.read(job_paths.process)
        status.state = "running"
        status.phase = "queued" if job.queued else progress.phase
        attempt_status.pid = process.pid if process and not attempt.started.slurm_name else None
        texts = [*progress.notes, progress.last_check]
        status.notes += [Note("progress", text) for text in texts if text]
    elif not locks.is_held(paths.scheduler_lock):  # A running scheduler is about to collect it.
        result = JobResult.read(job_paths.result)
        if not result or result.outcome == "interrupted":
            attempt_status.outcome = "interrupted"
        text = "Its job ended while no scheduler was running; `queue run` continues from there."
        status.notes = [Note("state", text)]
