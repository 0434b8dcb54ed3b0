"""Distinguishes a hung job from a slow one."""

from orchestrator.state.job_results import Progress

STARTUP_TIMEOUT_SECONDS = 30 * 60
"""Applies until the first iteration, which compiles kernels, has ended."""
EXPORT_TIMEOUT_SECONDS = 10 * 60
EXIT_TIMEOUT_SECONDS = 5 * 60
"""Applies after the result is written, during wandb's last upload."""
MIN_ITERATION_TIMEOUT_SECONDS = 5 * 60
SLOWEST_ITERATION_FACTOR = 20
MAX_POLL_GAP_SECONDS = 5
"""Cap on the idle time added for each poll, so that a system suspend is not a stall."""


class Watchdog:
    def __init__(self, stall_timeout: float | None) -> None:
        self._stall_timeout = stall_timeout
        self._idle_seconds = 0.0
        self._heartbeat: object = None
        self._poll_time = 0.0

    def is_stalled(self, now: float, progress: Progress, finished: bool = False) -> bool:
        """Record a poll at `now`, and return whether the current phase has timed out."""
        iterating = progress.phase == "train" and progress.iteration != progress.start_iteration
        # `stall_timeout` limits the time between iterations, so steps do not reset it.
        steps = None if iterating and self._stall_timeout and not finished else progress.steps
        heartbeat = (progress.phase, progress.iteration, steps, finished)
        gap = min(now - self._poll_time, MAX_POLL_GAP_SECONDS)
        self._idle_seconds = self._idle_seconds + gap if heartbeat == self._heartbeat else 0
        self._heartbeat = heartbeat
        self._poll_time = now
        if finished:
            return self._idle_seconds > EXIT_TIMEOUT_SECONDS
        if progress.phase == "export":
            return self._idle_seconds > EXPORT_TIMEOUT_SECONDS
        if not iterating:
            return self._idle_seconds > STARTUP_TIMEOUT_SECONDS
        adaptive = SLOWEST_ITERATION_FACTOR * progress.slowest_iteration
        timeout = self._stall_timeout or max(MIN_ITERATION_TIMEOUT_SECONDS, adaptive)
        return self._idle_seconds > timeout
