"""Rate-limited calls to the Slurm controller, which may be slow or down.

submitit reads job states from `sacct`, which many small clusters lack, so this uses `squeue`.
"""

import math
import subprocess
import threading
import time
from collections.abc import Mapping

POLL_SECONDS = 15
TIMEOUT_SECONDS = 30
_SQUEUE = ("squeue", "--me", "--all", "--states=all", "-h", "--format=%j %T")


class SlurmCommandError(Exception):
    """A Slurm command failed or timed out."""


def run_command(
    *command: str, env: Mapping[str, str] | None = None, timeout: float = TIMEOUT_SECONDS
) -> str:
    """Run `command` and return its standard output. This blocks for up to `timeout` seconds."""
    try:
        process = subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=timeout,
            start_new_session=True,  # Only the scheduler should receive Ctrl-C.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmCommandError(str(error)) from None
    if process.returncode:
        message = " ".join(process.stderr.split())
        raise SlurmCommandError(message or f"{command[0]} exited with status {process.returncode}")
    return process.stdout


class BackgroundCommand(threading.Thread):
    """Runs a command in a thread, and then sets either `output` or `error`."""

    def __init__(self, *command: str) -> None:
        super().__init__()
        self.command = command
        self.output: str | None = None
        self.error: str | None = None
        self.start_time = time.monotonic()
        self.end_time = math.inf
        self.start()

    @property
    def expired(self) -> bool:
        """The command ended at least POLL_SECONDS ago, so it may be repeated."""
        return time.monotonic() - self.end_time >= POLL_SECONDS

    def run(self) -> None:
        try:
            self.output = run_command(*self.command)
        except SlurmCommandError as error:
            self.error = str(error)
        self.end_time = time.monotonic()


class JobStateCache:
    """The states of all of this user's jobs, from one `squeue` call."""

    def __init__(self) -> None:
        self.blocking = True
        """If False, `get_state` uses the previous result while `squeue` runs."""
        self.submit_times: dict[str, float] = {}
        """By job name. A query that started before this time may not list the job."""
        self._query: BackgroundCommand | None = None
        self._states: dict[str, str] | None = None
        self._states_time = -math.inf

    def get_state(self, name: str) -> str:
        """Return Slurm's job state, NOT_FOUND if it lists no such job, or UNKNOWN on an error."""
        if self._query is None or (self._query.expired and self._is_parsed(self._query)):
            self._query = BackgroundCommand(*_SQUEUE)
        if self.blocking:
            self._query.join()
        if not self._query.is_alive() and not self._is_parsed(self._query):
            self._parse_output(self._query)
        if self._states is None:
            return "UNKNOWN"
        is_newer = self.submit_times.get(name, -math.inf) > self._states_time
        return self._states.get(name, "PENDING" if is_newer else "NOT_FOUND")

    def _is_parsed(self, query: BackgroundCommand) -> bool:
        return query.start_time == self._states_time

    def _parse_output(self, query: BackgroundCommand) -> None:
        self._states_time = query.start_time
        self._states = None
        if query.output is not None:
            self._states = dict(row.rpartition(" ")[::2] for row in query.output.splitlines())


job_states = JobStateCache()
