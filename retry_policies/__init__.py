"""Retry policies: pure functions from failure evidence and attempt history to a decision."""

from retry_policies.core.downgrade import downgrade
from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.core.limits import recurrences
from retry_policies.core.log_parser import read_log
from retry_policies.core.registry import Policies
from retry_policies.records import (
    Decision,
    Diagnosis,
    History,
    LogDigest,
    Observed,
    PastAttempt,
    Phase,
    RaisedError,
    Remedies,
)

__all__ = [
    "Clue",
    "Decision",
    "Diagnosis",
    "Evidence",
    "Finding",
    "History",
    "LogDigest",
    "Observed",
    "PastAttempt",
    "Phase",
    "Policies",
    "RaisedError",
    "Remedies",
    "downgrade",
    "read_log",
    "recurrences",
]
