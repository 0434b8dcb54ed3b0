"""Manifest validation errors, which are collected and reported together."""

from bisect import bisect
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import UserError

MAX_REPORTED_ERRORS = 100
_CANDIDATE_WINDOW = 60


class Location(NamedTuple):
    file: Path
    line: int


class LocatedError(NamedTuple):
    location: Location
    message: str
    raw_value: str = ""
    choices: Collection[str] = ()
    """Valid alternatives to `raw_value`, from which a suggestion is selected."""

    def __str__(self) -> str:
        suggestion = format_suggestion(self.raw_value, self.choices)
        return f"{self.location.file}:{self.location.line}: {self.message}{suggestion}"


class ManifestError(UserError):
    def __init__(self, errors: Collection[LocatedError]) -> None:
        # An error in `defaults` or in an anchor occurs once for each skill that inherits it.
        unique = {(error.location, error.message): error for error in errors}
        lines = [str(unique[key]) for key in sorted(unique)[:MAX_REPORTED_ERRORS]]
        if len(unique) > MAX_REPORTED_ERRORS:
            lines.append(f"and {len(unique) - MAX_REPORTED_ERRORS} more errors")
        self.errors = list(errors)
        super().__init__("\n".join(lines))


def format_suggestion(raw_value: str, choices: Collection[str]) -> str:
    """Return a message suffix with the closest choice, or with all choices if there are few."""
    if match := find_closest_match(raw_value, choices):
        return f"; did you mean '{match}'?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 8 else ""


def find_closest_match(raw_value: str, choices: Collection[str], cutoff: float = 0.5) -> str | None:
    """Return the choice most similar to `raw_value`, ignoring case, if it reaches `cutoff`."""
    casefolded = {choice.casefold(): choice for choice in choices}
    query = raw_value[:200].casefold()
    matches = get_close_matches(query, _select_candidates(query, casefolded), n=1, cutoff=cutoff)
    return casefolded[matches[0]] if matches else None


def _select_candidates(query: str, names: Collection[str]) -> Collection[str]:
    """Keep the names nearest to `query` by prefix or suffix: difflib is slow on thousands."""
    if len(names) <= 4 * _CANDIDATE_WINDOW:
        return names
    candidates: set[str] = set()
    for direction in (1, -1):
        ordered = sorted(name[::direction] for name in names)
        index = bisect(ordered, query[::direction])
        window = ordered[max(0, index - _CANDIDATE_WINDOW) : index + _CANDIDATE_WINDOW]
        candidates.update(name[::direction] for name in window)
    return candidates
