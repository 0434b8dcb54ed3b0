"""Parsers for numbers, booleans, durations and sizes."""

import re
from contextlib import suppress
from decimal import Decimal

_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_NUMBER = re.compile(rf"([-+]?{_DECIMAL}) ?([kKM]?)")  # `m` is ambiguous: milli or million.
_MULTIPLIERS = {"": 1, "k": 1000, "K": 1000, "M": 1_000_000}
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(?:[, \u00a0\u202f]\d{3})+")
_QUANTITY = re.compile(rf"({_DECIMAL})\s*([a-z]*)\s*")
_UNIT_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_UNIT_BYTES = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in [("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000)]
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_LENGTH = 64


def parse_number(value: object) -> float:
    """Parse `2.5`, `1e-3`, `25k`, `1.5M` or `25_000`. An integral value is returned as an int."""
    text = str(value).strip().replace("_", "").replace("\N{MINUS SIGN}", "-")
    if len(text) <= _MAX_LENGTH and (match := _NUMBER.fullmatch(text)):
        amount = Decimal(match[1]) * _MULTIPLIERS[match[2]]  # As floats, 1.1 * 1000 != 1100.
        if abs(amount) < 1e300:
            return int(amount) if amount == int(amount) else float(amount)
    raise ValueError(f"expected a number such as 0.5, 1e-3 or 25k, not {format_value(value)}")


def parse_integer(value: object) -> int:
    """Parse an integer, which may have thousands separators: `25,000`."""
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(f"'{text}' is ambiguous; write an integer without the dot")
    with suppress(ValueError):
        amount = parse_number(re.sub(r"\D", "", text) if _GROUPED_DIGITS.fullmatch(text) else text)
        if isinstance(amount, int):
            return amount
    raise ValueError(f"expected an integer such as 4096 or 25k, not {format_value(value)}")


def parse_boolean(value: object) -> bool:
    """Parse `true`, `yes`, `on`, `false`, `no` or `off`, ignoring case."""
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise ValueError(f"expected true or false, not {format_value(value)}") from None


def parse_duration(value: object) -> float:
    """Parse `90s`, `10m`, `1h30m` or `2 hours` into seconds, which is also the default unit."""
    parts = _parse_quantities(value)
    units = [unit for _, unit in parts]
    if not parts or not _UNIT_SECONDS.keys() >= set(units) or ("" in units and len(units) > 1):
        raise ValueError(
            f"expected a duration such as 90s, 10m or 1h30m, not {format_value(value)}"
        )
    return sum(amount * _UNIT_SECONDS[unit] for amount, unit in parts)


def parse_size(value: object) -> int:
    """Parse `8GiB`, `8G` (the same) or `500 MB` into bytes, which is also the default unit."""
    match _parse_quantities(value):
        case [(amount, unit)] if unit in _UNIT_BYTES or (not unit and amount >= 2**20):
            return round(amount * _UNIT_BYTES.get(unit, 1))
    raise ValueError(f"expected a size with its unit, such as 8GiB, not {format_value(value)}")


def _parse_quantities(value: object) -> list[tuple[float, str]]:
    text = str(value).strip().lower()
    if len(text) > _MAX_LENGTH or _QUANTITY.sub("", text):
        return []
    parts = [(float(amount), unit) for amount, unit in _QUANTITY.findall(text)]
    return parts if all(amount < 1e18 for amount, _ in parts) else []


def format_value(value: object) -> str:
    """Format `value` for an error message. Collections may hold secrets and are not printed."""
    if value is None:
        return "an empty value"
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return repr(str(value)[:_MAX_LENGTH])
