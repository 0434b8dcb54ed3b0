"""The paths of all files in a workspace. The file names are part of the stored format."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class _ChildPath:
    """A descriptor for `relative_path` under the directory in the owner's `parent` attribute."""

    relative_path: str
    parent: str = "root"

    def __get__(self, instance: object, owner: type | None = None) -> Path:
        return getattr(instance, self.parent) / self.relative_path


@dataclass(frozen=True)
class DirectoryPaths:
    root: Path


class Workspace(DirectoryPaths):
    """The directory that contains a manifest."""

    tasks = _ChildPath("tasks")
    retry_policies = _ChildPath("retry_policies")
    shared_state = _ChildPath("queue/.workspace")
    """State that all queues of the workspace share."""
    last_queue = _ChildPath("last.json", parent="shared_state")
    known_gpu = _ChildPath("gpu.json", parent="shared_state")
    catalog = _ChildPath("catalog.json", parent="shared_state")
    env_limits = _ChildPath("fits.json", parent="shared_state")

    def get_motion_path(self, key: str) -> Path:
        """Return the cache file of a converted motion."""
        return self.shared_state / "motions" / f"{key}.npz"

    def get_device_lock_path(self, gpu_uuid: str | None) -> Path:
        """Return the machine-wide lock of a GPU, or the workspace's CPU lock for None."""
        if gpu_uuid is None:
            return self.shared_state / "cpu.lock"
        # TMPDIR is not used, because it may differ between two users of the same GPU.
        return Path("/tmp") / f"mjlab-queue-{gpu_uuid.replace('/', '-')}.lock"


class SlurmPaths(DirectoryPaths):
    """submitit's files, and the files that replace locks and signals between hosts."""

    job_id_file = _ChildPath("submitted")
    start_lock = _ChildPath("taken")
    report = _ChildPath("report.json")

    def get_request_path(self, action: str) -> Path:
        """Return the file whose existence requests `action` from the node."""
        return self.root / f"please-{action}"

    def list_error_logs(self) -> list[Path]:
        """Return the stderr logs that Slurm wrote for the job."""
        return sorted(self.root.glob("*_log.err"))


class PolicyPaths(DirectoryPaths):
    """The files of an exported policy."""

    onnx = _ChildPath("policy.onnx")
    checkpoint = _ChildPath("checkpoint.pt")
    contract = _ChildPath("contract.json")
    runtime_manifest = _ChildPath("manifest.json")
    metadata = _ChildPath("metadata.json")
    """The ONNX metadata, recorded with a run's first checkpoint."""
    training = _ChildPath("training.json")
    evaluation = _ChildPath("evaluation.json")
    gif = _ChildPath("rollout.gif")
    worst_gif = _ChildPath("worst.gif")


class JobPaths(DirectoryPaths):
    """The files through which the scheduler and one job communicate."""

    spec = _ChildPath("spec.json")
    log = _ChildPath("output.log")
    alive_lock = _ChildPath(".alive")
    process = _ChildPath("process.json")
    exit = _ChildPath("exit.json")
    progress = _ChildPath("progress.json")
    curves = _ChildPath("curves.jsonl")
    result = _ChildPath("result.json")
    catalog = _ChildPath("catalog.json")
    stacks = _ChildPath("stacks.txt")
    params = _ChildPath("params")
    staging = _ChildPath(".saving/unverified")
    """mjlab's runners name their ONNX file after this directory."""
    checked_checkpoint = _ChildPath("check/checkpoint.pt")
    """The checkpoint of the latest early-stop check."""
    passed_checkpoint = _ChildPath("passed.pt")
    """The best checkpoint that passed an early-stop check."""

    @property
    def policy(self) -> PolicyPaths:
        """The exported policy, before it is published."""
        return PolicyPaths(self.root / "policy")

    @property
    def early_stop_check(self) -> "JobPaths":
        """The job of the latest early-stop check."""
        return JobPaths(self.checked_checkpoint.parent)

    @property
    def slurm(self) -> SlurmPaths:
        """The files of the Slurm submission."""
        return SlurmPaths(self.root / "slurm")

    @property
    def has_job_files(self) -> bool:
        """Whether a job has been started or submitted in this directory."""
        files = [self.log, self.process, self.slurm.start_lock, self.slurm.job_id_file]
        return any(map(Path.exists, [*files, self.get_event_path("started")]))

    def get_event_path(self, event: str) -> Path:
        """Return the copy of the attempt's `started` or `ended` event."""
        return self.root / f"{event}.json"

    def find_log(self) -> Path | None:
        """Return the worker's log, or Slurm's error log if no worker started."""
        return self.log if self.log.exists() else min(self.slurm.list_error_logs(), default=None)

    def get_checkpoint_path(self, iterations: int) -> Path:
        """Return the path in rsl_rl's naming, which uses the last completed iteration's index."""
        return self.root / f"model_{iterations - 1}.pt"

    def list_checkpoints(self) -> dict[int, Path]:
        """Return the existing checkpoints by their count of completed iterations."""
        paths = {path.stem.removeprefix("model_"): path for path in self.root.glob("model_*.pt")}
        return {int(index) + 1: path for index, path in paths.items() if index.isdecimal()}


