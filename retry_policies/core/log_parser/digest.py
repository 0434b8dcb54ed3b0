"""Reduce log lines to the messages and exceptions after the last healthy iteration."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from retry_policies.core.log_parser.tracebacks import parse_tracebacks
from retry_policies.records import LogDigest, RaisedError

_ITERATION = re.compile(r"Learning iteration (\d{1,12})/(\d{1,12})")
_METRIC = re.compile(r"[\w/ .-]{1,100}: +(?:-?(?:nan|inf)|[-\d][\d.:e+-]*s?)$|[#=-]{20,}$")
# Task metrics can be NaN in a healthy run, so only the algorithm's statistics are matched.
_DIVERGED = re.compile(
    r"(?:Mean [\w ]{0,40}(?:loss|reward|std)|(?:Value function|Surrogate) loss): +-?(?:nan|inf)$"
)
_REPORT_SEPARATOR = "-" * 20
_RUN_START = re.compile(r"\[INFO\] Training with:(?!.*rank=[1-9])")
_STARTUP_PROGRESS = re.compile(r"\[INFO\]|Module \S+ \w+ load on device|Warp \S+ initialized")
_NON_FATAL_TRACEBACK = re.compile(
    r"Exception ignored|Exception in thread|--- Logging error|\[WARN(?:ING)?\].*:$"
)
_CHAINED = re.compile(r"During handling of the above|The above exception was")
_PYTHON_WARNING = re.compile(r":\d+: \w*Warning: ")
_GPU_MEMORY = re.compile(r'"cuda:\d+" *: ".{1,80}" \((\d{1,4}) GiB')


@dataclass
class _Tail:
    """The output since the last healthy iteration. See `LogDigest` for the fields."""

    before: list[str] = field(default_factory=list)
    errors: list[RaisedError] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    diverged: list[str] = field(default_factory=list)

    def add_line(self, line: str) -> None:
        (self.after if self.errors else self.before).append(line)

    def mark_errors_non_fatal(self) -> None:
        self.before += [*map(_get_first_line, self.errors), *self.after]
        self.errors = []
        self.after = []


@dataclass
class _RunParser:
    tail: _Tail = field(default_factory=_Tail)
    previous_tail: _Tail | None = None
    """Restored if the current iteration reports a non-finite statistic."""
    iteration: int | None = None
    gpu_bytes: int | None = None
    finished: bool = False
    shows_start: bool = False
    is_in_report: bool = False
    has_complete_report: bool = False

    def parse_line(self, line: str) -> None:
        if iteration := _ITERATION.search(line):
            self.is_in_report = True
            self.iteration = int(iteration[1])
            self.finished = self.iteration + 1 >= int(iteration[2])
            self.tail.mark_errors_non_fatal()
            self.previous_tail = self.tail
            self.tail = _Tail()
        elif diverged := _DIVERGED.search(line):
            self.tail = self.previous_tail or self.tail
            self.previous_tail = None
            self.tail.diverged.append(diverged[0])
            self.tail.add_line(diverged[0])
        elif self.is_in_report and line.startswith(_REPORT_SEPARATOR):
            self.is_in_report = False
            self.has_complete_report = True
        elif not _METRIC.match(line):
            if _STARTUP_PROGRESS.match(line):
                self.shows_start |= self.iteration is None
                self.tail.mark_errors_non_fatal()
            if gpu_memory := _GPU_MEMORY.search(line):
                self.gpu_bytes = int(gpu_memory[1]) * 2**30
            self.tail.add_line(line)


def build_digest(lines: Iterable[str]) -> LogDigest:
    """Build the digest of the last run in `lines`, which may contain several runs."""
    run = _RunParser()
    previous_item: str | RaisedError = ""
    is_next_error_fatal = True
    was_last_error_fatal = True
    for item in parse_tracebacks(lines):
        if isinstance(item, RaisedError):
            if is_next_error_fatal:
                run.tail.errors.append(item)
            else:
                run.tail.add_line(_get_first_line(item))
            was_last_error_fatal = is_next_error_fatal
            is_next_error_fatal = True
        elif _CHAINED.match(item):
            is_next_error_fatal = was_last_error_fatal
        elif not (item[0] == " " and _PYTHON_WARNING.search(str(previous_item))):
            line = item.strip()
            if _RUN_START.match(line) and (run.iteration is not None or run.tail.errors):
                run = _RunParser()
                was_last_error_fatal = True
            is_next_error_fatal = not _NON_FATAL_TRACEBACK.match(line)
            run.parse_line(line)
        previous_item = item
    return LogDigest(
        errors=tuple(dict.fromkeys(run.tail.errors)),
        before=tuple(dict.fromkeys(run.tail.before)),
        after=tuple(dict.fromkeys(run.tail.after)),
        diverged=tuple(dict.fromkeys(run.tail.diverged)),
        iteration=run.iteration,
        finished=run.finished,
        cut_short=run.is_in_report and run.has_complete_report and run.tail == _Tail(),
        shows_start=run.shows_start,
        gpu_bytes=run.gpu_bytes,
    )


def _get_first_line(error: RaisedError) -> str:
    return str(error).partition("\n")[0]
