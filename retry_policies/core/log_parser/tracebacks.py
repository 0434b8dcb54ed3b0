"""Parse each Python traceback in a log into one record."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from retry_policies.records import RaisedError

MAX_MESSAGE_LENGTH = 4000

_HEADER = re.compile(r"Traceback \(most recent call last\)")
_FRAME = re.compile(r'\s*File "(.+)", line (\d+)(?:,? in (.+))?')
_BOXED_FRAME = re.compile(r"│ (\S+\.py):(\d+) in (\S+)")
_EXCEPTION_LINE = re.compile(r"((?:[\w<>]+\.)*)(_?[A-Z]\w*|(?<=\.)\w+)(?::\s*(.*))?$")
_EXCEPTION_NAME = re.compile(r"\w(?:Error|Exception|Interrupt)$")
_WORKER_MODULE = "orchestrator.worker.errors."
_LOG_LEVELS = frozenset({"INFO", "DEBUG", "WARN", "WARNING", "ERROR", "Warning", "NVRM", "Killed"})
_DIGITS = re.compile(r"\d")


def parse_tracebacks(lines: Iterable[str]) -> Iterator[str | RaisedError]:
    """Yield the exceptions and the other lines in order. Source lines of frames are dropped."""
    frames: list[str] | None = None
    error: RaisedError | None = None
    prefix = ""
    for line in lines:
        # Text before the traceback header is indentation or an unknown launcher's prefix.
        if prefix and _DIGITS.sub("0", line[: len(prefix)]) == prefix:
            line = line[len(prefix) :]
        header = _HEADER.search(line)
        if error is not None:
            if not header and _is_message_continuation(error, line):
                message = f"{error.message}\n{line.strip()}"
                error = replace(error, message=message[:MAX_MESSAGE_LENGTH])
                continue
            yield error
            error = None
        if header:
            frames = []
            prefix = _DIGITS.sub("0", line[: header.start()]) or prefix
        elif frame := _FRAME.match(line) or _BOXED_FRAME.match(line):
            frames = frames or []
            frames.append(f"{frame[1]}:{frame[2]} in {frame[3] or '<module>'}")
        elif error := _parse_exception_line(line, frames):
            frames = None
        elif frames is None or line[0] not in " \t│╰" or "Learning iteration" in line:
            yield line
            if "Learning iteration" in line:
                frames = None
    if error is not None:
        yield error


def _parse_exception_line(line: str, frames: list[str] | None) -> RaisedError | None:
    match = _EXCEPTION_LINE.match(line)
    if not match or match[2] in _LOG_LEVELS:
        return None
    module, name, message = match.groups("")
    if frames or _EXCEPTION_NAME.search(name) or module == _WORKER_MODULE:
        return RaisedError(name, message, tuple(frames or ()), module.rstrip("."))
    return None


def _is_message_continuation(error: RaisedError, line: str) -> bool:
    if "Learning iteration" in line or _FRAME.match(line):
        return False
    return line[0] in " \t" or error.message.endswith(":")
