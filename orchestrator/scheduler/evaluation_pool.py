"""Background work during a run: evaluating finished skills, and refreshing the report."""

import asyncio
import os
import subprocess
import sys
import time

from orchestrator.executors.local import BACKGROUND_NICENESS, LocalExecutor
from orchestrator.scheduler import evaluation_job
from orchestrator.scheduler.events import EventLog
from orchestrator.scheduler.planner import Planner
from orchestrator.state.evaluation import hash_evaluation_settings
from orchestrator.state.run_state import RunState
from orchestrator.state.skill_state import SkillState

EVALUATION_TIMEOUT_SECONDS = 3 * 3600
"""Far above a rough-terrain task on Warp on a busy CPU. It only bounds a hang."""
MAX_CONCURRENT_EVALUATIONS = 4
"""Applies once training has finished. Each uses one core and its own memory."""
REPORT_INTERVAL_SECONDS = 30
REPORT_COMMAND = (sys.executable, "-P", "-m", "orchestrator", "report")
"""A subprocess keeps the plotting library out of the scheduler's memory."""


class EvaluationPool:
    def __init__(self, planner: Planner, events: EventLog) -> None:
        self.training_finished = False
        self.report_outdated = False
        self._planner = planner
        self._paths = planner.paths
        self._events = events
        self._executor = LocalExecutor(
            self._paths.workspace.root, None, niceness=BACKGROUND_NICENESS
        )
        self._queued: dict[str, RunState] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._attempted: set[tuple[str, ...]] = set()
        self._report_time = time.monotonic()
        self._report_process: subprocess.Popen[bytes] | None = None

    @property
    def busy(self) -> bool:
        return bool(self._running or self._queued or self.report_outdated or self._report_process)

    def enqueue_skill(self, state: SkillState) -> None:
        """Queue a finished skill that has no current evaluation, at most once in a run."""
        skill = state.skill
        run = state.selected_run
        if state.state != "done" or not skill.eval.enabled or not run or not run.marker:
            return
        existing = state.read_evaluation()
        is_current = existing and not existing.render_error
        rules = (hash_evaluation_settings(skill), run.evaluation_code)
        key = (skill.name, run.run.id, run.marker.onnx_sha256, *rules)
        if not is_current and key not in self._attempted:
            self._attempted.add(key)
            self._queued[skill.name] = run

    def poll_jobs(self) -> None:
        """Reap finished evaluations, start the next, and refresh the report when it is due."""
        try:
            for name in [name for name, task in self._running.items() if task.done()]:
                self.report_outdated = True
                self._planner.invalidate()  # The rules may have changed during the evaluation.
                self._running.pop(name).result()
            self._start_next_evaluation()
            self._refresh_report()
        except OSError as error:  # It must not stop the training.
            self._events.log(f"An evaluation or the report could not be written: {error}")

    def close(self) -> None:
        """Cancel the running evaluations, and start no more."""
        self._queued.clear()
        while self._running:
            self._running.popitem()[1].cancel()
        self._executor.close()

    def _start_next_evaluation(self) -> None:
        core_count = len(os.sched_getaffinity(0))
        limit = min(MAX_CONCURRENT_EVALUATIONS, core_count) if self.training_finished else 1
        # Two evaluations of one skill could finish out of order, and publish the older result.
        name = next((name for name in self._queued if name not in self._running), None)
        if name is not None and len(self._running) < limit:
            self._running[name] = asyncio.create_task(self._evaluate_skill(self._queued.pop(name)))

    async def _evaluate_skill(self, run: RunState) -> None:
        name = run.entry.name
        spec = evaluation_job.build_run_spec(self._planner, run)
        report_problem = self._events.report_problem
        try:
            evaluation, _ = await evaluation_job.run_evaluation_job(
                self._planner, self._executor, spec, EVALUATION_TIMEOUT_SECONDS, report_problem
            )
        except evaluation_job.EvaluationError as error:
            self._events.log(f"{name}: its evaluation failed, and the next run retries it: {error}")
            return
        if not self._paths.dry_run:
            self._events.log(f"{name}: {evaluation_job.format_verdict(evaluation)}")
        if evaluation.render_error:
            report_problem(f"No GIFs: {evaluation.render_error}")

    def _refresh_report(self) -> None:
        if self._report_process and self._report_process.poll() is not None:
            if self._report_process.returncode:
                self._events.report_problem("Writing the report failed; `queue report` shows why")
            self._report_process = None
        if self._paths.dry_run:
            self.report_outdated = False
        # Short jobs can finish faster than the report renders, so it is rate-limited.
        elapsed = time.monotonic() - self._report_time
        is_due = self.report_outdated and (
            self.training_finished or elapsed > REPORT_INTERVAL_SECONDS
        )
        if is_due and not self._report_process and not self._queued:
            self.report_outdated = False
            self._report_time = time.monotonic()
            options = [
                f"--manifest={self._paths.manifest}",
                f"--profile={self._paths.profile or ''}",
            ]
            self._report_process = subprocess.Popen(
                ["nice", f"-n{BACKGROUND_NICENESS}", *REPORT_COMMAND, *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
