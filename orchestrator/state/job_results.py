"""The records that a worker and its executor write about a job."""

from typing import Literal

from pydantic import Field

from orchestrator.manifest.catalog import TaskCatalog
from orchestrator.state.record import Record, RecordPart
from retry_policies.records import Phase, RaisedError


class ImportProgress(Record):
    """The progress of a catalog job."""

    file: str


class Catalog(Record, TaskCatalog):
    fingerprint: str = ""
    """See `compute_catalog_fingerprint`."""
    absent: set[str] = Field(default=set(), exclude=True)
    """Requested tasks that are not registered. Not stored, so the next run checks again."""


class GuardHits(RecordPart):
    counts: dict[str, int] = {}
    """Hit count by guard: state, observations, rewards, advantages, gradients."""
    first: str | None = None
    """A description of the first guard hit."""


class Progress(Record):
    phase: Phase = "import"
    start_iteration: int | None = None
    iteration: int | None = None
    """Both count completed iterations."""
    steps: int = 0
    """Serves as a heartbeat during a long iteration."""
    seconds_per_iteration: float | None = None
    slowest_iteration: float = 0
    steps_per_second: float | None = None
    reward_trend: list[float] = []
    physics: str | None = None
    nconmax: int | None = None
    njmax: int | None = None
    guard_hits: GuardHits = Field(default_factory=GuardHits)
    notes: list[str] = []
    last_check: str = ""
    data_files: dict[str, str] = {}
    """The hash of each model and data file that the task read, by workspace or absolute path."""


class CurvePoint(Record):
    """One line of `curves.jsonl`: the scalars that the runner logged in one iteration."""

    iteration: int
    scalars: dict[str, float]


class ExportInfo(RecordPart):
    iterations: int
    onnx_sha256: str
    onnx_error: float
    """The maximum difference between onnxruntime's actions and PyTorch's."""
    seed: int
    versions: dict[str, str]
    commit: str | None
    early_stop: str | None = None
    """The reason why `iterations` is less than `budget`."""
    budget: int = 0


class JobResult(Record):
    outcome: Literal["done", "interrupted", "failed"]
    export: ExportInfo | None = None
    errors: tuple[RaisedError, ...] = ()


class ProcessInfo(Record):
    pid: int
    birth: str
    """The process start ID, which detects a reused `pid`."""


class ExitInfo(Record):
    code: int
    """-N if signal N terminated the process."""
    peak_memory: int
    time: float


class NodeReport(Record):
    """How a job ended on a Slurm node."""

    began: bool = True
    told_to_end: bool = False
    killed_for_memory: bool = False
    slurm_state: str | None = None
    """Set only if the node wrote no report."""
