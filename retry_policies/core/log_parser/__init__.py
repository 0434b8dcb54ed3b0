"""Parse a training log of any size into a digest of its end."""

from pathlib import Path

from retry_policies.core.log_parser.digest import build_digest
from retry_policies.core.log_parser.excerpt import read_excerpt
from retry_policies.core.log_parser.lines import clean_lines
from retry_policies.records import LogDigest


def read_log(path: Path | str) -> LogDigest:
    """Read the log in one pass with bounded memory. Raise OSError if it cannot be read."""
    with Path(path).open("rb") as stream:
        return build_digest(clean_lines(read_excerpt(stream).decode("utf-8", errors="replace")))
