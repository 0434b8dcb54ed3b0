"""A deterministic error in the task, the flags or the installation."""

import re

from retry_policies.core.evidence import DEVICE_ASSERTION, Clue, Evidence, Finding
from retry_policies.records import Decision, Diagnosis, History

ADVICE = "Correct the task, the flags or the installation. An unchanged retry fails the same way."

_USAGE = re.compile(
    r"^╭─+ (?:Unrecognized|Invalid|Required|Missing|Parsing error|Value error|Error)"
    r"|^(?:\S+: error: )?(?:[Uu]nrecognized (?:arguments|options)|invalid choice)"
    r"|^\S+: error: (?:argument|the following arguments)|: command not found$|: can't open file"
)
_SETUP = re.compile(
    r"Error\(s\) in loading state_dict|loaded state dict (?:contains|has)|Unsupported global"
    r"|\bEGL|\beglQueryString|OSMesa|GLFWError|gladLoadGL|OpenGL (?:platform|context)|MUJOCO_GL"
    r"|XML Error|no kernel image is available|invalid device ordinal|not compiled with CUDA"
    r"|Invalid device identifier|deserialize object on|mj_stackAlloc|WarpCodegen\w*Error"
    r"|(?i:artifact.{0,200}(?:not found|does not)|not find (?:run|artifact))"
)
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError", "SyntaxError", "IndentationError")
_DETERMINISTIC = re.compile(
    r"(?:Assertion|Attribute|FileNotFound|FileExists|Index|IsADirectory|Key|Name|NotADirectory"
    r"|NotImplemented|Permission|Type|UnboundLocal|Validation|Value|ZeroDivision|Scanner|Parser"
    r"|Unpickling|Constructor|JSONDecode|FrozenInstance|Pattern)Error|BadZipFile"
    r"|.*(?:shapes cannot be multiplied|must match the (?:existing )?size|shape mismatch"
    r"|invalid for input of size|Sizes of tensors must match|on the same device|cannot open shared"
    r"|Read-only file system|Bad git executable|Error launching kernel ')"
)
_LEARN_FRAME = re.compile(r" in learn$")
_FAILED_PACKAGE = re.compile(r"Failed to load task package '?([\w.-]+)")
_EXCEPTION_LINE = re.compile(r"\w+Error: ")


def recognise(clue: Clue, evidence: Evidence) -> str | Finding | None:
    """Match a setup error, a GPU assertion before training, or a usage message."""
    if clue.error and _SETUP.search(clue.words):
        if "state_dict" in clue.words:
            return "The checkpoint does not match this task's networks"
        return clue.text
    if DEVICE_ASSERTION.search(clue.text) and _failed_before_training(evidence):
        return f"The task fails a GPU assertion: {clue.text.partition('Assertion ')[2]}"
    if clue.error is None and evidence.log.iteration is None and _USAGE.search(clue.text):
        return _describe_usage_error(clue.text, evidence)
    return None


def suspect(evidence: Evidence) -> Finding | None:
    """Match exit code 2, an import error, or a deterministic exception before training."""
    error = evidence.last_error
    if error is None and _has_usage_exit_code(evidence):
        return Finding("Invalid command line", evidence.log.lines[-3:])
    if error is None or evidence.is_completed:
        return None
    is_setup_error = _failed_before_training(evidence) and _DETERMINISTIC.match(error.words)
    if is_setup_error or error.has_error_type(*_IMPORT_ERRORS):
        return _find_failed_package(evidence, error.text) or Finding(error.text, (error.text,))
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Give up without a retry."""
    reason = "Not retried: it would fail the same way until the skill or its task is corrected"
    return Decision("give_up", reason, history.last.remedies)


def _failed_before_training(evidence: Evidence) -> bool:
    if evidence.observed.phase is not None:
        return evidence.observed.phase in ("import", "configure", "build")
    if evidence.log.iteration is not None:
        return False
    # A traceback without the preceding log may be from any iteration.
    frames = [frame for error in evidence.errors for frame in error.frames]
    return evidence.log.shows_start or not any(map(_LEARN_FRAME.search, frames))


def _has_usage_exit_code(evidence: Evidence) -> bool:
    started = evidence.is_supervised or evidence.log.shows_start
    return evidence.observed.exit_code == 2 and not started and evidence.log.iteration is None


def _describe_usage_error(line: str, evidence: Evidence) -> Finding:
    lines = evidence.log.lines
    if line.startswith("╭") and line in lines[:-1]:
        line = lines[lines.index(line) + 1].strip("│ ")
    if "invalid choice" in line.lower() and (finding := _find_failed_package(evidence, line)):
        return finding
    return Finding(f"Invalid command line: {line.split('. Expected')[0]}", (line,))


def _find_failed_package(evidence: Evidence, error_text: str) -> Finding | None:
    """mjlab only warns when a task package fails to import, and then reports an unknown task."""
    if not error_text.lower().startswith("keyerror") and "invalid choice" not in error_text.lower():
        return None
    lines = evidence.log.lines
    for index, line in enumerate(lines):
        if package := _FAILED_PACKAGE.search(line):
            causes = list(filter(_EXCEPTION_LINE.match, lines[index + 1 : index + 2]))
            summary = ": ".join([f"The task package {package[1]} failed to import", *causes])
            return Finding(summary, (line, *causes, error_text))
    return None
