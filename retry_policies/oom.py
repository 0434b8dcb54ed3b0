"""GPU memory ran out, or an array exceeded Warp's 32-bit size limit."""

import re
from dataclasses import replace

from retry_policies.core.downgrade import decide_downgrade
from retry_policies.core.evidence import Clue, Evidence
from retry_policies.core.limits import recurrences
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume with about 70 % of the envs (--env.scene.num-envs), which reduces the samples per "
    "iteration equally. Check with nvidia-smi that no other process uses the GPU's memory."
)
MAX_WAITS = 4
_USABLE_MEMORY_FRACTION = 0.9

_OUT_OF_MEMORY = re.compile(
    r"(?:CUDA|cuda|Cuda|GPU|HIP|NCCL|Graph).{0,80}[Oo]ut of memory|\bOutOfMemoryError"
    r"|(?:CUDA|NVRTC)_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CU[A-Z]+_(?:\w+_)?ALLOC\w*_FAILED"
    r"|Failed to allocate \d+ bytes .{0,40}on device 'cuda|Failed to CUDA [cm]alloc"
    r"|RESOURCE_EXHAUSTED: Out of memory"
)
# These libraries allocate on first use, and report a failed allocation as an internal error.
_LIBRARY_INIT_FAILED = re.compile(
    r"(?:NOT_INITIALIZED|INTERNAL_ERROR).{0,30}cu[a-zA-Z]+Create"
    r"|CUDNN_STATUS_(?:NOT_INITIALIZED|INTERNAL_ERROR)"
    r"|[Uu]nable to find (?:a valid cuDNN algorithm|an engine to execute)"
)
_TOO_LARGE = re.compile(
    r"must not exceed .{0,60}32-bit integer(?:, got (\d{1,30}))?|32-bit index math|exceeds INT_MAX"
    r"|returns signed 32-bit coordinates"
)
_SIZE = r"(\d{1,20}(?:\.\d+)?) (bytes|[KMGT]iB)"
_REQUEST = re.compile(rf"(?:Tried|Failed) to allocate {_SIZE}")
_CAPACITY = re.compile(rf"total capac\w+ of {_SIZE}|{_SIZE} total capacity")
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match a failed GPU allocation or a 32-bit index overflow."""
    if _TOO_LARGE.search(clue.words):
        return "An array is too large for 32-bit indices"
    if _OUT_OF_MEMORY.search(clue.words):
        request = _parse_bytes(_REQUEST, "\n".join([clue.text, *map(str, evidence.errors)]))
        if request is None:
            return "The GPU ran out of memory"
        size = f"{request / 2**30:.1f} GiB" if request >= 2**30 else f"{request / 2**20:.1f} MiB"
        return f"The GPU ran out of memory when allocating {size}"
    if _LIBRARY_INIT_FAILED.search(clue.words):
        return "A CUDA library failed to initialize, which usually indicates full GPU memory"
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Resume with fewer envs, or first wait if another process uses the GPU's memory."""
    max_env_fraction = _estimate_max_env_fraction(diagnosis, evidence)
    decision = decide_downgrade(evidence, history, max_env_fraction)
    if not evidence.observed.gpu_shared or max_env_fraction is not None:
        return decision

    # Wait for the other process before the first downgrade, and again before giving up.
    wait_count = sum(not attempt.spent for attempt in recurrences(history))
    if wait_count == 0 or (decision.action == "give_up" and wait_count < MAX_WAITS):
        reason = "Another process holds the GPU's memory: waiting for it, then resuming unchanged"
        remedies = history.last.remedies
        return Decision("retry", reason, remedies, wait_for="gpu_memory", spends_attempt=False)
    reason = f"{decision.explanation}, while another process shares the GPU"
    return replace(decision, explanation=reason, remember=False)


def _estimate_max_env_fraction(diagnosis: Diagnosis, evidence: Evidence) -> float | None:
    """Return the fraction of envs that can fit, if one allocation exceeds a hard limit."""
    text = "\n".join([*map(str, evidence.errors), *diagnosis.evidence])
    if too_large := _TOO_LARGE.search(text):
        return (2**31 - 1) / max(1, int(too_large[1] or 0))
    request = _parse_bytes(_REQUEST, text)
    capacity = _parse_bytes(_CAPACITY, text) or evidence.log.gpu_bytes
    if request and capacity and request > capacity:
        return _USABLE_MEMORY_FRACTION * capacity / request
    return None


def _parse_bytes(pattern: re.Pattern[str], text: str) -> float | None:
    if not (match := pattern.search(text)):
        return None
    number, unit = filter(None, match.groups())
    return float(number) * _UNITS[unit]
