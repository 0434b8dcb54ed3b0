"""The disk is full, or a quota or file size limit was reached."""

import re
from signal import SIGXFSZ

from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.core.limits import count_failures_without_progress
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Free some space (see `df -h`, `df -i`, `quota` and `ulimit -f`), then resume. The newest "
    "checkpoint may be truncated; use the previous one if it does not load."
)
# A quota or a file size limit does not reduce the free space, so the queue does not pause.
MAX_FAILURES_WITH_FREE_SPACE = 10

_NO_SPACE = re.compile(
    r"no space left on device|disk quota exceeded|file too large|file size limit exceeded"
    r"|\b(?:ENOSPC|EDQUOT)\b|disk is full|not enough (?:free )?(?:disk )?space",
    re.I,
)
# torch.save and numpy report a short write without an errno.
_SHORT_WRITE = re.compile(
    r"PytorchStreamWriter failed writing|inline_container.{0,30}unexpected pos"
    r"|\d+ requested and \d+ written"
)
_SAVE_FRAME = re.compile(r"torch/serialization\.py:\d+ in _?save$")
_INOTIFY_LIMIT = re.compile(r"inotify")


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match ENOSPC, EDQUOT, EFBIG or a short write."""
    if (match := _NO_SPACE.search(clue.words)) and not _INOTIFY_LIMIT.search(clue.words):
        return f"A file could not be written: {match[0].lower()}"
    if _SHORT_WRITE.search(clue.words) or (
        "iostream" in clue.words and clue.has_frame(_SAVE_FRAME)
    ):
        return "A file was only partially written, which usually indicates a full disk"
    return None


def suspect(evidence: Evidence) -> Finding | None:
    """Match SIGXFSZ or a full disk reading."""
    if evidence.signal == SIGXFSZ:
        return Finding("A file exceeded the file size limit")
    return Finding("The disk is full") if evidence.observed.disk_full else None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Wait for free space and resume, without counting the attempt."""
    remedies = history.last.remedies
    count = count_failures_without_progress(history)
    if not evidence.observed.disk_full and count >= MAX_FAILURES_WITH_FREE_SPACE:
        reason = f"Gave up after {count} failed writes despite free space: check quota and ulimit"
        return Decision("give_up", reason, remedies, spends_attempt=False)
    reason = "Resuming once the disk has free space"
    return Decision("retry", reason, remedies, wait_for="disk_space", spends_attempt=False)
