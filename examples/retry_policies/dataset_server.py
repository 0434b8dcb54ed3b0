"""Copy this file into a workspace's `retry_policies/`. Its stem is the failure class."""

from retry_policies import Clue, Decision, Diagnosis, Evidence, History

ADVICE = "Check that the dataset server is up."


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match any exception or log line that mentions `DatasetTimeout`."""
    return "The dataset server timed out" if "DatasetTimeout" in clue.text else None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Retry without counting against `max_attempts`. The queue's other limits still apply."""
    return Decision("retry", "Retrying", history.last.remedies, spends_attempt=False)
