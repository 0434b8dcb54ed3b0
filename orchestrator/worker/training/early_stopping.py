"""Stops training before its iteration target, and selects the checkpoint to publish."""

import math
import time

from orchestrator.state.atomic_io import move_durably
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_specs import TrainSpec
from orchestrator.worker.tasks.builder import TaskConfig
from orchestrator.worker.training import stopping_rules
from orchestrator.worker.training.callbacks import (
    MEAN_REWARD,
    IterationStats,
    StopReason,
    TrainingCallback,
    TrainingState,
)
from orchestrator.worker.training.check_runner import CheckError, CheckRunner
from orchestrator.worker.training.checkpoints import InvalidCheckpointError, read_checkpoint_info
from orchestrator.worker.training.progress import ProgressReporter

DEFAULT_CHECK_COUNT = 20
MAX_CONSECUTIVE_ERRORS = 3


class EarlyStopping(TrainingCallback):
    """Implements the manifest's `early_stop`."""

    def __init__(
        self,
        spec: TrainSpec,
        config: TaskConfig,
        state: TrainingState,
        reporter: ProgressReporter,
        checks: CheckRunner,
    ) -> None:
        self._rule = rule = spec.skill.early_stop
        self._state = state
        self._reporter = reporter
        self._checks = checks
        self._interval = rule.every or math.ceil(state.target_iteration / DEFAULT_CHECK_COUNT)
        self._earliest = stopping_rules.get_curriculum_end(
            config.env, config.agent.num_steps_per_env
        )
        self._plateau = stopping_rules.Plateau(rule.plateau) if rule.plateau else None
        self._can_check = bool(spec.skill.accept or getattr(config.env, "success_test", None))
        self._checked_iteration = state.iteration
        self._consecutive_passes: list[Evaluation] = []
        self._consecutive_errors = 0
        self._best_checkpoint = spec.passed
        self._best_success = -1.0
        if not self._can_check and not self._plateau:
            reporter.add_note("early_stop needs a success test, 'accept' or 'plateau'")
        elif self._earliest >= state.target_iteration:
            reporter.add_note(f"no early stop: the curriculum ends at iteration {self._earliest}")

    def on_iteration_end(self, stats: IterationStats) -> StopReason | None:
        state = self._state
        if (
            state.saturated_iterations
            or not self._earliest < state.iteration < state.target_iteration
        ):
            return None
        if self._checks.job and not self._checks.is_running():
            self._track_best(self._wait_for_check())
            count = self._rule.passes
            passes = self._consecutive_passes[-count:]
            if len(passes) == count and stopping_rules.has_success_margin(passes):
                checks = f"{count} consecutive checks" if count > 1 else "a check"
                return StopReason(f"stopped early after passing {checks}", self._best_checkpoint)
        if self._plateau and self._plateau.update(stats.scalars.get(MEAN_REWARD, math.nan)):
            message = f"stopped early: no reward improvement in {self._rule.plateau} iterations"
            if earlier := self.select_earlier_checkpoint():
                return StopReason(f"{message}, and {earlier.message}", earlier.checkpoint)
            return StopReason(message)
        is_due = state.iteration >= self._checked_iteration + self._interval
        if self._can_check and is_due and not self._checks.job:
            self._start_check()
        return None

    def select_earlier_checkpoint(self) -> StopReason | None:
        """Return the best checkpoint that passed, if the current weights fail a final check."""
        self._reporter.set_phase("export")
        if self._checks.job:
            self._track_best(self._wait_for_check())
        if not self._best_checkpoint:
            return None
        try:
            best = read_checkpoint_info(self._best_checkpoint, user_supplied=False)
        except InvalidCheckpointError:
            return None
        self._start_check()
        final = self._wait_for_check()
        last = self._state.iteration
        if final is None:
            self._reporter.add_note(f"iteration {last} is published; its check gave no verdict")
        if final is None or final.verdict == "passed":
            return None
        message = f"iteration {best.iterations} is published, as it passed and {last} did not"
        return StopReason(message, best.path)

    def close(self) -> None:
        """Kill the running check, if any."""
        self._checks.close()

    def _start_check(self) -> None:
        self._checked_iteration = self._state.iteration
        self._checks.start_check(self._checked_iteration)

    def _wait_for_check(self) -> Evaluation | None:
        """Return None if the check crashed or was killed."""
        while self._checks.is_running():
            self._reporter.record_step()
            time.sleep(0.05)
        try:
            evaluation = self._checks.collect_result()
        except CheckError as error:
            self._report_check(f"no verdict ({error})")
            self._consecutive_errors += 1
            if self._consecutive_errors == MAX_CONSECUTIVE_ERRORS:
                self._can_check = False
                self._reporter.add_note(f"early-stop checks disabled: repeated errors ({error})")
            return None
        self._report_check("; ".join(evaluation.reasons) or evaluation.verdict)
        self._consecutive_errors = 0
        return evaluation

    def _report_check(self, summary: str | None) -> None:
        self._reporter.progress.last_check = f"Check at {self._checked_iteration}: {summary}."
        print(f"[queue] {self._reporter.progress.last_check}")

    def _track_best(self, evaluation: Evaluation | None) -> None:
        if evaluation is None or evaluation.verdict != "passed":
            self._consecutive_passes.clear()
            return
        self._consecutive_passes.append(evaluation)
        if (success := evaluation.measures.get("success", 1.0)) >= self._best_success:
            self._best_checkpoint = self._checks.paths.passed_checkpoint
            self._best_success = success
            move_durably(self._checks.paths.checked_checkpoint, self._best_checkpoint)
