"""Ends an attempt: publishes its policy, or diagnoses its failure with the retry policies."""

from dataclasses import replace
from pathlib import Path

from orchestrator.executors.base import Job
from orchestrator.scheduler import publishing, run_store
from orchestrator.scheduler.events import EventLog
from orchestrator.scheduler.monitor import MonitorResult
from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.preconditions import get_disk_error
from orchestrator.scheduler.slots import Slot
from orchestrator.state.events import AttemptEnded
from orchestrator.state.history import Attempt, Run
from orchestrator.state.job_results import JobResult, Progress
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.recovery import save_event_copy
from orchestrator.state.run_files import RunResult
from orchestrator.state.workspace import EnvLimit, EnvLimitCache
from retry_policies import Evidence, History, LogDigest, Observed, Policies, read_log


class FinishedAttempt:
    """An attempt whose job has exited, and whose end is not yet in the journal."""

    def __init__(
        self, attempt: Attempt, job: Job, slot: Slot, monitored: MonitorResult, planner: Planner
    ) -> None:
        self._attempt = attempt
        self._started = attempt.started
        self._directory = job.directory
        self._gpu = slot.gpu
        self._monitored = monitored
        self._planner = planner
        self._paths = planner.paths
        runs = planner.journal.skills[attempt.started.skill].runs  # The journal may be truncated.
        self._run = runs.get(attempt.run_id) or Run(
            attempt.run_id, attempt.started.config, attempt.started.recipe
        )
        self._spec = TrainSpec.read(job.directory.spec)
        self._result = JobResult.read(job.directory.result)
        self._progress = Progress.read(job.directory.progress) or Progress()
        memory_limit = self._spec.skill.memory_limit if self._spec else None
        self._exit = job.get_exit_info(attempt.started, memory_limit)

    def record_result(self, events: EventLog) -> None:
        """Publish or diagnose, then append to the journal. Idempotent until that succeeds."""
        name = self._started.skill
        spec = self._spec
        self._planner.workspace_watch.raise_if_moved()
        if result := run_store.read_attempt_result(self._paths, self._run, self._attempt):
            onnx = self._store_and_publish(result, events).relative_to(self._paths.workspace.root)
            self._update_env_limit()
            ended = self._create_event("done")
            message = "done" if self._paths.dry_run else f"done, {onnx}"
        elif spec and not self._was_stopped():
            ended = self._diagnose_failure(spec, events)
            assert ended.decision
            message = f"{ended.outcome}: {ended.summary.rstrip('.')}. {ended.decision.explanation}"
        else:
            by_slurm = self._exit.stopped_by_slurm and not self._monitored.stop_requested
            cause = " by Slurm" if by_slurm else ""
            ended = self._create_event("interrupted", f"Stopped{cause}")
            message = f"stopped{cause} after iteration {ended.end_iteration or 0}"
        self._planner.journal.append(ended)
        save_event_copy(self._paths, ended)
        gave_up = ended.decision is not None and ended.decision.action == "give_up"
        events.log(f"{name}: {message}", notify=ended.outcome == "done" or gave_up)

    def _store_and_publish(self, result: RunResult, events: EventLog) -> Path:
        """Return the ONNX's path. A promotion or a cancellation keeps another run published."""
        journal = self._planner.journal
        with journal.locked():
            journal.refresh()
            history = journal.skills[self._started.skill]
            stored = run_store.store_result(self._paths, result)
            run = history.runs.get(self._run.id, self._run)
            if run.withdrawn or (history.promotion and history.promotion.run_id != run.id):
                return stored.policy.onnx
            publishing.publish_policy(self._paths, stored, events.report_problem)
        return self._paths.get_policy_paths(self._started.skill).onnx

    def _was_stopped(self) -> bool:
        if self._result:
            return self._result.outcome == "interrupted"
        return self._monitored.stop_requested

    def _create_event(self, outcome: str, summary: str = "") -> AttemptEnded:
        peak_gpu_memory = self._monitored.peak_gpu_memory
        if peak_gpu_memory:
            peak_gpu_memory = max(0, peak_gpu_memory - (self._started.gpu_used_before or 0))
        return AttemptEnded(
            skill=self._started.skill,
            number=self._started.number,
            outcome=outcome,
            summary=summary,
            start_iteration=self._progress.start_iteration,
            end_iteration=self._progress.iteration,
            seconds=self._exit.seconds,
            run=self._planner.run_id,
            peak_gpu_memory=peak_gpu_memory,
            peak_host_memory=self._exit.peak_memory,
            seconds_per_iteration=self._progress.seconds_per_iteration,
            reward_trend=tuple(self._progress.reward_trend),
            data_files=self._progress.data_files,
        )

    def _diagnose_failure(self, spec: TrainSpec, events: EventLog) -> AttemptEnded:
        redact = self._planner.redact_secrets
        policies = Policies(self._paths.workspace.retry_policies)
        log_path = self._directory.find_log()
        evidence = Evidence(read_log(log_path) if log_path else LogDigest(), self._observe(spec))
        diagnosis = policies.diagnose(evidence)
        summary = redact(diagnosis.summary)
        if self._exit.slurm_state:
            summary += f" (Slurm: {self._exit.slurm_state})"
        elif self._exit.withdrawn:
            summary = "The job was withdrawn before it started"
        ended = self._create_event(diagnosis.failure_class, summary)
        attempts = [*self._run.counted_attempts[:-1], Attempt(self._started, ended)]
        past = tuple(attempt.to_past_attempt() for attempt in attempts if attempt.ended)
        skill = spec.skill
        history = History(past, skill.iterations or 0, skill.min_envs, skill.max_attempts)
        decision = policies.decide(diagnosis, evidence, history)
        for problem in policies.problems:
            events.report_problem(redact(problem))
        ended.decision = replace(decision, explanation=redact(decision.explanation))
        ended.evidence = tuple(map(redact, diagnosis.evidence))
        return ended

    def _observe(self, spec: TrainSpec) -> Observed:
        reading = self._gpu.try_read() if self._gpu else None
        if reading:  # Another process may have held memory at either end of the attempt.
            reading = replace(reading, used=max(reading.used, self._started.gpu_used_before or 0))
        return Observed(
            exit_code=self._exit.exit_code,
            errors=self._result.errors if self._result else (),
            phase=self._progress.phase,
            device=spec.device,
            killed_for_memory=self._exit.killed_for_memory and not self._monitored.stalled,
            stalled=self._monitored.stalled,
            gpu_healthy=reading is not None if self._gpu else None,
            gpu_shared=reading is not None and reading.occupied,
            disk_full=get_disk_error(self._paths) is not None,
            nconmax=self._progress.nconmax,
            njmax=self._progress.njmax,
        )

    def _update_env_limit(self) -> None:
        started = self._started
        num_envs = started.remedies.num_envs
        failed_counts = [
            attempt.started.remedies.num_envs
            for attempt in self._run.counted_attempts
            if attempt.ended and attempt.ended.outcome in ("oom", "host_oom")
            if attempt.ended.decision and attempt.ended.decision.remember
            if attempt.started.remedies.num_envs > started.lasting_envs
        ]
        cache = EnvLimitCache.read(self._paths.workspace.env_limits) or EnvLimitCache()
        previous = cache.model_copy(deep=True)
        if failed_counts and started.lasting_envs == num_envs:
            limit = EnvLimit(envs=num_envs, too_many=min(failed_counts))
            cache.set_limit(started.footprint, started.device, limit)
        elif not started.only_exports:
            cache.invalidate_if_disproved(started.footprint, started.device, num_envs)
        if cache != previous:
            cache.write(self._paths.workspace.env_limits)
