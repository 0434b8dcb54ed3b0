"""The scheduler's messages: log lines, notifications, problems and wait reasons."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from orchestrator.scheduler.notifications import Notifier
from orchestrator.scheduler.state_writer import SchedulerStateWriter


class Display(Protocol):
    def log(self, line: str) -> None: ...

    def tick(self) -> None: ...


class WaitKind(StrEnum):
    DEVICE_LOCK = "Waiting for the device lock"
    DISK_SPACE = "Paused until the disk has free space"
    EXECUTOR = "Paused until Slurm accepts jobs"
    GPU_HEALTH = "Paused until the GPU is healthy"
    GPU_MEMORY = "Waiting up to 15 minutes for GPU memory"


@dataclass(frozen=True)
class WaitReason:
    kind: WaitKind
    detail: str
    prefix: str = ""
    """The log prefix of the slot that waits."""

    def __str__(self) -> str:
        return f"{self.prefix}{self.kind}: {self.detail}"


class EventLog:
    def __init__(self, display: Display, writer: SchedulerStateWriter, notifier: Notifier) -> None:
        self._display = display
        self._writer = writer
        self._notifier = notifier
        self._logged_lines: set[str] = set()
        self._wait_reasons: dict[object, WaitReason] = {}

    def log(self, line: str, notify: bool = False) -> None:
        """Display `line`, and also send it as a notification if `notify` is set."""
        self._display.log(line)
        if notify:
            self._notifier.send_message(line)

    def log_once(self, line: str) -> None:
        """Display `line` unless this method has already displayed it."""
        if line not in self._logged_lines:
            self._logged_lines.add(line)
            self.log(line)

    def report_problem(self, problem: str) -> None:
        """Log a non-fatal problem once, and list it in `queue status`."""
        if problem not in self._writer.state.problems:
            self._writer.state.problems.append(problem)
            self.log(problem)
            self._writer.write_state()

    def report_notifier_errors(self, timeout: float = 0) -> None:
        """Wait up to `timeout` seconds for the notifications, and report any that failed."""
        if error := self._notifier.reap_senders(timeout):
            self.report_problem(error)

    @contextmanager
    def report_waiting(self) -> Iterator[Callable[[WaitReason], None]]:
        """Yield a function that sets the caller's wait reason. The reason is cleared on exit."""
        key = object()

        def set_reason(reason: WaitReason) -> None:
            # A change of `detail` alone, or a second caller with the same reason, is not logged.
            current = {(other.kind, other.prefix) for other in self._wait_reasons.values()}
            if (reason.kind, reason.prefix) not in current:
                self.log(str(reason), notify=reason.kind is not WaitKind.DEVICE_LOCK)
            self._wait_reasons[key] = reason
            self._write_wait_reasons()

        try:
            yield set_reason
        finally:
            if self._wait_reasons.pop(key, None):
                self._write_wait_reasons()

    def _write_wait_reasons(self) -> None:
        lines = sorted({str(reason) for reason in self._wait_reasons.values()})
        self._writer.state.waiting = "; ".join(lines) or None
        self._writer.write_state()
