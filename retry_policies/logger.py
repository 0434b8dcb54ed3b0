"""wandb failed because of its login, network, service process or version."""

import re
from dataclasses import replace

from retry_policies import disk_full, unknown
from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.records import Decision, Diagnosis, History, RaisedError

ADVICE = (
    "Only logging failed. Resume with --agent.logger tensorboard, or repair wandb: run "
    "`wandb login`, set WANDB_MODE=offline, or install a release that rsl_rl supports."
)

# Excludes the frames in which wandb only wraps print() or, in a sweep, the whole program.
_WANDB_FRAME = re.compile(
    r"/wandb/(?!sdk/lib/(?:console_capture|redirect)|agents/|run-)"
    r"(?:sdk/|apis/|errors/|proto/|vendor/|analytics/|util\.py|__init__\.py)"
    r"|/wandb_(?:log_writer|utils)\.py"
)
_WANDB_MESSAGE = re.compile(
    r"`wandb login`|wandb\.(?:login|init)\(|module 'wandb|from 'wandb|wandb[- ](?:core|service)"
)
_MISSING_ARTIFACT = re.compile(r"artifact.{0,200}(?:not found|does not)|not find (?:run|art)", re.I)
_WANDB_ERROR_OR_PROMPT = re.compile(
    r"^wandb: (?:ERROR|Enter your choice|Paste an API key|Network error)"
)


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match an exception from wandb that has no other root cause."""
    if clue.error is None or clue.has_error_type("KeyboardInterrupt"):
        return None
    # A missing artifact or run is a config error, although wandb raises it.
    if any(_MISSING_ARTIFACT.search(error.message) for error in evidence.errors):
        return None
    if not _is_wandb_error(clue.error) and not _WANDB_MESSAGE.search(clue.words):
        return None
    # A full disk terminates wandb's service, which the client reports as a broken connection.
    lines = (line for line in map(Clue, evidence.log.before) if not line.is_non_fatal)
    if any(disk_full.recognise(line, evidence) for line in lines):
        return None
    return f"wandb failed: {clue.error.message or clue.error.type}"


def suspect(evidence: Evidence) -> Finding | None:
    """Match a log that ends with a wandb error or prompt, before training or with exit code 1."""
    lines = evidence.log.lines[-1:]
    if evidence.errors or not lines or not _WANDB_ERROR_OR_PROMPT.match(lines[0]):
        return None
    if evidence.observed.exit_code == 1 or evidence.log.iteration is None:
        return Finding(f"wandb failed: {lines[0].removeprefix('wandb: ')}", lines)
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Switch to TensorBoard, or treat the failure as `unknown` if it is already in use."""
    remedies = history.last.remedies
    if remedies.local_logging:
        return unknown.decide(diagnosis, evidence, history)
    reason = "Resuming with logging to TensorBoard instead of wandb"
    return Decision("retry", reason, replace(remedies, local_logging=True), spends_attempt=False)


def _is_wandb_error(error: RaisedError) -> bool:
    has_wandb_frame = any(map(_WANDB_FRAME.search, error.frames))
    return has_wandb_frame or error.module.startswith("wandb") or error.type == "CommError"
