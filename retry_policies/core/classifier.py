"""Root-cause classification: the order in which policies are matched against the evidence."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from retry_policies.core.evidence import DEVICE_ASSERTION, Clue, Evidence, Finding
from retry_policies.core.policy import Policy

# Within one clue, an exhausted resource takes precedence over the code that raised the error.
_RECOGNISE_ORDER = (
    *("disk_full", "host_oom", "oom", "overflow", "nan"),
    *("gpu_fault", "bad_checkpoint", "logger", "config", "unknown"),
)
# If no clue matches, the exit status and the system readings determine the class.
_SUSPECT_ORDER = (
    *("interrupted", "disk_full", "gpu_fault", "hang"),
    *("host_oom", "overflow", "nan", "logger", "config"),
)
_SYSTEM_CLASSES = ("disk_full", "host_oom", "oom", "gpu_fault")
# The keys are the exception classes in orchestrator.worker.errors.
_WORKER_ERROR_CLASSES = {
    "ConfigError": "config",
    "TrainingDiverged": "nan",
    "GuardsSaturated": "nan",
    "BadCheckpoint": "bad_checkpoint",
    "ExportMismatch": "unknown",
}
_CUDA = re.compile(r"CUDA|cuda:\d|CU(?:BLAS|DNN|SOLVER)_|NCCL|Graph \w+ error|launching kernel")
_CUDA_ERROR = re.compile(r"CUDA error|NVRM: Xid")


class Candidate(NamedTuple):
    failure_class: str
    finding: Finding | None


def iter_candidates(
    evidence: Evidence, user_policies: Mapping[str, Policy], builtins: Mapping[str, Policy]
) -> Iterator[Candidate]:
    """Call the policies lazily, in order of precedence. The first finding is the diagnosis."""
    clues = _collect_clues(evidence)
    for clue in clues:
        for name, policy in user_policies.items():
            yield Candidate(name, policy.recognise(clue, evidence))
    for name, policy in user_policies.items():
        yield Candidate(name, policy.suspect(evidence))

    yield from _classify_worker_error([clue for clue in clues if clue.error], evidence, builtins)
    for clue in clues:
        if not clue.is_non_fatal:
            for name in _RECOGNISE_ORDER:
                yield Candidate(name, builtins[name].recognise(clue, evidence))
    for name in _SUSPECT_ORDER:
        yield Candidate(name, builtins[name].suspect(evidence))


def _collect_clues(evidence: Evidence) -> list[Clue]:
    """Return the clues, with the most likely root cause first."""
    observed = evidence.observed
    is_killed = observed.killed_for_memory or evidence.is_interrupted_by_signal
    if evidence.is_completed or observed.stalled or (is_killed and not observed.errors):
        return []  # Nothing in the log ended the job.
    errors = [Clue(str(error), error) for error in evidence.errors]
    # After one CUDA error all later calls fail, so the first printed error is the cause.
    cuda_lines: tuple[str, ...] = ()
    if not errors or any(_CUDA.search(clue.words) for clue in errors):
        cuda_lines = evidence.find_lines(DEVICE_ASSERTION)
        cuda_lines += tuple(filter(_CUDA_ERROR.search, evidence.log.before))
    return [*map(Clue, cuda_lines), *errors, *map(Clue, evidence.log.lines)]


def _classify_worker_error(
    chain: list[Clue], evidence: Evidence, builtins: Mapping[str, Policy]
) -> Iterator[Candidate]:
    """Use the class of the worker's exception, unless its chain includes a system failure."""
    worker_errors = [clue for clue in chain if clue.has_error_type(*_WORKER_ERROR_CLASSES)]
    if worker_errors and (error := worker_errors[-1].error):
        cause = worker_errors[-1]
        failure_class = _WORKER_ERROR_CLASSES[error.type]
        summary = error.message or error.type
    elif chain and evidence.observed.phase == "configure":
        cause = chain[-1]
        failure_class = "config"
        summary = cause.text
    else:
        return
    if cause.has_error_type("KeyboardInterrupt"):
        return
    for clue in chain:
        if clue not in worker_errors:
            for name in _SYSTEM_CLASSES:
                yield Candidate(name, builtins[name].recognise(clue, evidence))
    if failure_class == "nan":
        yield Candidate("overflow", builtins["overflow"].recognise(cause, evidence))
    yield Candidate(failure_class, Finding(summary, (cause.text,)))
