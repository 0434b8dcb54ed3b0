"""The input and output records of a retry policy. See docs/retry-policy-api.md."""

from dataclasses import dataclass
from typing import Literal

Phase = Literal["import", "configure", "build", "resume", "train", "export"]


@dataclass(frozen=True)
class RaisedError:
    type: str
    """The class name, without its module."""
    message: str
    frames: tuple[str, ...] = ()
    """The traceback, outermost first, each as `path:line in function`."""
    module: str = ""
    """The class's module, if known."""

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


@dataclass(frozen=True)
class Observed:
    """Observations about a job's end other than its log. `None` means not measured."""

    exit_code: int | None = None
    """-N for signal N, as in `subprocess`, or 128 + N, as in a shell."""
    errors: tuple[RaisedError, ...] = ()
    """The worker's exception chain, in the order raised."""
    phase: Phase | None = None
    device: Literal["cpu", "cuda"] | None = None
    killed_for_memory: bool | None = None
    """The cgroup counted an OOM kill, or the job was near its memory limit when it died."""
    stalled: bool = False
    """The queue terminated the job because it made no progress."""
    gpu_healthy: bool | None = None
    gpu_shared: bool = False
    """Another process used a substantial part of the GPU's memory."""
    disk_full: bool = False
    nconmax: int | None = None
    njmax: int | None = None
    """The simulator's buffer sizes in this attempt."""


@dataclass(frozen=True)
class LogDigest:
    """The end of a log. Output that precedes a healthy iteration is excluded."""

    errors: tuple[RaisedError, ...] = ()
    """The fatal exceptions, in the order raised."""
    before: tuple[str, ...] = ()
    """The messages between the last healthy iteration and the first of `errors`."""
    after: tuple[str, ...] = ()
    """The messages after the first of `errors`."""
    diverged: tuple[str, ...] = ()
    """The non-finite losses and rewards since the last healthy iteration; also in `before`."""
    iteration: int | None = None
    """The number of the last reported iteration."""
    finished: bool = False
    """`iteration` is the run's final iteration."""
    cut_short: bool = False
    """The log ends in the middle of the report of `iteration`."""
    shows_start: bool = False
    """The log includes the start of the run."""
    gpu_bytes: int | None = None
    """The GPU's total memory, as logged by Warp."""

    @property
    def lines(self) -> tuple[str, ...]:
        """`before` followed by `after`."""
        return self.before + self.after


@dataclass(frozen=True)
class Diagnosis:
    failure_class: str
    summary: str
    """The cause of the failure, in one line."""
    evidence: tuple[str, ...]
    """The log lines that determined the class."""
    advice: str
    """How to fix the failure manually."""


@dataclass(frozen=True)
class Remedies:
    """The settings of an attempt. Remedies accumulate across attempts."""

    num_envs: int
    nan_safe: bool = False
    seed_offset: int = 0
    learning_rate_scale: float = 1.0
    """Caps the learning rate at this fraction of the configured value."""
    nconmax: int | None = None
    njmax: int | None = None
    local_logging: bool = False


@dataclass(frozen=True)
class PastAttempt:
    outcome: str
    """A failure class, or `interrupted`."""
    remedies: Remedies
    start_iteration: int
    end_iteration: int
    """Both count completed iterations."""
    seconds: float
    spent: bool = True
    """Whether it counted against `max_attempts`."""


@dataclass(frozen=True)
class History:
    attempts: tuple[PastAttempt, ...]
    """The attempts since the attempt count was last reset, ending with the failed one."""
    iterations: int
    """The skill's iteration target."""
    min_envs: int
    max_attempts: int

    @property
    def last(self) -> PastAttempt:
        """The attempt that just failed."""
        return self.attempts[-1]


@dataclass(frozen=True)
class Decision:
    action: Literal["retry", "give_up"]
    explanation: str
    """The action and its reason, as displayed in the dashboard."""
    remedies: Remedies
    resume_at_most: int | None = None
    """Resume only from a checkpoint with at most this many completed iterations."""
    wait_for: Literal["gpu_memory", "gpu_health", "disk_space"] | None = None
    """A condition that pauses the queue before the retry; `gpu_memory` times out in 15 minutes."""
    spends_attempt: bool = True
    remember: bool = True
    """False if a downgrade applies to this scheduler run only, as on a shared GPU."""
