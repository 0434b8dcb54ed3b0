"""Saves checkpoints atomically, and prunes old ones."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from mjlab.rl import MjlabOnPolicyRunner

from orchestrator.state.atomic_io import move_durably
from orchestrator.state.job_results import Progress
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.errors import TrainingDiverged
from orchestrator.worker.training.callbacks import IterationStats, TrainingCallback, TrainingState
from orchestrator.worker.training.checkpoints import find_invalid_tensor

NEWEST_KEPT = 3
SPACED_KEPT = 10


def select_prunable(iterations: list[int], target: int) -> list[int]:
    """Return all but the newest few and, for rollbacks, the first in each tenth of `target`."""
    ordered = sorted(set(iterations))
    first_in_tenth = {count * SPACED_KEPT // target: count for count in reversed(ordered)}
    return [count for count in ordered[:-NEWEST_KEPT] if count not in first_in_tenth.values()]


class Checkpointer(TrainingCallback):
    """Saves when the runner requests it, and at least every `checkpoint_every` seconds."""

    def __init__(
        self,
        runner: MjlabOnPolicyRunner,
        spec: TrainSpec,
        paths: JobPaths,
        state: TrainingState,
        progress: Progress,
        on_staged: Callable[[Path], None],
    ) -> None:
        """`on_staged` receives the directory of each save, before its files are moved."""
        self._on_staged = on_staged
        self._runner = runner
        self._runner_save = runner.save
        self._max_age = spec.skill.checkpoint_every
        self._kept = {entry.path: entry.iterations for entry in spec.checkpoints if entry.prunable}
        self._paths = paths
        self._state = state
        self._progress = progress
        self._saved_at = time.monotonic()
        self._env_steps = runner.env.unwrapped.common_step_counter

    def on_iteration_end(self, stats: IterationStats) -> None:
        self._env_steps = self._runner.env.unwrapped.common_step_counter
        next_iteration_end = time.monotonic() + (self._progress.seconds_per_iteration or 0)
        if next_iteration_end - self._saved_at >= self._max_age:
            self.on_save_request(None)

    def on_save_request(self, path: Path | None, *args: object, **kwargs: object) -> None:
        if path:
            self.save(path, self._state.iteration, *args, **kwargs)
        elif self._state.saturated_iterations < 2:  # Otherwise the policy is learning from zeros.
            self.save_latest(*args, **kwargs)

    def save_latest(self, *args: object, **kwargs: object) -> Path:
        """Save the last completed iteration unless it is already saved, and return its path."""
        path = self._paths.get_checkpoint_path(self._state.iteration)
        if not path.exists():
            # After an error, the env is part of the way through the next iteration.
            self._runner.env.unwrapped.common_step_counter = self._env_steps
            self.save(path, self._state.iteration, *args, **kwargs)
            self._saved_at = time.monotonic()
            self._prune()
        return path

    def save(self, path: Path, iterations: int, *args: object, **kwargs: object) -> None:
        """Run `runner.save` in a staging directory, and move every file it writes beside `path`."""
        if description := find_invalid_tensor(self._runner.alg.save()):
            raise TrainingDiverged(description)
        self._runner.current_learning_iteration = iterations - 1  # rsl_rl stores an index.
        staging = self._paths.staging
        staging.mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        try:
            self._runner_save(str(staging / path.name), *args, **kwargs)
            self._on_staged(staging)
            for file in filter(Path.is_file, staging.iterdir()):
                move_durably(file, path.with_name(file.name))
        finally:
            shutil.rmtree(staging.parent, ignore_errors=True)

    def _prune(self) -> None:
        self._kept |= {path: count for count, path in self._paths.list_checkpoints().items()}
        prunable = select_prunable(list(self._kept.values()), self._state.target_iteration)
        for path in [path for path, count in self._kept.items() if count in prunable]:
            path.unlink(missing_ok=True)
            del self._kept[path]