@dataclass(frozen=True)
class QueuePaths:
    """The files of one queue, which is a manifest with an optional profile."""

    manifest: Path
    """An absolute path."""
    profile: str | None
    dry_run: bool = False
    """Redirect all output to `dry_run_root`, for `queue check`."""

    journal = _ChildPath("journal.jsonl", parent="state")
    scheduler_lock = _ChildPath(".scheduler.lock", parent="state")
    scheduler = _ChildPath("scheduler.json", parent="state")
    detached_log = _ChildPath("scheduler.log", parent="state")
    plan = _ChildPath("plan.json", parent="state")
    owner = _ChildPath("owner.json", parent="state")
    report = _ChildPath("report.html", parent="policies")
    grid = _ChildPath("grid.gif", parent="policies")
    report_cache = _ChildPath(".report", parent="logs")

    @cached_property
    def name(self) -> str:
        """The manifest's stem, followed by `.<profile>` if there is one."""
        return self.manifest.stem + (f".{self.profile}" if self.profile else "")

    @cached_property
    def workspace(self) -> Workspace:
        """The workspace that contains the manifest."""
        return Workspace(self.manifest.parent)

    @property
    def dry_run_root(self) -> Path:
        """The output directory of `queue check`."""
        return self.workspace.root / "logs" / self.name / ".check"

    @cached_property
    def state(self) -> Path:
        """The directory of the journal and the markers."""
        return self._get_output_directory("queue")

    @cached_property
    def logs(self) -> Path:
        """The directory of the attempts."""
        return self._get_output_directory("logs")

    @cached_property
    def policies(self) -> Path:
        """The directory of the published policies and the report."""
        return self._get_output_directory("policies")

    @cached_property
    def runs(self) -> Path:
        """The directory of the finished runs' policies, with a subdirectory for each skill."""
        return self.state / "runs"

    @property
    def bundle(self) -> Path:
        """The default output directory of `queue bundle`."""
        return self.workspace.root / "bundles" / self.name

    def get_run_paths(self, skill: str, run_id: str) -> PolicyPaths:
        """Return the files of a finished run's policy."""
        return PolicyPaths(Path(f"{self.runs}/{skill}/{run_id}"))  # Faster than joining segments.

    def get_evaluation_paths(self, skill: str, run_id: str, key: str) -> PolicyPaths:
        """Return the record and the GIFs of one evaluation of a run."""
        return PolicyPaths(Path(f"{self.runs}/{skill}/{run_id}/evaluations/{key}"))

    def get_replaced_marker_path(self, skill: str) -> Path:
        """Return the name that the marker has while the published files are being replaced."""
        return self.state / f".{skill}.replaced"

    def get_marker_path(self, skill: str) -> Path:
        """Return the marker file. A dry run's has another suffix, so that `*.done` excludes it."""
        return self.state / f"{skill}.{'checked' if self.dry_run else 'done'}"

    def list_markers(self) -> list[Path]:
        """Return the existing marker files."""
        return list(self.state.glob("[!.]*.done"))

    def get_skill_log_directory(self, skill: str) -> Path:
        """Return the parent directory of the skill's attempts."""
        return self.logs / skill

    def get_attempt_paths(self, skill: str, number: int) -> JobPaths:
        """Return the job files of attempt `number`, which counts from 1."""
        return JobPaths(self.logs.joinpath(skill, str(number)))

    def get_evaluation_log_path(self, skill: str) -> Path:
        """Return the log of the skill's latest evaluation."""
        return self.logs.joinpath(skill, "evaluation.log")

    def get_handover_gif_path(self, walker: str, recovery: str) -> Path:
        """Return the GIF of the handover test between two skills."""
        return self.logs.joinpath(walker, f"handover-{recovery}.gif")

    def get_evaluation_failure_path(self, skill: str) -> Path:
        """Return the skill's `EvaluationFailure` file."""
        return self.logs.joinpath(skill, "evaluation-failure.json")

    def get_evaluation_history_path(self, skill: str) -> Path:
        """Return the file with one line for each evaluation of the skill or its checkpoints."""
        return self.logs.joinpath(skill, "evaluations.jsonl")

    def get_policy_paths(self, skill: str) -> PolicyPaths:
        """Return the files of the skill's published policy."""
        return PolicyPaths(self.policies / skill)

    def _get_output_directory(self, kind: str) -> Path:
        return self.dry_run_root / kind if self.dry_run else self.workspace.root / kind / self.name
