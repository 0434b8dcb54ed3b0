"""How a job ended, in terms common to all executors."""

from dataclasses import dataclass


@dataclass(frozen=True)
class JobExitInfo:
    exit_code: int | None
    peak_memory: int | None
    seconds: float
    killed_for_memory: bool
    withdrawn: bool = False
    """The job was cancelled before its worker started."""
    stopped_by_slurm: bool = False
    slurm_state: str | None = None
    """Set only if the node wrote no report."""
