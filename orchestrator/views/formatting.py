"""Formats numbers and untrusted text for display."""

import re
from itertools import pairwise
from statistics import fmean

_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ANSI_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_BARS = "▁▂▃▄▅▆▇█"


def sanitize_text(text: str) -> str:
    """Strip ANSI colors and escape other control characters, which a terminal would execute."""
    plain = re.sub(r"\r\n?", "\n", _ANSI_COLOR.sub("", text)).replace("\t", "    ")
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], plain)


def format_duration(seconds: float) -> str:
    """Return a duration such as `45s`, `12m`, `3h05m` or `2d04h`."""
    minutes = round(seconds / 60)
    hours = round(seconds / 3600)
    if seconds < 90:
        return f"{seconds:.0f}s"
    if minutes < 60:
        return f"{minutes}m"
    if hours < 48:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{hours // 24}d{hours % 24:02}h"


def format_gibibytes(byte_count: int) -> str:
    """Return a size such as `1.5 GiB`."""
    return f"{byte_count / 2**30:.1f} GiB"


def format_env_count(count: int | str, nan_safe: bool) -> str:
    """Return `count`, followed by `NaN-safe` if the NaN guards are enabled."""
    return f"{count}, NaN-safe" if nan_safe else str(count)


def format_sparkline(values: list[float], width: int) -> str:
    """Return at most `width` bars, each the mean of consecutive `values`."""
    bar_count = min(width, len(values))
    edges = [len(values) * i // bar_count for i in range(bar_count + 1)] if values else []
    means = [fmean(values[start:end]) for start, end in pairwise(edges)]
    minimum = min(means, default=0)
    span = max(means, default=0) - minimum or 1
    return "".join(_BARS[round((mean - minimum) / span * (len(_BARS) - 1))] for mean in means)
