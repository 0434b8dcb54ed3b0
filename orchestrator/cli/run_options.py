"""The options of a scheduler run, shared by `run`, `run --detach`, `check` and `retry`."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from orchestrator.cli import selection
from orchestrator.errors import UserError
from orchestrator.manifest.loader import read_slurm_settings
from orchestrator.scheduler.slots import Placement
from orchestrator.state.paths import QueuePaths
from orchestrator.state.workspace import SchedulerState
from orchestrator.system.device import parse_gpu_list, select_gpu


@dataclass(frozen=True)
class RunOptions:
    """Each field is the command-line option of the same name, or None if it was not given."""

    manifest: Path
    profile: str | None = None
    only: list[str] | None = None
    device: str | None = None
    gpus: str | None = None
    executor: str | None = None
    until: str | None = None

    def to_arguments(self) -> list[str]:
        """Return the arguments of an equivalent `queue run`."""
        scalars = {key: value for key, value in vars(self).items() if isinstance(value, str)}
        options = [f"--{key}={value}" for key, value in scalars.items()]
        options += [f"--only={name}" for name in self.only or []]
        return [str(self.manifest.absolute()), *options]

    def with_devices_of(self, previous: SchedulerState) -> Self:
        """Return a copy that trains where the scheduler `previous` did."""
        if previous.slurm:
            return replace(self, executor="slurm")
        gpus = ",".join(gpu.uuid for gpu in previous.gpus)
        return replace(self, device=previous.device, gpus=gpus or None)

    def resolve_queue(self) -> tuple[QueuePaths, Placement]:
        """Return the queue and the devices that these options select on this machine."""
        placement = self._select_placement()
        on_cpu = placement.device == "cpu"
        return selection.get_queue_paths(self.manifest, self.profile, on_cpu), placement

    def _select_placement(self) -> Placement:
        workspace = selection.get_workspace(self.manifest)
        if self.executor == "slurm":
            if self.gpus is not None or self.device:
                raise UserError("with --executor slurm, the manifest's slurm.gpus sets the device")
            return Placement(slurm=read_slurm_settings(self.manifest))
        if self.gpus is not None:
            if self.device == "cpu":
                raise UserError("--gpus and --device cpu are mutually exclusive")
            return Placement(parse_gpu_list(self.gpus))
        gpu = select_gpu(workspace, self.device)
        return Placement([gpu] if gpu else [])


def parse_until(raw_value: str, now: datetime) -> datetime:
    """Return the first occurrence after `now` of the time of day `raw_value`."""
    for pattern in ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"):
        try:
            time_of_day = datetime.strptime(raw_value.replace(" ", ""), pattern).time()
        except ValueError:
            continue
        deadline = datetime.combine(now, time_of_day)
        return deadline if deadline > now else deadline + timedelta(days=1)
    raise UserError(f"--until takes a time of day such as 08:00, not '{raw_value}'")
