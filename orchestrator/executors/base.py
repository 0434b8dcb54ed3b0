"""The protocols that every back end implements. No method blocks the scheduler's event loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from orchestrator.executors.exit_info import JobExitInfo
from orchestrator.executors.local import LocalJob
from orchestrator.executors.slurm.job import SlurmJob
from orchestrator.state.events import AttemptStarted
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import JobPaths, QueuePaths


class Job(Protocol):
    """A submitted job. The three requests return False until they have been delivered."""

    directory: JobPaths

    @property
    def alive(self) -> bool:
        """The job is queued or running."""

    @property
    def queued(self) -> bool:
        """The job is waiting for resources, so its lack of progress is not a hang."""

    def adopt(self) -> None:
        """Take over the job from a scheduler that has exited."""

    def request_stop(self) -> bool:
        """Request a checkpoint and an exit at the end of the current iteration."""

    def request_stack_dump(self) -> bool:
        """Request that the worker write its thread stacks to a file."""

    def kill(self) -> bool:
        """Request that the worker and its subprocesses be killed."""

    def get_exit_info(self, started: AttemptStarted, memory_limit: int | None) -> JobExitInfo:
        """Return how the job ended. Call it once `alive` is False."""


class Executor(Protocol):
    async def validate(self) -> None:
        """Raise UserError for a configuration error that waiting cannot fix."""

    async def get_unavailable_reason(self) -> str | None:
        """Return why no job can be submitted now, or None."""

    def submit_job(
        self,
        directory: JobPaths,
        spec: TrainSpec,
        *,
        on_submit: Callable[[str | None], None],
        held_locks: Sequence[int],
        env: Mapping[str, str],
        memory_limit: int | None,
    ) -> Job:
        """Submit a job. `on_submit` receives its Slurm name, if any, before a worker can start."""

    def close(self) -> None:
        """Release the executor's resources. Its jobs keep running."""


def get_job(paths: QueuePaths, started: AttemptStarted) -> Job:
    """Return the job of the attempt that `started` records."""
    directory = paths.get_attempt_paths(started.skill, started.number)
    return SlurmJob(directory, started.slurm_name) if started.slurm_name else LocalJob(directory)
