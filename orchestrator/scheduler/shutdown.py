"""Shutdown requests: signals and `--until`."""

import asyncio
import signal
import time
from collections.abc import Awaitable
from types import FrameType
from typing import TypeVar

from orchestrator.scheduler.waiting import POLL_SECONDS

AFTER_CURRENT_SIGNAL = signal.SIGUSR1
"""Sent by `queue stop --after-current`."""
T = TypeVar("T")


class ShutdownError(Exception):
    """A shutdown request interrupted a wait."""


class ShutdownSignal:
    def __init__(self, deadline: float | None = None) -> None:
        self.kill_jobs = False
        self._deadline = deadline
        self._terminated = False
        self._after_current = False

    @property
    def stop_jobs(self) -> bool:
        """Running jobs must checkpoint and exit."""
        return self._terminated or (self._deadline is not None and time.time() >= self._deadline)

    @property
    def requested(self) -> bool:
        """No new job may start."""
        return self.stop_jobs or self._after_current

    def install_handlers(self) -> None:
        """Handle the shutdown signals, and survive a closed terminal."""
        for number in (signal.SIGINT, signal.SIGTERM, AFTER_CURRENT_SIGNAL, signal.SIGHUP):
            signal.signal(number, self._handle_signal)

    async def run_interruptibly(self, operation: Awaitable[T]) -> T:
        """Await `operation`. On a shutdown request, cancel it and raise ShutdownError."""
        task = asyncio.ensure_future(operation)
        try:
            while True:
                await asyncio.wait([task], timeout=POLL_SECONDS)
                if task.done():
                    return task.result()
                if self.requested:
                    raise ShutdownError
        finally:
            if task.cancel():
                await asyncio.wait([task])

    def _handle_signal(self, number: int, _frame: FrameType | None) -> None:
        if number == AFTER_CURRENT_SIGNAL:
            self._after_current = True
        elif number != signal.SIGHUP:
            self.kill_jobs |= self._terminated and number == signal.SIGINT
            self._terminated = True
