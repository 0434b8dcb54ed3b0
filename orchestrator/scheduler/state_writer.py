"""The scheduler's state file, which `queue status` and `queue stop` read."""

import os
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from orchestrator.scheduler.slots import Placement
from orchestrator.state.workspace import GpuInfo, SchedulerState
from orchestrator.system.processes import get_start_id

HEARTBEAT_SECONDS = 5


class SchedulerStateWriter:
    def __init__(self, path: Path, placement: Placement, only: list[str] | None) -> None:
        self.state = SchedulerState(
            pid=os.getpid(),
            birth=get_start_id(os.getpid()) or "",
            host=os.uname().nodename,
            device=placement.device,
            gpus=[GpuInfo(**asdict(gpu)) for gpu in placement.gpus],
            slurm=placement.slurm is not None,
            lanes=placement.slurm.parallel if placement.slurm else len(placement.gpus) or 1,
            only=only,
        )
        self.enabled = False
        """Set once this scheduler has acquired the queue lock."""
        self._path = path
        self._written_json: str | None = None

    def write_state(self) -> None:
        """Write `state` if it has changed. The next call retries a failed write."""
        if self.enabled and (state_json := self.state.model_dump_json()) != self._written_json:
            with suppress(OSError):
                self.state.write(self._path, durable=False)
                self._written_json = state_json

    def update_heartbeat(self) -> None:
        """Advance the heartbeat, unless it is None."""
        heartbeat = int(time.monotonic() / HEARTBEAT_SECONDS)
        if self.state.heartbeat not in (None, heartbeat):
            self.state.heartbeat = heartbeat
            self.write_state()
