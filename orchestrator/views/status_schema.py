"""The schema of `queue status --json`, which all views render. See docs/status-json.md."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, computed_field

from orchestrator.state.evaluation import Evaluation, Verdict
from orchestrator.state.job_results import GuardHits
from orchestrator.state.record import RecordPart
from orchestrator.state.skill_state import StateName


class Note(NamedTuple):
    """One part of a skill's `note`. A view selects parts by `kind`."""

    kind: Literal["evaluation_error", "verdict", "early_stop", "state", "progress", "guards"]
    text: str


class AttemptStatus(RecordPart):
    number: int
    run: str = ""
    outcome: str | None
    num_envs: int
    nan_safe: bool
    start_iteration: int
    end_iteration: int
    log: Path | None
    device: str = "cpu"
    slurm_name: str | None = None
    started: float
    seconds: float
    summary: str = ""
    remedy: str = ""
    evidence: tuple[str, ...] = ()
    peak_gpu_memory: int | None = None
    peak_host_memory: int | None = None
    pid: int | None = None

    @property
    def failed(self) -> bool:
        return self.outcome not in (None, "done", "interrupted")


class SkillStatus(RecordPart):
    name: str
    task: str
    state: StateName
    run: str | None = None
    stale: bool
    cancelled: bool = False
    gave_up: bool
    notes: list[Note] = Field(default=[], exclude=True)
    phase: str | None = None
    iteration: int
    iterations: int | None
    num_envs: int
    asked_envs: int
    nan_safe: bool
    guard_hits: GuardHits | None = None
    physics: str | None = None
    early_stop: str | None = None
    reward_trend: list[float] = []
    seconds_per_iteration: float | None = None
    seconds_left: float | None = None
    marker: Path | None
    onnx: Path | None
    gif: Path | None = None
    verdict: Verdict | None = None
    evaluation: Evaluation | None = None
    attempts: list[AttemptStatus]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def note(self) -> str:
        return " ".join(note.text for note in self.notes)


class GpuStatus(RecordPart):
    name: str
    label: str = "GPU"
    uuid: str | None = None
    skill: str | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    load: int | None = None
    temperature: int | None = None


class QueueStatus(RecordPart):
    queue: str
    running: bool
    pid: int | None
    device: str
    gpus: list[GpuStatus]
    slurm: bool = False
    waiting: str | None
    problems: list[str]
    seconds_left: float | None
    report: Path | None
    skills: list[SkillStatus]
