"""The output of `queue run`: a live dashboard on a terminal, and log lines otherwise."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from orchestrator.errors import UserError
from orchestrator.state.atomic_io import DISK_FULL_ERRNOS
from orchestrator.views.formatting import format_duration, sanitize_text
from orchestrator.views.status_reader import StatusReader

if TYPE_CHECKING:  # Rich is imported on first use, which a detached scheduler delays until exit.
    from rich.live import Live

REDRAW_INTERVAL_SECONDS = 2
PROGRESS_LOG_INTERVAL_SECONDS = 300


class RunDisplay:
    """Writes a run's output to stdout, and discards it once stdout is closed."""

    def __init__(self, reader: StatusReader) -> None:
        self.reader = reader
        self.live: Live | None = None
        self.interactive = sys.stdout.isatty() and not reader.paths.dry_run
        delay = 0 if self.interactive else PROGRESS_LOG_INTERVAL_SECONDS
        self.next_update_time = time.monotonic() + delay

    def log(self, line: str) -> None:
        """Print `line` with a timestamp, above the dashboard if one is shown."""
        message = f"{time.strftime('%H:%M:%S')} {sanitize_text(line)}"
        with self._suppress_output_errors():
            if self.live:
                self.live.console.print(message, markup=False, highlight=False, emoji=False)
                self.next_update_time = 0
            else:
                print(message, flush=True)

    def tick(self) -> None:
        """Redraw the dashboard or log the progress, if the update interval has elapsed."""
        if time.monotonic() < self.next_update_time or self.reader.paths.dry_run:
            return
        update = self._redraw_dashboard if self.interactive else self._log_progress
        with self._suppress_output_errors():
            update()
        interval = REDRAW_INTERVAL_SECONDS if self.interactive else PROGRESS_LOG_INTERVAL_SECONDS
        self.next_update_time = time.monotonic() + interval

    def close(self, summary: bool) -> None:
        """Remove the live dashboard. If `summary` is true, print the final one."""
        with self._suppress_output_errors():
            if self.live:
                self.live.stop()
            if summary:
                from rich.console import Console

                from orchestrator.views.dashboard import WIDE_LAYOUT_WIDTH, render_dashboard

                console = Console(width=None if self.interactive else WIDE_LAYOUT_WIDTH)
                console.print()
                console.print(render_dashboard(self.reader.read(), console))

    def _redraw_dashboard(self) -> None:
        from rich.live import Live

        from orchestrator.views.dashboard import render_dashboard

        if not self.live:
            self.live = Live(
                auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self.live.start()
        console = self.live.console
        dashboard = render_dashboard(self.reader.read(), console, console.height - 2)
        self.live.update(dashboard, refresh=True)

    def _log_progress(self) -> None:
        for skill in self.reader.read().skills:
            if skill.state == "running" and skill.seconds_left:
                reward = f", reward {skill.reward_trend[-1]:.3g}" if skill.reward_trend else ""
                progress = f"iteration {skill.iteration} of {skill.iterations}{reward}"
                self.log(f"{skill.name}: {progress}, {format_duration(skill.seconds_left)} left")

    @contextmanager
    def _suppress_output_errors(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            pass  # The scheduler reads the same files and reports the error.
        except (OSError, SystemExit) as error:  # Rich raises SystemExit on a broken pipe.
            if getattr(error, "errno", None) not in DISK_FULL_ERRNOS:  # A full disk is temporary.
                self.live = None
                self.interactive = False
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
