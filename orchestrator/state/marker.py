"""A skill's `.done` file, which records a trained, exported and verified policy."""

from pathlib import Path

from orchestrator.manifest.skill import Skill
from orchestrator.state.atomic_io import compute_sha256, get_file_signature
from orchestrator.state.job_results import ExportInfo, GuardHits
from orchestrator.state.record import Record
from orchestrator.state.run_config import RunConfig
from retry_policies.records import Remedies


class Marker(Record, ExportInfo):
    skill: str
    task: str
    attempt: int
    finished: str
    """An ISO 8601 timestamp."""
    num_envs: int
    nan_safe: bool
    remedies: Remedies
    guard_hits: GuardHits
    set: dict[str, object]
    init_from: str | None = None
    device: str
    physics: str | None
    recipe: str
    code: str
    run_id: str = ""
    config: RunConfig | None = None
    """Both are absent in format 1."""
    earlier_code: list[str] = []
    """The other code digests with which the run trained."""
    data_files: list[tuple[str, str]] = []
    """Each path and hash that the task read during the run."""
    weights_id: str | None = None
    """The hash of the first export of these weights, if they were exported again."""
    onnx_signature: str | None = None
    """The `get_file_signature` of the published ONNX. A match avoids rehashing the file."""

    def matches_hash(self, onnx: Path) -> bool:
        """Return whether `onnx` exists and has the recorded content."""
        signature = get_file_signature(onnx)
        if signature is None:
            return False
        return signature == self.onnx_signature or compute_sha256(onnx) == self.onnx_sha256

    def reaches_target(self, skill: Skill) -> bool:
        """Return whether training reached the skill's iterations, or stopped early on the way."""
        stopped_early = self.early_stop and skill.early_stop.enabled
        return (self.budget if stopped_early else self.iterations) >= (skill.iterations or 0)
