"""The scheduler: runs attempts until no skill is left or a shutdown is requested."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.errors import ExitStatus, UserError
from orchestrator.executors.slurm.client import job_states
from orchestrator.manifest.errors import format_suggestion
from orchestrator.scheduler.dispatcher import Dispatcher
from orchestrator.scheduler.dry_run import DryRunPlanner
from orchestrator.scheduler.evaluation_pool import EvaluationPool
from orchestrator.scheduler.events import Display, EventLog
from orchestrator.scheduler.notifications import FLUSH_TIMEOUT_SECONDS, Notifier
from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.queue_lock import acquire_queue_lock
from orchestrator.scheduler.reconciliation import reconcile_queue
from orchestrator.scheduler.shutdown import ShutdownError, ShutdownSignal
from orchestrator.scheduler.slots import Placement
from orchestrator.scheduler.state_writer import SchedulerStateWriter
from orchestrator.scheduler.waiting import POLL_SECONDS, retry_on_disk_full
from orchestrator.state.events import RetryRequested
from orchestrator.state.paths import QueuePaths
from orchestrator.state.workspace import KnownGpu, LastQueue, QueueOwner


class Scheduler:
    def __init__(
        self,
        paths: QueuePaths,
        placement: Placement,
        only: list[str] | None,
        display: Display,
        shutdown: ShutdownSignal,
    ) -> None:
        self.paths = paths
        self.placement = placement
        self.display = display
        self.shutdown = shutdown
        self.slots = placement.create_slots(paths.workspace)
        planner_class = DryRunPlanner if paths.dry_run else Planner
        self.planner = planner_class(paths, placement.device, self.slots[0].local_executor, only)
        self.writer = SchedulerStateWriter(paths.scheduler, placement, only)
        self.notifier = Notifier(f"mjlab-queue: {paths.name}", enabled=not paths.dry_run)
        self.events = EventLog(display, self.writer, self.notifier)
        self.dispatcher = Dispatcher(self.slots, self.planner, self.events, shutdown)
        self.evaluations = EvaluationPool(self.planner, self.events)
        self._queue_lock: int | None = None
        self._ran_attempt = False

    async def run(self, retry_requests: Sequence[RetryRequested] = ()) -> ExitStatus:
        """Run the queue. Raise ShutdownError if a shutdown is requested during start-up."""
        job_states.blocking = False
        try:
            async with asyncio.TaskGroup() as group:
                periodic_task = group.create_task(self._run_periodic_callbacks())
                await self.shutdown.run_interruptibly(self._start_up(retry_requests))
                await self._run_attempts()
                periodic_task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._release_queue()
        return self._report_outcome()

    async def _run_attempts(self) -> None:
        dispatcher = self.dispatcher
        dispatcher.adopt_open_attempts()
        while True:
            self.planner.workspace_watch.raise_if_moved()

            # Free the slots whose attempts have ended.
            if dispatcher.reap_attempts():
                self._ran_attempt = True
                self.evaluations.report_outdated = True
                self.planner.invalidate()

            # Apply edits to the manifest and the tasks, and `queue retry` requests.
            if dispatcher.accepts_attempts and self.planner.outdated:
                with suppress(ShutdownError):
                    await self.shutdown.run_interruptibly(self.planner.reload_manifest())
                    await dispatcher.retry_write(self._apply_plan)

            # Start the next skill on each free slot that is ready.
            for slot in dispatcher.free_slots:
                skill = self.planner.select_next_skill(excluded=dispatcher.running_skills)
                if skill is None or not dispatcher.accepts_attempts:
                    dispatcher.release_slot(slot)
                elif dispatcher.reserve_slot(slot, skill):
                    dispatcher.start_attempt(slot, skill)

            # Exit after the last attempt if stopping, or else after the last evaluation.
            self.evaluations.training_finished = not dispatcher.busy
            if not dispatcher.busy and self.shutdown.requested:
                self.planner.update_states()
                return
            if not dispatcher.busy and not self.evaluations.busy:
                with suppress(ShutdownError):
                    if await dispatcher.retry_write(self._release_queue_if_finished):
                        return
            await dispatcher.wait_for_change()

    async def _run_periodic_callbacks(self) -> None:
        while True:
            self.planner.workspace_watch.raise_if_moved()
            self.writer.update_heartbeat()
            if self.writer.state.accepted:
                self.display.tick()
                self.evaluations.poll_jobs()
                self.events.report_notifier_errors()
            await asyncio.sleep(POLL_SECONDS)

    async def _start_up(self, retry_requests: Sequence[RetryRequested]) -> None:
        self._queue_lock = await acquire_queue_lock(self.paths, self.events)
        self.planner.prepare_run()
        self.writer.enabled = True
        self.writer.state.heartbeat = 0 if self.placement.slurm else None
        self.writer.write_state()
        await self.slots[0].executor.validate()
        await self.planner.load_manifest()
        names = [skill.name for skill in self.planner.skills]
        for name in self.writer.state.only or []:
            if name not in names:
                raise UserError(f"there is no skill '{name}'{format_suggestion(name, names)}")
        for request in retry_requests:
            self.planner.journal.append(request)
        activity = "Checking" if self.paths.dry_run else "Training"
        profile = f", with the profile '{self.paths.profile}'" if self.paths.profile else ""
        self.events.log(f"{activity} on {self.placement}{profile}")
        await retry_on_disk_full(self._apply_plan, self.events)
        await retry_on_disk_full(self._save_workspace_defaults, self.events)
        self.writer.state.accepted = True
        self.writer.write_state()

    def _save_workspace_defaults(self) -> None:
        if not self.paths.dry_run:
            last = LastQueue(manifest=self.paths.manifest.name, profile=self.paths.profile)
            last.write(self.paths.workspace.last_queue)
            QueueOwner(**dict(last)).write(self.paths.owner, durable=False)
        if gpu := self.slots[0].gpu:
            KnownGpu(uuid=gpu.uuid, name=gpu.name).write(self.paths.workspace.known_gpu)

    def _apply_plan(self) -> None:
        self.planner.workspace_watch.raise_if_moved()
        self.planner.save_plan()
        self.notifier.manifest_urls = self.planner.notify_urls
        error = self.planner.manifest_error
        if error and error != self.writer.state.manifest_error:
            self.events.log(f"The manifest is invalid, so the last valid one is used:\n{error}")
        self.writer.state.manifest_error = error
        self.writer.write_state()
        for name, file in self.planner.catalog.broken.items():
            self.events.log_once(f"tasks/{name} fails to import: {file.error}")
        events = self.events
        reconcile_queue(self.planner, events.log, events.log_once, events.report_problem)
        for state in self.planner.selected_states:
            self.evaluations.enqueue_skill(state)

    def _release_queue_if_finished(self) -> bool:
        """The journal lock ensures that a `queue retry` is seen here or starts its own run."""
        with self.planner.journal.locked():
            self.planner.update_states()
            if self.planner.select_next_skill():
                self.planner.invalidate()
                return False
            self._release_queue()
            return True

    def _release_queue(self) -> None:
        self.dispatcher.cancel_tasks()
        for slot in self.slots:
            slot.executor.close()
            slot.local_executor.close()
        self.evaluations.close()
        if self._queue_lock is not None:
            self.writer.enabled &= not self.planner.workspace_watch.moved
            self.writer.state.heartbeat = None
            self.writer.write_state()
            os.close(self._queue_lock)
            self._queue_lock = None

    def _report_outcome(self) -> ExitStatus:
        counts = Counter(state.state for state in self.planner.selected_states)
        evaluations = [state.read_evaluation() for state in self.planner.selected_states]
        weak_count = sum(each is not None and each.verdict == "weak" for each in evaluations)
        labels = {state: f"{count} {state}" for state, count in counts.items()}
        if weak_count and "done" in labels and not self.paths.dry_run:
            labels["done"] += f" ({weak_count} weak)"
        heading = "Stopped" if counts["pending"] else "Finished"
        summary = ", ".join(labels.values()) or "the manifest lists no skill"
        self.events.log(f"{heading}: {summary}", notify=self._ran_attempt)
        self.events.report_notifier_errors(FLUSH_TIMEOUT_SECONDS)
        if counts["pending"]:
            return ExitStatus.STOPPED
        return ExitStatus.FAILED if counts["failed"] or counts["blocked"] else ExitStatus.DONE
