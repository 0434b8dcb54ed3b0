"""The records that specify a job for a worker."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from orchestrator.manifest.skill import Skill
from orchestrator.state.record import Record, RecordPart
from retry_policies.records import Remedies

Device = Literal["cpu", "cuda"]


class Checkpoint(RecordPart):
    path: Path
    iterations: int
    prunable: bool = True


class SkillSpec(Record):
    """The inputs for building a skill's task."""

    queue: str
    skill: Skill
    tasks_folder: Path
    task_files: list[str]
    run_id: str = ""


class TrainSpec(SkillSpec):
    kind: Literal["train"] = "train"
    attempt: int
    device: Device
    remedies: Remedies
    checkpoints: list[Checkpoint] = []
    """Candidates to resume from, in order of preference."""
    resume_from: Path | None = None
    init_from: Path | None = None
    """Both apply only if none of `checkpoints` is valid."""
    passed: Path | None = None
    """A checkpoint of an earlier attempt that passed an early-stop check."""
    evaluation_history: Path | None = None
    interface: Path | None = None
    """The policy directory with the contract, manifest and metadata that the run trained with."""
    task_sources: list[str] = []
    """See `TaskInfo.sources`."""


class EvalSpec(SkillSpec):
    kind: Literal["eval"] = "eval"
    checkpoint: Path | None
    """Provides the curriculum stage, and the policy if `onnx` is None. None: the final stage."""
    onnx: Path | None
    remedies: Remedies
    """The remedies of the training attempt. Its env count is the maximum for evaluation."""
    trained_physics: str | None
    seed: int = 1_000_003
    verdict_only: bool = False
    """Stop at the first failed case, skip rendering, and run the baseline only after a pass."""
    test_is_sound: bool = False
    """The zero-action baseline is known to fail, so `verdict_only` skips it."""
    probe: bool = False
    """Evaluate the baseline fully, and the policy on one episode per case as a smoke test."""
    code: str | None = None
    """`RunState.evaluation_code` if `onnx` is the run's policy, whose verdict is then stored."""
    contract: Path | None = None
    """The contract of a stale run, which today's task must still fulfil."""
    recovery: "EvalSpec | None" = None
    """Evaluate the handover to this policy and back, instead of the skill's success test."""


class CatalogSpec(Record):
    kind: Literal["catalog"] = "catalog"
    tasks_folder: Path
    fatal_files: dict[str, str] = {}
    """The error message for each file whose import crashed an earlier catalog job."""
    wanted_tasks: list[str]
    override_keys: list[str]


class GpuProbeSpec(Record):
    kind: Literal["gpu_probe"] = "gpu_probe"


JobSpec = Annotated[TrainSpec | EvalSpec | CatalogSpec | GpuProbeSpec, Field(discriminator="kind")]
