"""Starts a scheduler, in this process or in the background."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from orchestrator.cli.run_options import RunOptions, parse_until
from orchestrator.errors import ExitStatus
from orchestrator.scheduler.scheduler import Scheduler
from orchestrator.scheduler.shutdown import ShutdownError, ShutdownSignal
from orchestrator.scheduler.workspace_watch import WorkspaceMovedError
from orchestrator.state.events import RetryRequested
from orchestrator.state.workspace import SchedulerState
from orchestrator.views.formatting import sanitize_text
from orchestrator.views.run_display import RunDisplay
from orchestrator.views.status_reader import StatusReader

QUEUE_COMMAND = (sys.executable, "-P", "-m", "orchestrator")


def run_scheduler(
    options: RunOptions, requests: Sequence[RetryRequested] = (), dry_run: bool = False
) -> tuple[ExitStatus, Scheduler]:
    """Run a scheduler in this process. Return its exit status and the finished scheduler."""
    until = None if options.until is None else parse_until(options.until, datetime.now())
    shutdown = ShutdownSignal(until.timestamp() if until else None)
    while True:
        try:
            return _run_in_workspace(options, shutdown, requests, dry_run)
        except WorkspaceMovedError as error:
            if dry_run or not error.new_root:
                raise
            # The jobs have followed the directory, and the next scheduler adopts them.
            options = replace(options, manifest=error.new_root / options.manifest.name)
            requests = ()


def _run_in_workspace(
    options: RunOptions, shutdown: ShutdownSignal, requests: Sequence[RetryRequested], dry_run: bool
) -> tuple[ExitStatus, Scheduler]:
    paths, placement = options.resolve_queue()
    paths = replace(paths, dry_run=dry_run)
    shutdown.install_handlers()
    display = RunDisplay(StatusReader(paths, placement.device))
    scheduler = Scheduler(paths, placement, options.only, display, shutdown)
    status = None
    try:
        status = asyncio.run(scheduler.run(requests))
    except ShutdownError:
        display.log("Stopped before anything was started")
    except WorkspaceMovedError as error:
        display.log(str(error))
        raise
    finally:
        display.close(summary=status is not None and not dry_run)
    return ExitStatus.STOPPED if status is None else status, scheduler


def detach_scheduler(options: RunOptions) -> int:
    """Start a background scheduler, and wait until it has validated the manifest or exited."""
    paths, _ = options.resolve_queue()
    command = [*QUEUE_COMMAND, "run", *options.to_arguments()]
    paths.state.mkdir(parents=True, exist_ok=True)
    with paths.detached_log.open("ab") as log:
        offset = log.tell()
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    while child.poll() is None:
        state = SchedulerState.read(paths.scheduler)
        if state and state.pid == child.pid and state.accepted:
            print(sanitize_text(f"Running in the background; its log is {paths.detached_log}"))
            print("Follow it with `queue status --watch`, and end it with `queue stop`.")
            return ExitStatus.DONE
        time.sleep(0.05)
    output = sanitize_text(paths.detached_log.read_bytes()[offset:].decode(errors="replace"))
    print(output, end="", file=sys.stderr if child.returncode else sys.stdout)
    return child.returncode
