"""Journal events, stored one per line."""

import time
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.state.record import Record
from orchestrator.state.run_config import RunConfig
from retry_policies.records import Decision, Remedies


class Event(Record):
    skill: str
    time: float = Field(default_factory=lambda: time.time())


class AttemptStarted(Event):
    event: Literal["started"] = "started"
    number: int
    run_id: str = ""
    config: RunConfig | None = None
    """Both are absent in format 1, where `afresh` starts a run and `recipe` identifies it."""
    had_marker: bool = False
    task: str
    iterations: int
    remedies: Remedies
    expected_start: int = 0
    """The iteration that the attempt resumes from if the newest checkpoint is valid."""
    afresh: bool
    """The attempt starts a new run."""
    only_exports: bool = False
    """The marker is valid, but the ONNX is missing or modified."""
    fresh_attempts: bool
    """The count against `max_attempts` restarts with this attempt."""
    recipe: str
    entry: str
    code: str
    footprint: str
    """The skill's digests at the start of the attempt; see `Skill`."""
    asked_envs: int
    asked_nan_safe: bool
    """The manifest's values, before remedies."""
    lasting_envs: int
    """The env count without the downgrades that apply to one scheduler run only."""
    resume_from: str | None = None
    device: str
    """`cpu`, the GPU's UUID, or the resources requested from Slurm."""
    slurm_name: str | None = None
    gpu_used_before: int | None = None
    oom_kills_before: int | None = None


class AttemptEnded(Event):
    event: Literal["ended"] = "ended"
    number: int
    outcome: str
    """`done`, `interrupted` or a failure class."""
    start_iteration: int | None
    """None if the attempt ended before it selected a checkpoint."""
    end_iteration: int | None
    seconds: float
    summary: str = ""
    evidence: tuple[str, ...] = ()
    decision: Decision | None = None
    """None after a success or a requested stop."""
    run: str = ""
    """The id of the scheduler run that decided, for remedies that apply to one run only."""
    peak_gpu_memory: int | None = None
    peak_host_memory: int | None = None
    seconds_per_iteration: float | None = None
    reward_trend: tuple[float, ...] = ()
    data_files: dict[str, str] = {}
    """See `Progress.data_files`."""


class RetryRequested(Event):
    event: Literal["retry"] = "retry"
    afresh: bool = False
    num_envs: int | None = None
    nan_safe: bool = False
    run_id: str | None = None
    """A withdrawn run to resume."""


class Cancelled(Event):
    """Withdraws a pending retry."""

    event: Literal["cancelled"] = "cancelled"
    skip: bool
    """Skip the skill until the next retry. False if it has a finished run to return to."""
    withdrawn_runs: list[str] = []
    """The unfinished runs that would otherwise supersede the finished one."""


class Prioritized(Event):
    event: Literal["prioritized"] = "prioritized"


class Promoted(Event):
    event: Literal["promoted"] = "promoted"
    run_id: str
    entry: RunConfig
    iterations: int | None
    """The promotion holds while the entry has this config and iteration target."""


class PromotionEnded(Event):
    event: Literal["promotion_ended"] = "promotion_ended"


class Published(Event):
    """A stored run was published without an attempt."""

    event: Literal["published"] = "published"
    run_id: str


class RunRecorded(Event):
    """Adds a run that has no attempt in this queue, or the config of a run of format 1."""

    event: Literal["run"] = "run"
    run_id: str
    recipe: str
    config: RunConfig | None


AnyEvent = Annotated[
    AttemptStarted
    | AttemptEnded
    | RetryRequested
    | Cancelled
    | Prioritized
    | Promoted
    | PromotionEnded
    | Published
    | RunRecorded,
    Field(discriminator="event"),
]
