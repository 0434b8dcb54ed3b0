"""A simulator buffer (`nconmax` or `njmax`) overflowed and caused a fatal error."""

import math
import re
from dataclasses import replace
from itertools import takewhile

from retry_policies import nan
from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.core.limits import recurrences
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume with --env.sim.nconmax or --env.sim.njmax set 25 % above the largest size that the "
    "log requests. Larger buffers use more memory."
)
MAX_ENLARGEMENTS = 4
_HEADROOM = 1.25
_GROWTH_FACTOR = 1.5
_FALLBACK_SIZES = {"nconmax": 128, "njmax": 512}

# Height-field and sensor overflows are excluded: they do not depend on either buffer.
_OVERFLOW = re.compile(
    r"overflow.{0,60}?\b(nconmax|naconmax|naccdmax|nccdmax|njmax_nnz|njmax)\b"
    r"(?: (?:to|must be >=) (\d{1,9}))?"
)


def recognise(clue: Clue, evidence: Evidence) -> Finding | None:
    """Match an overflow exception, or a NaN or illegal access after overflow warnings."""
    if clue.error and _OVERFLOW.search(clue.words):
        return _make_finding((clue.text,))
    is_possible_effect = (
        clue.has_error_type("TrainingDiverged", "GuardsSaturated")
        or "illegal memory access" in clue.words
        or nan.recognise(clue, evidence)
    )
    warnings = _find_warnings(evidence) if is_possible_effect else ()
    return _make_finding(warnings, clue.text) if warnings else None


def suspect(evidence: Evidence) -> Finding | None:
    """Match a divergence after overflow warnings."""
    warnings = _find_warnings(evidence)
    divergence = nan.suspect(evidence) if warnings else None
    return _make_finding(warnings, divergence.lines[-1]) if divergence else None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Enlarge the overflowed buffers, up to `MAX_ENLARGEMENTS` times."""
    remedies = history.last.remedies
    earlier_failures = recurrences(history)
    if len(earlier_failures) >= MAX_ENLARGEMENTS:
        reason = f"Gave up after {len(earlier_failures)} buffer enlargements: {diagnosis.summary}"
        return Decision("give_up", reason, remedies)

    texts = (*map(str, evidence.errors), *evidence.log.lines)
    sizes = {"nconmax": remedies.nconmax, "njmax": remedies.njmax}
    changes = []
    required_sizes = _parse_required_sizes(texts, remedies.num_envs) or dict.fromkeys(sizes, 0)
    for name, required in required_sizes.items():
        current = max(sizes[name] or 0, getattr(evidence.observed, name) or 0)
        size = math.ceil(max(required * _HEADROOM, current * _GROWTH_FACTOR))
        sizes[name] = size or _FALLBACK_SIZES[name]
        changes.append(f"{name} {sizes[name]}")
    remedies = replace(remedies, nconmax=sizes["nconmax"], njmax=sizes["njmax"])

    # A diverging simulation overflows a buffer of any size.
    if earlier_failures and evidence.observed.phase == "train" and not remedies.nan_safe:
        remedies = replace(remedies, nan_safe=True)
        changes.append("the NaN-safe patch")
    return Decision("retry", f"Resuming with {' and '.join(changes)}", remedies)


def _find_warnings(evidence: Evidence) -> tuple[str, ...]:
    """Return the overflow warnings before the first non-finite loss; later ones are effects."""
    lines = takewhile(lambda line: line not in evidence.log.diverged, evidence.log.lines)
    return tuple(filter(_OVERFLOW.search, lines))


def _parse_required_sizes(texts: tuple[str, ...], num_envs: int) -> dict[str, int]:
    """Return the maximum required size per env of each buffer; 0 if no message gives one."""
    sizes: dict[str, int] = {}
    for match in filter(None, map(_OVERFLOW.search, texts)):
        size = int(match[2] or 0)
        if match[1].startswith("na"):
            size = math.ceil(size / num_envs)
        name = "njmax" if match[1].startswith("nj") else "nconmax"
        sizes[name] = max(sizes.get(name, 0), 0 if match[1] == "njmax_nnz" else size)
    return sizes


def _make_finding(messages: tuple[str, ...], *error_lines: str) -> Finding:
    largest = max(messages, key=lambda text: max([0, *_parse_required_sizes((text,), 1).values()]))
    names = " and ".join(_parse_required_sizes(messages, 1))
    return Finding(f"Simulator buffer overflow in {names}", (largest, *error_lines))
