"""Monitors one training job, started or adopted, until it exits."""

import math
import time
from dataclasses import dataclass

from orchestrator.executors.base import Job
from orchestrator.scheduler.events import EventLog
from orchestrator.scheduler.shutdown import ShutdownSignal
from orchestrator.scheduler.slots import Slot
from orchestrator.scheduler.waiting import POLL_SECONDS, wait_for_job
from orchestrator.scheduler.watchdog import Watchdog
from orchestrator.state.job_results import Progress
from orchestrator.state.job_specs import TrainSpec

PROGRESS_POLL_SECONDS = 0.5
STACK_DUMP_SECONDS = 1


@dataclass
class MonitorResult:
    stop_requested: bool = False
    stalled: bool = False
    peak_gpu_memory: int | None = None


async def monitor_job(
    name: str, job: Job, slot: Slot, shutdown: ShutdownSignal, events: EventLog
) -> MonitorResult:
    """Relay shutdown requests to `job`, log its notes, and kill it if it stalls."""
    spec = TrainSpec.read(job.directory.spec)
    watchdog = Watchdog(spec.skill.stall_timeout if spec else None)
    result = MonitorResult()
    stop_delivered = False
    note_count = 0
    next_poll_time = 0.0
    kill_time = math.inf
    while job.alive:
        now = time.monotonic()
        if shutdown.stop_jobs and not result.stop_requested:
            result.stop_requested = True
            events.log(f"{name}: stopping at the end of this iteration (a second Ctrl-C kills it)")
        if result.stop_requested and not stop_delivered:
            stop_delivered = job.request_stop()
        if shutdown.kill_jobs or now >= kill_time:
            job.kill()
        if now >= next_poll_time and not job.queued:
            next_poll_time = now + PROGRESS_POLL_SECONDS
            progress = Progress.read(job.directory.progress) or Progress()
            for note in progress.notes[note_count:]:
                events.log(f"{name}: {note}")
                note_count += 1
            finished = job.directory.result.exists()
            if not result.stalled and watchdog.is_stalled(now, progress, finished):
                result.stalled = True
                kill_time = now + STACK_DUMP_SECONDS
                job.request_stack_dump()
            if slot.gpu and (reading := slot.gpu.try_read()):
                result.peak_gpu_memory = max(result.peak_gpu_memory or 0, reading.used)
        await wait_for_job(job, POLL_SECONDS)
    return result
