"""Implements `Job` for Slurm. A job is identified by a unique name, chosen before submission."""

import time
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.executors.exit_info import JobExitInfo
from orchestrator.executors.slurm.client import BackgroundCommand, job_states
from orchestrator.state.atomic_io import write_text
from orchestrator.state.events import AttemptStarted
from orchestrator.state.job_results import ExitInfo, NodeReport, Progress
from orchestrator.state.paths import JobPaths

FINAL_STATES = frozenset(
    {"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "NOT_FOUND"}
    | {"OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"}
)
FILE_DELAY_SECONDS = 90
"""How long a network file system may take to show a file that a node has written."""


def acquire_start_lock(directory: JobPaths) -> bool:
    """Return True to the first caller on any node. Only that caller may start the worker."""
    try:
        directory.slurm.start_lock.mkdir(parents=True)
    except FileExistsError:
        return False
    return True


@dataclass
class SlurmJob:
    directory: JobPaths
    name: str
    _completed_time: float | None = None
    _scancel: BackgroundCommand | None = None

    @property
    def alive(self) -> bool:
        if self.directory.slurm.report.exists():
            return False
        state = job_states.get_state(self.name)
        if state == "COMPLETED":
            self._completed_time = self._completed_time or time.monotonic()
            return time.monotonic() - self._completed_time < FILE_DELAY_SECONDS
        return state not in FINAL_STATES

    @property
    def queued(self) -> bool:
        has_started = self.directory.slurm.start_lock.exists()
        return not has_started or job_states.get_state(self.name) == "SUSPENDED"

    def adopt(self) -> None:
        """Withdraw an incomplete submission, which the controller may still have received."""
        if not self.directory.slurm.job_id_file.exists():
            self.withdraw()

    def withdraw(self, log_message: str = "") -> bool:
        """End the job if its worker has not started. This works while the controller is down."""
        if not acquire_start_lock(self.directory):
            return False
        if log_message:
            write_text(self.directory.log, log_message)
        NodeReport(began=False).write(self.directory.slurm.report)
        self._cancel()
        return True

    def request_stop(self) -> bool:
        """Use a request file, because `scancel` would not wait for a long iteration to end."""
        with suppress(OSError):
            if self.withdraw():
                return True
        return self._write_request("stop") or self._cancel()

    def request_stack_dump(self) -> bool:
        return self._write_request("stacks")

    def kill(self) -> bool:
        self._write_request("kill")
        return self._cancel()

    def get_exit_info(self, started: AttemptStarted, memory_limit: int | None) -> JobExitInfo:
        report = NodeReport.read(self.directory.slurm.report)
        report = report or NodeReport(slurm_state=job_states.get_state(self.name))
        record = ExitInfo.read(self.directory.exit)
        default_exit_code = 1 if report.slurm_state == "FAILED" else None
        # Timestamps would include the time spent queued, and the node has its own clock.
        progress = Progress.read(self.directory.progress) or Progress()
        iteration_count = (progress.iteration or 0) - (progress.start_iteration or 0)
        return JobExitInfo(
            exit_code=record.code if record else default_exit_code,
            peak_memory=record.peak_memory if record else None,
            seconds=iteration_count * (progress.seconds_per_iteration or 0),
            killed_for_memory=report.killed_for_memory or report.slurm_state == "OUT_OF_MEMORY",
            withdrawn=not report.began,
            stopped_by_slurm=report.told_to_end,
            slurm_state=report.slurm_state,
        )

    def _write_request(self, request: str) -> bool:
        with suppress(OSError):
            self.directory.slurm.get_request_path(request).touch()
            return True
        return False

    def _cancel(self) -> bool:
        if self._scancel is None or self._scancel.expired:
            self._scancel = BackgroundCommand("scancel", "--me", f"--name={self.name}")
        return self._scancel.output is not None
