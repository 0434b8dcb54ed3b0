"""The lock that allows one scheduler for each queue."""

import asyncio

from orchestrator.errors import AlreadyRunningError
from orchestrator.scheduler.events import EventLog
from orchestrator.scheduler.state_writer import HEARTBEAT_SECONDS
from orchestrator.scheduler.waiting import retry_on_disk_full
from orchestrator.state.paths import QueuePaths
from orchestrator.state.workspace import SchedulerState
from orchestrator.system import locks

MAX_MISSED_HEARTBEATS = 15
"""Longer than a network file system may cache a file."""


async def acquire_queue_lock(paths: QueuePaths, events: EventLog) -> int:
    """Return the descriptor that holds the lock, or raise AlreadyRunningError."""
    for _ in range(5):  # `queue status` holds the lock briefly to test it.
        lock = await retry_on_disk_full(lambda: locks.try_lock(paths.scheduler_lock), events)
        if lock is not None:
            await _reject_remote_scheduler(paths, events)
            return lock
        await asyncio.sleep(0.02)
    raise AlreadyRunningError(f"the queue '{paths.name}' is already running; see `queue status`")


async def _reject_remote_scheduler(paths: QueuePaths, events: EventLog) -> None:
    """Login nodes may share neither locks nor clocks, so watch for a heartbeat change."""
    initial = SchedulerState.read(paths.scheduler)
    if not initial or not initial.may_run_elsewhere:
        return
    events.log(f"Waiting for a heartbeat from the scheduler on {initial.host}")
    for _ in range(MAX_MISSED_HEARTBEATS * HEARTBEAT_SECONDS):
        await asyncio.sleep(1)
        current = SchedulerState.read(paths.scheduler)
        if not current or current.heartbeat is None:
            return
        if current.heartbeat != initial.heartbeat:
            raise AlreadyRunningError(f"the queue '{paths.name}' is running on {current.host}")
