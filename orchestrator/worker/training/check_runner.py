"""Evaluates a checkpoint on the CPU while its job continues to train."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from orchestrator.executors.local import BACKGROUND_NICENESS, LocalExecutor, LocalJob
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_results import JobResult
from orchestrator.state.job_specs import EvalSpec, TrainSpec
from orchestrator.state.paths import JobPaths, Workspace

BASE_SEED = 2_000_000
"""Far from the seed of the final evaluation."""
TIMEOUT_SECONDS = 30 * 60


class CheckError(Exception):
    """A check ended without a verdict."""


class CheckRunner:
    """Runs one check at a time. The training job starts them, so they need no scheduler."""

    def __init__(
        self, spec: TrainSpec, paths: JobPaths, physics: str | None, save: Callable[[], Path]
    ) -> None:
        self.paths = paths
        self.job: LocalJob | None = None
        self._spec = spec
        self._physics = physics
        self._save = save
        # At a low priority, CPU training would starve the check and delay the stop.
        niceness = BACKGROUND_NICENESS if spec.device == "cuda" else 0
        self._executor = LocalExecutor(Path(), None, niceness=niceness)
        self._deadline = 0.0
        self._has_passed = False

    def start_check(self, iteration: int) -> None:
        """Save the current weights and evaluate a copy, since the original may be pruned."""
        directory = self.paths.early_stop_check
        shutil.rmtree(directory.root, ignore_errors=True)
        directory.root.mkdir()
        shutil.copyfile(self._save(), self.paths.checked_checkpoint)
        spec = EvalSpec(
            queue=self._spec.queue,
            skill=self._spec.skill,
            tasks_folder=Workspace(Path.cwd()).tasks,  # The workspace may have been moved.
            task_files=self._spec.task_files,
            checkpoint=self.paths.checked_checkpoint,
            onnx=None,
            remedies=self._spec.remedies,
            trained_physics=self._physics,
            seed=BASE_SEED + iteration,
            verdict_only=True,
            test_is_sound=self._has_passed,
        )
        self.job = self._executor.submit_job(directory, spec)
        self._deadline = time.monotonic() + TIMEOUT_SECONDS

    def is_running(self) -> bool:
        """Poll the check, and kill it after `TIMEOUT_SECONDS`."""
        if self.job and time.monotonic() > self._deadline:
            self.job.kill()
        return self.job is not None and self.job.alive

    def collect_result(self) -> Evaluation:
        """Record and return the evaluation of the check that has ended, or raise `CheckError`."""
        self.job = None
        evaluation = Evaluation.read(self.paths.early_stop_check.policy.evaluation)
        if not evaluation:
            result = JobResult.read(self.paths.early_stop_check.result)
            raise CheckError(result.errors[-1].type if result and result.errors else "killed")
        self._has_passed |= evaluation.verdict == "passed"
        evaluation.recipe = self._spec.skill.recipe
        evaluation.run = self._spec.run_id
        if self._spec.evaluation_history:
            evaluation.append_to(self._spec.evaluation_history)
        return evaluation

    def close(self) -> None:
        """Kill the running check, if any."""
        if self.job:
            self.job.kill()
        self._executor.close()
