"""The evidence about a failed job, and the individual clues that policies match."""

import re
import signal
from dataclasses import dataclass
from functools import cached_property
from signal import SIGHUP, SIGINT, SIGKILL, SIGTERM

from retry_policies.records import LogDigest, Observed, RaisedError

DEVICE_ASSERTION = re.compile(r"thread: \[[\d,]+\] Assertion .* failed")
NATIVE_CRASH = re.compile(
    r"Fatal Python error|Segmentation fault|Bus error|\(core dumped\)|terminate called"
    r"|double free or corruption|free\(\): invalid"
)
_PATHS_AND_FLAGS = re.compile(
    r"""(?<!\w)(['"])[~.]{0,2}/[^'"\n]*\1|(?<![\w/])(?:[~.]{0,2}/|--)[\w.][^\s'",)]*"""
)
_NON_FATAL = re.compile(r"\[(?:INFO|DEBUG|WARN)|(?:INFO|DEBUG|WARN)|\++ |.*?(?:Warning:|WARNING)")


@dataclass(frozen=True)
class Clue:
    """One exception or one log line."""

    text: str
    error: RaisedError | None = None

    @cached_property
    def words(self) -> str:
        """`text` without file paths and flag names, which may contain any keyword."""
        return _PATHS_AND_FLAGS.sub("", self.text)

    @property
    def is_non_fatal(self) -> bool:
        """Whether this is a warning, an informational line or an echoed shell command."""
        return self.error is None and bool(_NON_FATAL.match(self.text))

    def has_error_type(self, *type_names: str) -> bool:
        """Return whether this is an exception whose class name is in `type_names`."""
        return self.error is not None and self.error.type in type_names

    def has_frame(self, pattern: re.Pattern[str]) -> bool:
        """Return whether this is an exception with a traceback frame that matches `pattern`."""
        return self.error is not None and any(map(pattern.search, self.error.frames))


@dataclass(frozen=True)
class Finding:
    """A policy's match: a one-line summary and the log lines that support it."""

    summary: str
    lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    log: LogDigest
    observed: Observed

    @property
    def errors(self) -> tuple[RaisedError, ...]:
        """The worker's exception chain, or else the exceptions parsed from the log."""
        return self.observed.errors or self.log.errors

    @property
    def last_error(self) -> Clue | None:
        """The last exception of `errors`."""
        return Clue(str(self.errors[-1]), self.errors[-1]) if self.errors else None

    @property
    def signal(self) -> signal.Signals | None:
        """The terminating signal, from an exit code of -N or 128 + N."""
        code = self.observed.exit_code or 0
        number = -code if code < 0 else code - 128
        return signal.Signals(number) if number in set(signal.Signals) else None

    @property
    def is_supervised(self) -> bool:
        """Whether the queue monitored the job, as opposed to diagnosing only its log."""
        return self.observed.killed_for_memory is not None

    @property
    def is_interrupted_by_signal(self) -> bool:
        """Whether a supervised job was terminated by a signal that was not an OOM kill."""
        is_terminated = self.signal in (SIGKILL, SIGTERM, SIGINT, SIGHUP)
        return is_terminated and self.observed.killed_for_memory is False

    @property
    def is_completed(self) -> bool:
        """Whether an unsupervised run finished its last iteration and exited normally."""
        if self.observed.errors or self.is_supervised or not self.log.finished:
            return False
        code = self.observed.exit_code
        return code == 0 or (code is None and not self.log.errors)

    def find_lines(self, pattern: re.Pattern[str]) -> tuple[str, ...]:
        """Return the lines of the log digest that match `pattern`."""
        return tuple(filter(pattern.search, self.log.lines))
