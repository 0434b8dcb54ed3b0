"""Strip the escape sequences and line prefixes that terminals and launchers add."""

import re
from collections.abc import Iterator

MAX_LINE_LENGTH = 2000

_ESCAPES = re.compile(
    r"\x1b\[[0-?]{0,40}[ -/]?[@-~]|\x1b\][^\x07\x1b\n]{0,400}(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufeff\ufffd]+"
)
_TIME = r"(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
# Each prefix consumes at most one space: indentation distinguishes source lines from messages.
_PREFIXES = re.compile(
    rf"""(?:(?:
        {_TIME}:[A-Z]+:[\w.-]+(?:\[\d+\])?:              # torchrunx
      | \[{_TIME}\]:? | {_TIME}(?:\ [|-](?=\ )|:)?
      | [A-Z][a-z]{{2}}\ +\d+\ {_TIME}(?:\ \S+\ \S+:)?   # syslog, ts
      | \[\ *\d+\.\d+\]                                  # dmesg
      | \[(?:rank|default)\ ?\d+\]:? | [\w.-]{{1,64}}\[\d+\]:
      | \ {{0,3}}\d{{1,4}}:(?=\ |$)                      # srun --label
      | \(\w+\ pid=\d+[^)]{{0,40}}\)                     # Ray
      | [\w.-]{{1,64}}[-_]\d+\ +\|                       # docker compose
      | \ {{2,8}}\|(?=\ )                                # exception groups
    )\ ?){{1,4}}""",
    re.VERBOSE,
)


def clean_lines(text: str) -> Iterator[str]:
    """Yield the non-empty lines of `text`, stripped and shortened to `MAX_LINE_LENGTH`."""
    # A carriage return also ends a line, because an error often follows a progress bar.
    for line in _ESCAPES.sub("", text).replace("\r", "\n").split("\n"):
        if len(line) > MAX_LINE_LENGTH:
            line = f"{line[: MAX_LINE_LENGTH // 2]} ... {line[-MAX_LINE_LENGTH // 2 :]}"
        if prefix := _PREFIXES.match(line):
            line = line[prefix.end() :]
        if line := line.rstrip():
            yield line
