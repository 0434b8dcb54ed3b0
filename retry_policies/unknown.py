"""A failure that matches no other class."""

import re

from retry_policies.core.evidence import DEVICE_ASSERTION, NATIVE_CRASH, Clue, Evidence, Finding
from retry_policies.core.limits import recurrences
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume once from the last checkpoint. If it fails the same way, start from the evidence; "
    "PYTHONFAULTHANDLER=1 shows where a silent crash happens."
)
NO_FAILURE = Diagnosis("unknown", "No failure was found", (), "No failure was found in this log.")

_CANCELLED = re.compile(r"CANCELLED AT|^Terminated$")
_BAD_KERNEL_CACHE = re.compile(r"Failed to load (?:CPU|CUDA) module")


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match a GPU assertion, so that the CUDA errors after it are not classified as `gpu_fault`."""
    if DEVICE_ASSERTION.search(clue.text):
        return f"A GPU assertion failed: {clue.text.partition('Assertion ')[2]}"
    return None


def describe_failure(evidence: Evidence) -> Finding | None:
    """Summarize an unclassified failure. Return None if the job did not fail."""
    if evidence.is_completed:
        return None
    if error := evidence.last_error:
        if _BAD_KERNEL_CACHE.search(error.text):
            return Finding("A Warp kernel failed to load; try clearing its cache", (error.text,))
        return Finding(error.text, (error.text,))
    if lines := evidence.find_lines(NATIVE_CRASH) or evidence.find_lines(_CANCELLED):
        return Finding(lines[0], lines)
    last_lines = evidence.log.lines[-3:]
    if evidence.signal:
        return Finding(f"Ended by {evidence.signal.name} without a message", last_lines)
    if evidence.observed.exit_code is None:
        return Finding("The log shows no failure: the job is running or was killed", last_lines)
    if evidence.observed.exit_code or evidence.is_supervised:
        return Finding(f"Exited with status {evidence.observed.exit_code}", last_lines)
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Resume once, and give up if the failure recurs."""
    remedies = history.last.remedies
    if any(attempt.spent for attempt in recurrences(history)):
        return Decision("give_up", "Gave up, since it failed again after a resume", remedies)
    return Decision("retry", "Resuming once from the last checkpoint", remedies)
