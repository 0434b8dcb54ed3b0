"""NaN or Inf in the physics, the observations, the rewards, the loss or the policy."""

import re
from dataclasses import replace

from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.core.limits import recurrences
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume from a checkpoint whose weights are all finite, with another seed and a termination "
    "for NaN states (nan_safe: true in the queue). If it recurs, use an earlier checkpoint and a "
    "lower learning rate. --enable-nan-guard True saves the preceding simulation states."
)
LEARNING_RATE_FACTOR = 0.5
ROLLBACK_FRACTION = 0.05

# rsl_rl's check reports "NaN" and, from 5.5, also "Inf" or "NaN and Inf".
_NON_FINITE = re.compile(
    r"(?<![\w'\"-])(?:nans?(?! guard| policy| dump)|non-?finite|not finite|must be finite"
    r"|(?:contains?|is|became|found|float) inf(?:s|inity)?|infs? (?:values?|detected|in))"
    r"(?![\w'\"-])",
    re.I,
)
_INVALID_DISTRIBUTION = re.compile(
    r"normal expects (?:all elements of )?std|probability tensor contains"
    r"|Expected parameter (?:loc|scale)\b.*to satisfy the constraint"
)
_WARNING = re.compile(
    r"NaN/Inf (?:in|detected|found)|Detected NaN|Nan, Inf or huge value|\bNaNs? (?:detected|found)"
)
_OBSERVATION_NAME = re.compile(r"observation(?: group)? '([^']+)'")
# After a NaN warning, these errors are consequences instead of root causes.
_CONSEQUENCE = re.compile(r"illegal memory access|index out of bounds|LinAlgError")
_SAMPLING_FRAME = re.compile(r"distributions/normal\.py:\d+ in r?sample")
_UNRELATED = (
    *("AttributeError", "FileNotFoundError", "ImportError", "KeyError"),
    *("ModuleNotFoundError", "NameError", "SyntaxError", "TypeError"),
)


def recognise(clue: Clue, evidence: Evidence) -> Finding | None:
    """Match an error about non-finite values, or one that follows from a NaN warning."""
    is_sampling_error = "device-side assert" in clue.words and clue.has_frame(_SAMPLING_FRAME)
    if _INVALID_DISTRIBUTION.search(clue.words) or is_sampling_error:
        return Finding("The policy's output became NaN", (*evidence.log.diverged, clue.text))
    if clue.error and not clue.has_error_type(*_UNRELATED) and _NON_FINITE.search(clue.words):
        return Finding(_summarize_source(clue.text), (clue.text,))
    return _explain_by_warnings(clue, evidence) if _CONSEQUENCE.search(clue.words) else None


def suspect(evidence: Evidence) -> Finding | None:
    """Match a non-finite loss, or a NaN warning before an unclassified exception."""
    if evidence.log.diverged:
        return Finding(_summarize_source(evidence.log.diverged[0]), evidence.log.diverged)
    error = evidence.last_error
    if evidence.is_completed or not error or error.has_error_type(*_UNRELATED, "KeyboardInterrupt"):
        return None
    return _explain_by_warnings(error, evidence)


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Escalate: apply the NaN-safe patch, then roll back, then give up."""
    last = history.last
    reseeded = replace(last.remedies, nan_safe=True, seed_offset=last.remedies.seed_offset + 1)
    if not last.remedies.nan_safe:
        return Decision("retry", "Resuming with the NaN-safe patch and a new seed", reseeded)

    earlier_failures = recurrences(history)
    if any(attempt.remedies.nan_safe for attempt in earlier_failures):
        reason = f"Gave up after the NaN-safe patch and a rollback: {diagnosis.summary}"
        return Decision("give_up", reason, last.remedies)

    max_iteration = last.end_iteration - max(1, round(ROLLBACK_FRACTION * history.iterations))
    if earlier_failures:
        # The checkpoint that this attempt resumed from may already have been diverging.
        max_iteration = min(max_iteration, last.start_iteration - 1)
    max_iteration = max(0, max_iteration)
    scale = last.remedies.learning_rate_scale * LEARNING_RATE_FACTOR
    target = f"iteration {max_iteration} or earlier" if max_iteration else "the start"
    reason = f"Rolling back to {target}, with {scale:.0%} of the learning rate and a new seed"
    remedies = replace(reseeded, learning_rate_scale=scale)
    return Decision("retry", reason, remedies, resume_at_most=max_iteration)


def _explain_by_warnings(clue: Clue, evidence: Evidence) -> Finding | None:
    warnings = (*filter(_WARNING.search, evidence.log.before), *evidence.log.diverged)
    return Finding(_summarize_source(warnings[0]), (*warnings[:3], clue.text)) if warnings else None


def _summarize_source(text: str) -> str:
    if name := _OBSERVATION_NAME.search(text) or re.search(r"NaN/Inf in '([^']+)'", text):
        return f"NaN or Inf in the observation '{name[1]}'"
    if name := re.search(r"The (rewards|dones) returned", text):
        return f"NaN or Inf in the {name[1]}"
    return f"Training diverged: {text}"
