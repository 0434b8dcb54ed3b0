"""Host memory ran out. This is the out-of-memory class of CPU training."""

import re
from signal import SIGKILL

from retry_policies.core.downgrade import decide_downgrade
from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Resume with fewer envs, or give the job more memory (--mem under Slurm). After a late "
    "failure, look for a leak, such as recorded video. `dmesg` lists the kernel's OOM kills."
)

_ALLOCATION_FAILED = re.compile(
    r"(?<![A-Za-z])(?:Array)?MemoryError|std::bad_alloc|DefaultCPUAllocator"
    r"|Failed to allocate \d+ bytes on device 'cpu'|Unable to allocate [\d.]+ \w+ for an array"
    r"|(?i:(?:can ?not|could not|can't) allocate memory)(?! in static TLS)"
    r"|failed to map segment from shared object|[Mm]emory allocation (?:still |of \d+ bytes )failed"
    r"|out of memory.{0,30}(?:wp_alloc_pinned|cudaHostAlloc|cudaMallocHost)"
    r"|LLVM ERROR: out of memory|HOST_ALLOCATION_FAILED"
)
_OOM_KILLER = re.compile(
    r"(?<![\w-])oom[-_]kill(?:er|ed)?(?: event|:|\b.{0,20}task)|[Oo]ut of memory: Kill|OOMKilled"
    r"|task \d+: Out Of Memory|(?<!_)OUT_OF_MEMORY|[Ee]xceeded (?:job|step) memory limit"
    r"|killed by the OOM killer|node running low on memory|result 'oom-kill'"
)
_KILLED = re.compile(
    r"^Killed\b|\d Killed\b|task \d+: Killed|killed by signal:? (?:Killed|9)|\bSIGKILL\b"
    r"|exit ?(?:code|status)\W{1,6}(?:137|(?<=-)9)\b"
)
_CANCELLED_BY_SLURM = re.compile(r"\*\*\* (?:JOB|STEP) .* CANCELLED|DUE TO (?:TIME|PREEMPTION)")


def recognise(clue: Clue, evidence: Evidence) -> str | None:
    """Match an OOM killer message or a failed host allocation."""
    if _OOM_KILLER.search(clue.words):
        return "Killed for using too much host memory"
    if _ALLOCATION_FAILED.search(clue.words):
        return "The host ran out of memory"
    return None


def suspect(evidence: Evidence) -> Finding | None:
    """Match an observed OOM kill, or an unexplained SIGKILL of an unsupervised run."""
    if evidence.observed.killed_for_memory:
        return Finding("Killed for using too much host memory")
    if evidence.is_supervised or evidence.is_completed or evidence.log.diverged:
        return None
    if evidence.find_lines(_CANCELLED_BY_SLURM):
        return None
    lines = tuple(filter(_KILLED.search, [*map(str, evidence.errors), *evidence.log.lines]))
    if evidence.signal == SIGKILL or lines:
        return Finding("Killed without a message, most likely by the OOM killer", lines)
    if evidence.observed.exit_code is None and evidence.log.cut_short:
        return Finding("The log ends inside an iteration report, as after an OOM kill")
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Resume with fewer envs."""
    return decide_downgrade(evidence, history)
