"""The job made no progress within its stall timeout."""

import re

from retry_policies.core.evidence import Evidence, Finding
from retry_policies.core.limits import recurrences
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume from the last checkpoint. The stack traces at the end of the log show where the job "
    "was blocked. If it was only slow, raise stall_timeout."
)
MAX_RESUMES = 2

_FAULTHANDLER_TIMEOUT = re.compile(r"^Timeout \(\d+:\d\d:\d\d[.\d]*\)!")


def suspect(evidence: Evidence) -> Finding | None:
    """Match a stall that the queue or Python's faulthandler detected."""
    if evidence.observed.stalled:
        return Finding("Made no progress within the stall timeout")
    if not evidence.errors and (lines := evidence.find_lines(_FAULTHANDLER_TIMEOUT)):
        return Finding("Made no progress until the faulthandler timeout", lines)
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Resume from the last checkpoint, up to `MAX_RESUMES` times."""
    remedies = history.last.remedies
    if len(recurrences(history)) >= MAX_RESUMES:
        reason = f"Gave up after {MAX_RESUMES + 1} hangs; the log ends with the stack traces"
        return Decision("give_up", reason, remedies)
    return Decision("retry", "Terminated the job; resuming from the last checkpoint", remedies)
