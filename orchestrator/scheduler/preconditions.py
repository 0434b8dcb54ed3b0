"""What a slot waits for before a job starts: its device lock, disk space, Slurm and the GPU."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.scheduler import waiting
from orchestrator.scheduler.checkpoints import list_usable_checkpoints
from orchestrator.scheduler.events import EventLog, WaitKind, WaitReason
from orchestrator.scheduler.slots import Slot
from orchestrator.state.job_results import JobResult
from orchestrator.state.job_specs import GpuProbeSpec
from orchestrator.state.journal import Journal
from orchestrator.state.paths import QueuePaths
from orchestrator.state.skill_state import SkillState
from orchestrator.system import disk, locks

if TYPE_CHECKING:
    from orchestrator.system.gpu import Gpu

MAX_BACKOFF_SECONDS = 300
PROBE_INTERVAL_SECONDS = 60
PROBE_TIMEOUT_SECONDS = 300
GPU_MEMORY_TIMEOUT_SECONDS = 15 * 60
SHORT_WAIT_SECONDS = 0.5


def get_disk_error(paths: QueuePaths, checkpoint_size: int = 0) -> str | None:
    """Describe the first of the queue's directories that lacks space for a job, or return None."""
    return disk.get_space_error((paths.logs, paths.state, paths.policies), checkpoint_size)


class SlotReservation:
    """Waits for a slot's preconditions, and holds its device lock until `release_locks`."""

    def __init__(self, slot: Slot, paths: QueuePaths, journal: Journal, events: EventLog) -> None:
        self.locks: list[int] = []
        self._slot = slot
        self._paths = paths
        self._journal = journal
        self._events = events

    async def wait_until_ready(self, next_skill: SkillState) -> None:
        """Return when the slot can start a job. `next_skill` determines the disk space needed."""
        if self._slot.device_lock:
            await self._acquire_device(self._slot.device_lock)
        wait_for = await self._back_off_after_fault()
        newest = list_usable_checkpoints(next_skill, self._paths)[:1]
        checkpoint_size = newest[0].path.stat().st_size if newest else 0

        async def get_space_error() -> str | None:
            return get_disk_error(self._paths, checkpoint_size)

        await self._wait_while(WaitKind.DISK_SPACE, get_space_error)
        await self._wait_while(WaitKind.EXECUTOR, self._slot.executor.get_unavailable_reason)
        if gpu := self._slot.gpu:
            await self._wait_for_gpu(gpu, wait_for)

    def release_locks(self) -> None:
        """Close this process's descriptors. A job that inherited them keeps the lock."""
        while self.locks:
            os.close(self.locks.pop())

    async def _acquire_device(self, path: Path) -> None:
        # A waiter holds the turnstile, so that the queue which just ran a job cannot overtake it.
        turnstile = await self._acquire_lock(path.with_suffix(".turn"))
        try:
            self.locks.append(await self._acquire_lock(path))
        finally:
            os.close(turnstile)

    async def _acquire_lock(self, path: Path) -> int:
        start_time = time.monotonic()
        try_lock = partial(locks.try_lock, path)
        detail = f"another queue is using the {'GPU' if self._slot.gpu else 'CPU'}"
        with self._events.report_waiting() as set_reason:
            while (lock := await waiting.retry_on_disk_full(try_lock, self._events)) is None:
                if time.monotonic() - start_time > SHORT_WAIT_SECONDS:
                    set_reason(WaitReason(WaitKind.DEVICE_LOCK, detail, self._slot.log_prefix))
                await asyncio.sleep(waiting.POLL_SECONDS)
        return lock

    async def _back_off_after_fault(self) -> str | None:
        """Return the `wait_for` of the device's last attempt, after a backoff if it is set."""
        ended_events = [
            attempt.ended
            for history in self._journal.skills.values()
            for attempt in history.attempts
            if attempt.ended and attempt.started.device == self._slot.device_id
        ]
        last = max(ended_events, key=lambda ended: ended.time, default=None)
        if not last or not last.decision or not last.decision.wait_for:
            return None
        # Without a backoff, a fault that no check detects would use up its retries in seconds.
        recent = self._journal.skills[last.skill].counted_attempts[-10:]
        no_progress_count = sum(each.end_iteration == each.start_iteration for each in recent)
        await asyncio.sleep(min(MAX_BACKOFF_SECONDS, 2**no_progress_count - 2))
        return last.decision.wait_for

    async def _wait_for_gpu(self, gpu: "Gpu", wait_for: str | None) -> None:
        next_probe_time = 0.0

        async def get_health_error() -> str | None:
            nonlocal next_probe_time
            if (error := gpu.get_error()) or wait_for != "gpu_health":
                return error
            # NVML can respond while CUDA fails, as after a suspend.
            if time.monotonic() >= next_probe_time:
                if await self._probe_cuda():
                    return None
                next_probe_time = time.monotonic() + PROBE_INTERVAL_SECONDS
            return "a CUDA test program fails on it"

        async def get_memory_error() -> str | None:
            reading = gpu.try_read()
            if reading and reading.occupied and time.monotonic() < memory_deadline:
                return f"another process holds {reading.used / 2**30:.1f} GiB"
            return None

        await self._wait_while(WaitKind.GPU_HEALTH, get_health_error)
        if wait_for == "gpu_memory":
            memory_deadline = time.monotonic() + GPU_MEMORY_TIMEOUT_SECONDS
            await self._wait_while(WaitKind.GPU_MEMORY, get_memory_error)

    async def _probe_cuda(self) -> bool:
        with waiting.start_temporary_job(self._slot.local_executor, GpuProbeSpec()) as job:
            await waiting.wait_for_job(job, PROBE_TIMEOUT_SECONDS)
            result = JobResult.read(job.directory.result)
            return result is not None and result.outcome == "done"

    async def _wait_while(self, kind: WaitKind, check: Callable[[], Awaitable[str | None]]) -> None:
        paused = False
        with self._events.report_waiting() as set_reason:
            while detail := await check():
                paused = True
                set_reason(WaitReason(kind, detail, self._slot.log_prefix))
                await asyncio.sleep(waiting.RETRY_SECONDS)
        if paused:
            self._events.log(f"{self._slot.log_prefix}Resuming")
