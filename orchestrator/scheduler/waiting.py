"""Waits that leave the event loop free. Cancelling the task ends any of them."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from orchestrator.executors.base import Job
from orchestrator.executors.local import LocalExecutor
from orchestrator.scheduler.events import EventLog, WaitKind, WaitReason
from orchestrator.state.atomic_io import DISK_FULL_ERRNOS
from orchestrator.state.paths import JobPaths
from orchestrator.state.record import Record

POLL_SECONDS = 0.05
RETRY_SECONDS = 1.0
T = TypeVar("T")


@contextmanager
def start_temporary_job(
    executor: LocalExecutor, spec: Record, env: Mapping[str, str] | None = None
) -> Iterator[Job]:
    """Start a job in a temporary directory. On exit, kill the job and delete the directory."""
    with tempfile.TemporaryDirectory(prefix="mjlab-queue-", ignore_cleanup_errors=True) as root:
        job = executor.submit_job(JobPaths(Path(root)), spec, env=env)
        try:
            yield job
        finally:
            job.kill()


async def wait_for_job(job: Job, timeout: float) -> bool:
    """Wait up to `timeout` seconds for `job` to exit, and return whether it did."""
    deadline = time.monotonic() + timeout
    while job.alive and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
    return not job.alive


async def retry_on_disk_full(operation: Callable[[], T], events: EventLog) -> T:
    """Call the idempotent `operation` until it raises no ENOSPC, EDQUOT or EFBIG."""
    with events.report_waiting() as set_reason:
        while True:
            try:
                return operation()
            except OSError as error:
                if error.errno not in DISK_FULL_ERRNOS:
                    raise
                set_reason(WaitReason(WaitKind.DISK_SPACE, str(error.strerror)))
            await asyncio.sleep(RETRY_SECONDS)
