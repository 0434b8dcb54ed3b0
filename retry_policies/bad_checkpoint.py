"""The checkpoint file is corrupt; an earlier one may load."""

import re

from retry_policies.core.evidence import Clue, Evidence
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume from the previous checkpoint. A kill or a full disk during a save leaves a truncated "
    "file, as does an incomplete copy."
)

_SUMMARY = "The checkpoint file is corrupt"
_CORRUPT = re.compile(r"PytorchStreamReader failed|Invalid magic number; corrupt file")
_TORCH_LOAD = re.compile(r"torch/serialization\.py:\d+ in (?:load|_load|_legacy_load)$")
_RUNNER_LOAD = re.compile(r"runner\.py:\d+ in load$")
# A truncated file can raise almost any error, so this lists the errors with other causes.
_OTHER_CAUSE = re.compile(
    r"Unsupported (?:global|class)|deserialize object on|Can't get attribute|No module named"
    r"|^(?:FileNotFound|Permission|IsADirectory|Import|Type)Error|^KeyboardInterrupt"
)


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match a corrupt archive, or a load error that has no other cause."""
    if _CORRUPT.search(clue.words):
        return _SUMMARY
    is_decoding_error = clue.has_error_type("EOFError", "UnpicklingError", "BadZipFile")
    if clue.has_frame(_TORCH_LOAD) or (is_decoding_error and clue.has_frame(_RUNNER_LOAD)):
        messages = (*map(str, evidence.errors), *evidence.log.after)
        return None if any(map(_OTHER_CAUSE.search, messages)) else _SUMMARY
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Resume from an earlier checkpoint, if there is one."""
    last = history.last
    if last.start_iteration <= 0:
        return Decision("give_up", "There is no earlier checkpoint to use", last.remedies)
    reason = f"Resuming from a checkpoint before iteration {last.start_iteration}"
    return Decision("retry", reason, last.remedies, resume_at_most=last.start_iteration - 1)
