"""Reads the end of a failed attempt's log, with secrets redacted."""

import os
from collections.abc import Callable
from pathlib import Path

from orchestrator.views.formatting import sanitize_text

READ_BYTES = 64 * 1024
MAX_LINES = 40
MAX_LINE_LENGTH = 400
MAX_CHARACTERS = 4000

Redact = Callable[[str], str]


def read_log_tail(log: Path, redact: Redact) -> str:
    """Return the last lines of `log`, or an empty string if it is unreadable."""
    try:
        with log.open("rb") as file:
            offset = file.seek(max(0, file.seek(0, os.SEEK_END) - READ_BYTES))
            text = file.read(READ_BYTES).decode(errors="replace")
    except OSError:
        return ""
    # Redact before truncating, because a truncated secret no longer matches.
    lines = redact(sanitize_text(redact(text))).rstrip().split("\n")
    if offset:
        lines[0] = "…" + (lines[0][-MAX_LINE_LENGTH // 2 :] if len(lines) == 1 else "")
    lines = [_truncate_line(line) for line in lines[-MAX_LINES:]]
    while sum(map(len, lines)) > MAX_CHARACTERS:
        del lines[0]
    return "\n".join(lines)


def _truncate_line(line: str) -> str:
    half = MAX_LINE_LENGTH // 2
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[:half]} … {line[-half:]}"
