"""Runs one task for each slot in use: first its reservation, then its attempt."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from orchestrator.executors.base import Job, get_job
from orchestrator.scheduler.attempt_result import FinishedAttempt
from orchestrator.scheduler.attempt_start import start_attempt
from orchestrator.scheduler.events import EventLog
from orchestrator.scheduler.monitor import monitor_job
from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.preconditions import SHORT_WAIT_SECONDS, SlotReservation
from orchestrator.scheduler.shutdown import ShutdownError, ShutdownSignal
from orchestrator.scheduler.slots import Slot
from orchestrator.scheduler.waiting import POLL_SECONDS, retry_on_disk_full
from orchestrator.state.history import Attempt
from orchestrator.state.skill_state import SkillState

DRAIN_TIMEOUT_SECONDS = 30
DRAIN_TOLERANCE_BYTES = 256 * 2**20
T = TypeVar("T")


class _RunningAttempt(NamedTuple):
    skill_name: str
    task: asyncio.Task[None]


class Dispatcher:
    """A skill is assigned only to a ready slot, so a slot that waits delays no skill."""

    def __init__(
        self, slots: list[Slot], planner: Planner, events: EventLog, shutdown: ShutdownSignal
    ) -> None:
        self._slots = slots
        self._planner = planner
        self._events = events
        self._shutdown = shutdown
        self._reservations: dict[Slot, tuple[SlotReservation, asyncio.Task[None]]] = {}
        self._attempts: dict[Slot, _RunningAttempt] = {}

    @property
    def busy(self) -> bool:
        return bool(self._reservations or self._attempts)

    @property
    def free_slots(self) -> list[Slot]:
        return [slot for slot in self._slots if slot not in self._attempts]

    @property
    def running_skills(self) -> set[str]:
        return {attempt.skill_name for attempt in self._attempts.values()}

    @property
    def accepts_attempts(self) -> bool:
        """An attempt adopted from another device also counts against the number of slots."""
        return len(self._attempts) < len(self._slots) and not self._shutdown.requested

    def adopt_open_attempts(self) -> None:
        """Take over the attempts of an earlier scheduler, whether or not their jobs still run."""
        self._planner.journal.refresh()
        for name, history in self._planner.journal.skills.items():
            if attempt := history.open_attempt:
                device_id = attempt.started.device
                executor = self._slots[0].local_executor
                matching = (slot for slot in self.free_slots if slot.device_id == device_id)
                slot = next(matching, Slot(device_id, executor, executor))
                task = asyncio.create_task(self._adopt_attempt(slot, attempt))
                self._attempts[slot] = _RunningAttempt(name, task)

    def reserve_slot(self, slot: Slot, next_skill: SkillState) -> bool:
        """Start waiting for the slot's preconditions, and return whether they are met."""
        if slot not in self._reservations:
            planner = self._planner
            reservation = SlotReservation(slot, planner.paths, planner.journal, self._events)
            task = asyncio.create_task(self._wait_until_ready(reservation, next_skill))
            self._reservations[slot] = (reservation, task)
        _, task = self._reservations[slot]
        if task.done():
            task.result()
        return task.done()

    def release_slot(self, slot: Slot) -> None:
        """Cancel the slot's reservation, if it has one."""
        if slot in self._reservations:
            reservation, task = self._reservations.pop(slot)
            task.cancel()
            reservation.release_locks()

    def start_attempt(self, slot: Slot, state: SkillState) -> None:
        """Run the skill's next attempt on a slot for which `reserve_slot` returned True."""
        reservation, _ = self._reservations.pop(slot)
        task = asyncio.create_task(self._run_attempt(slot, reservation, state))
        self._attempts[slot] = _RunningAttempt(state.skill.name, task)

    def reap_attempts(self) -> bool:
        """Free the slots whose attempts have ended, and return whether there were any."""
        slots = [slot for slot, attempt in self._attempts.items() if attempt.task.done()]
        for slot in slots:
            with suppress(ShutdownError):  # The disk was full. The next run records the result.
                self._attempts.pop(slot).task.result()
        return bool(slots)

    async def wait_for_change(self) -> None:
        """Return when a reservation or an attempt completes, or after POLL_SECONDS."""
        if tasks := [task for _, task in (*self._reservations.values(), *self._attempts.values())]:
            await asyncio.wait(tasks, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(POLL_SECONDS)

    def cancel_tasks(self) -> None:
        """Stop monitoring. The jobs keep running, and the next scheduler adopts them."""
        for _, task in (*self._reservations.values(), *self._attempts.values()):
            task.cancel()

    async def _wait_until_ready(self, reservation: SlotReservation, state: SkillState) -> None:
        start_time = time.monotonic()
        await reservation.wait_until_ready(state)
        if time.monotonic() - start_time > SHORT_WAIT_SECONDS:
            self._planner.invalidate()

    async def _run_attempt(
        self, slot: Slot, reservation: SlotReservation, state: SkillState
    ) -> None:
        journal = self._planner.journal
        name = state.skill.name

        def start_unless_outdated() -> Job | None:
            self._planner.workspace_watch.raise_if_moved()
            with journal.locked():  # `queue cancel` either precedes the attempt or stops it.
                journal.refresh()
                if len(journal.skills[name].applied_events) != state.event_count:
                    return None
                return start_attempt(state, slot, reservation.locks, self._planner, self._events)

        try:
            job = await self.retry_write(start_unless_outdated)
        finally:
            reservation.release_locks()
        if job:
            attempt = journal.skills[name].open_attempt
            assert attempt
            await self._run_to_completion(slot, attempt, job)

    async def _adopt_attempt(self, slot: Slot, attempt: Attempt) -> None:
        job = get_job(self._planner.paths, attempt.started)
        await self.retry_write(job.adopt)
        if job.alive:
            self._events.log(f"{attempt.started.skill}: adopting running attempt {attempt.number}")
        await self._run_to_completion(slot, attempt, job)

    async def _run_to_completion(self, slot: Slot, attempt: Attempt, job: Job) -> None:
        monitored = await monitor_job(
            attempt.started.skill, job, slot, self._shutdown, self._events
        )
        self._planner.workspace_watch.raise_if_moved()
        await self._wait_for_gpu_drain(slot, attempt.started.gpu_used_before)
        finished = FinishedAttempt(attempt, job, slot, monitored, self._planner)
        await self.retry_write(partial(finished.record_result, self._events))

    async def _wait_for_gpu_drain(self, slot: Slot, used_before: int | None) -> None:
        """The driver frees a job's GPU memory some time after the job exits."""
        if slot.gpu is None or used_before is None:
            return
        deadline = time.monotonic() + DRAIN_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not self._shutdown.stop_jobs:
            reading = slot.gpu.try_read()
            if not reading or reading.used <= used_before + DRAIN_TOLERANCE_BYTES:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def retry_write(self, operation: Callable[[], T]) -> T:
        """Retry `operation` while the disk is full, until a shutdown is requested."""
        return await self._shutdown.run_interruptibly(retry_on_disk_full(operation, self._events))
