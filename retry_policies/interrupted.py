"""An external event terminated a supervised worker: a signal, a reboot or a power loss."""

from retry_policies.core.evidence import NATIVE_CRASH, Evidence, Finding
from retry_policies.records import Decision, Diagnosis, History

ADVICE = "The job itself did not fail. Resume from the last checkpoint."


def suspect(evidence: Evidence) -> Finding | None:
    """Match a termination signal, or a worker that left neither an exit status nor an error."""
    observed = evidence.observed
    if observed.killed_for_memory is not False or observed.stalled:
        return None
    if evidence.signal and evidence.is_interrupted_by_signal and not observed.errors:
        return Finding(f"Interrupted by {evidence.signal.name}")
    if any(error.type == "KeyboardInterrupt" for error in evidence.errors):
        return Finding("Interrupted by SIGINT")
    has_error = evidence.errors or evidence.find_lines(NATIVE_CRASH)
    if observed.exit_code is None and not has_error:
        return Finding("The worker left no exit status, as after a kill or a reboot")
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Resume from the last checkpoint, without counting the attempt."""
    reason = "Resuming from the last checkpoint"
    return Decision("retry", reason, history.last.remedies, spends_attempt=False)
