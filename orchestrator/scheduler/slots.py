"""Slots. Each runs one job at a time: on the CPU, on a GPU, or through Slurm."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.executors.base import Executor
from orchestrator.executors.local import LocalExecutor
from orchestrator.executors.slurm.executor import SlurmExecutor
from orchestrator.manifest.schema import Slurm
from orchestrator.state.job_specs import Device
from orchestrator.state.paths import Workspace

if TYPE_CHECKING:
    from orchestrator.system.gpu import Gpu


@dataclass(frozen=True, eq=False)
class Slot:
    device_id: str
    executor: Executor
    local_executor: LocalExecutor
    """Imports tasks and probes the GPU. For a local slot it is `executor`."""
    device_lock: Path | None = None
    gpu: "Gpu | None" = None
    log_prefix: str = ""


@dataclass(frozen=True)
class Placement:
    """Where a run trains. With neither `gpus` nor `slurm`, on the CPU."""

    gpus: list["Gpu"] = field(default_factory=list)
    slurm: Slurm | None = None

    @property
    def device(self) -> Device:
        return "cuda" if self.gpus or (self.slurm and self.slurm.uses_gpu) else "cpu"

    def create_slots(self, workspace: Workspace) -> list[Slot]:
        """Return a slot for each job that may run concurrently."""
        if slurm := self.slurm:
            device_id = f"slurm:{slurm.partition or ''}:{slurm.gpus}:{slurm.memory}"
            executors = SlurmExecutor(workspace.root, slurm), LocalExecutor(workspace.root, None)
            return [Slot(device_id, *executors) for _ in range(slurm.parallel)]
        slots = [self._create_local_slot(workspace, gpu) for gpu in self.gpus]
        return slots or [self._create_local_slot(workspace, None)]

    def _create_local_slot(self, workspace: Workspace, gpu: "Gpu | None") -> Slot:
        uuid = gpu.uuid if gpu else None
        executor = LocalExecutor(workspace.root, uuid)
        lock = workspace.get_device_lock_path(uuid)
        log_prefix = f"{gpu.label}: " if gpu and len(self.gpus) > 1 else ""
        return Slot(uuid or "cpu", executor, executor, lock, gpu, log_prefix)

    def __str__(self) -> str:
        if self.slurm:
            return f"Slurm, {self.slurm.parallel} at a time"
        return " and ".join(gpu.name for gpu in self.gpus) or "the CPU"
