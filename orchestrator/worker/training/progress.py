"""Writes a training job's progress and curves, and bounds the size of its log."""

import math
import os
import time
from collections import deque
from statistics import fmean, median
from typing import TYPE_CHECKING

from orchestrator.state.job_results import CurvePoint, Progress
from orchestrator.state.paths import JobPaths
from orchestrator.worker.training.callbacks import MEAN_REWARD, IterationStats, TrainingCallback
from retry_policies.records import Phase

if TYPE_CHECKING:
    from torch import Tensor

CURVE_POINTS = 500
"""Over the skill's iteration target. TensorBoard has every iteration."""
TREND_POINTS = 16
HEARTBEAT_SECONDS = 5
MAX_LOG_BYTES = 16 * 2**20
LOG_HEAD_BYTES = 2**20
LOG_TAIL_BYTES = 4 * 2**20


class ProgressReporter(TrainingCallback):
    """Owns `progress.json`, which the scheduler also reads as the job's heartbeat."""

    def __init__(self, paths: JobPaths, target: int) -> None:
        self.target = target
        self.progress = Progress()
        self._paths = paths
        self._rewards: list[float] = []
        self._durations: deque[float] = deque(maxlen=50)
        self._iteration_started_at = time.monotonic()
        self._write_progress()

    def on_training_start(self) -> None:
        self.set_phase("train")

    def on_env_step(self, observations: object, rewards: "Tensor") -> "Tensor":
        self.record_step()
        return rewards

    def on_iteration_end(self, stats: IterationStats) -> None:
        self.record_iteration(stats.iteration, stats.sample_count, stats.scalars)

    def set_phase(self, phase: Phase) -> None:
        """Record the phase, which selects the stall timeout and the failure class of an error."""
        self.progress.phase = phase
        self._iteration_started_at = time.monotonic()
        self._write_progress()

    def add_note(self, text: str) -> None:
        """Log `text`, and show it in the skill's status."""
        print(f"[queue] {text}")
        self.progress.notes.append(text)

    def record_step(self) -> None:
        """Advance the heartbeat."""
        self.progress.steps += 1
        if time.monotonic() - self._written_at > HEARTBEAT_SECONDS:
            self._write_progress()

    def record_iteration(self, completed: int, samples: int, scalars: dict[str, float]) -> None:
        """Update the speed and the curves after `completed` iterations."""
        now = time.monotonic()
        progress = self.progress
        # Discard the duration of the first iteration, which includes kernel compilation.
        if progress.start_iteration == completed - 2:
            self._durations.clear()
            progress.slowest_iteration = 0
        self._durations.append(now - self._iteration_started_at)
        self._iteration_started_at = now
        progress.iteration = completed
        progress.seconds_per_iteration = median(self._durations)
        progress.steps_per_second = samples / progress.seconds_per_iteration
        progress.slowest_iteration = max(progress.slowest_iteration, self._durations[-1])
        if completed % math.ceil(self.target / CURVE_POINTS) == 0 or completed == self.target:
            self._add_curve_point(completed, scalars)
        self._write_progress()

    def _write_progress(self) -> None:
        self.progress.write(self._paths.progress, durable=False)
        self._written_at = time.monotonic()
        self._truncate_log()

    def _add_curve_point(self, completed: int, scalars: dict[str, float]) -> None:
        finite = {tag: value for tag, value in scalars.items() if math.isfinite(value)}
        CurvePoint(iteration=completed, scalars=finite).append_to(self._paths.curves)
        if MEAN_REWARD in finite:
            self._rewards.append(finite[MEAN_REWARD])
            width = math.ceil(len(self._rewards) / TREND_POINTS)
            starts = range(0, len(self._rewards), width)
            self.progress.reward_trend = [fmean(self._rewards[i : i + width]) for i in starts]

    def _truncate_log(self) -> None:
        """Keep the head and the tail. Writers append, so they continue at the new end."""
        if os.fstat(1).st_size > MAX_LOG_BYTES and self._paths.log.exists():
            with self._paths.log.open("r+b") as log:
                log.seek(-LOG_TAIL_BYTES, os.SEEK_END)
                tail = log.read().partition(b"\n")[2]
                log.seek(LOG_HEAD_BYTES)
                log.write(b"\n[queue] lines were removed here to bound the log's size\n" + tail)
                log.truncate()
