"""Workspace-level and scheduler-level records."""

import os

from orchestrator.errors import UserError
from orchestrator.manifest.skill import Skill
from orchestrator.state.job_specs import Device
from orchestrator.state.paths import QueuePaths
from orchestrator.state.record import Record, RecordPart


class LastQueue(Record):
    """The default queue of commands that receive no manifest argument."""

    manifest: str
    """A file name without a directory, so that the workspace can be moved."""
    profile: str | None


class QueueOwner(LastQueue):
    """The manifest and profile that a queue's directories belong to."""


class KnownGpu(Record):
    """A GPU that this workspace has used. If it is missing, the queue does not use the CPU."""

    uuid: str
    name: str


class EnvLimit(RecordPart):
    envs: int
    too_many: int
    """The smallest env count that ran out of memory."""


class EnvLimitCache(Record):
    """Env counts that succeeded after an out-of-memory failure, by footprint and device."""

    known: dict[str, EnvLimit] = {}

    def set_limit(self, footprint: str, device: str, limit: EnvLimit) -> None:
        """Store `limit` for the footprint and device."""
        self.known[f"{footprint}@{device}"] = limit

    def invalidate_if_disproved(self, footprint: str, device: str, env_count: int) -> None:
        """Delete the limit if training succeeded with an `env_count` that it predicts to fail."""
        limit = self.known.get(f"{footprint}@{device}")
        if limit and env_count >= limit.too_many:
            del self.known[f"{footprint}@{device}"]

    def get_env_count(self, skill: Skill, device: str) -> int:
        """Return the cached env count if `skill.num_envs` is known to run out of memory."""
        limit = self.known.get(f"{skill.footprint}@{device}")
        if limit and skill.num_envs >= limit.too_many and limit.envs >= skill.min_envs:
            return limit.envs
        return skill.num_envs


class Plan(Record):
    """The skills of the last valid manifest, which apply while the file is invalid."""

    skills: list[Skill]


class GpuInfo(RecordPart):
    uuid: str
    name: str
    label: str


class SchedulerState(Record):
    """Written by the scheduler. Its lock, not this record, shows whether it is running."""

    pid: int
    birth: str
    device: Device
    gpus: list[GpuInfo] = []
    slurm: bool = False
    lanes: int = 1
    host: str = ""
    heartbeat: int | None = None
    """Incremented by a Slurm scheduler, for hosts that cannot observe its lock."""
    accepted: bool = False
    """The manifest passed validation."""
    only: list[str] | None = None
    waiting: str | None = None
    """The reason why no job is starting."""
    manifest_error: str | None = None
    problems: list[str] = []

    @property
    def may_run_elsewhere(self) -> bool:
        """Whether a Slurm scheduler on another host wrote this record."""
        return self.heartbeat is not None and self.host != os.uname().nodename


def validate_queue_owner(paths: QueuePaths) -> None:
    """Raise UserError if another existing manifest uses the directories of this queue's name."""
    owner = QueueOwner.read(paths.owner) or LastQueue.read(paths.workspace.last_queue)
    if not owner or owner.manifest == paths.manifest.name or not paths.journal.exists():
        return
    other = QueuePaths(paths.manifest.with_name(owner.manifest), owner.profile)
    if other.name == paths.name and other.manifest.is_file():
        raise UserError(
            f"{paths.manifest.name} and {owner.manifest} would share the queue '{paths.name}' and "
            f"replace each other's policies. Nothing was changed. Rename {paths.manifest.name}."
        )
