"""The `queue` command with the fake worker.

Writing a marker fails while the file `disk-full` exists, and the file `next-day` advances the
clock of `--until` by 24 hours.
"""

import errno
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from orchestrator import cli

if {"run", "retry", "check", "eval", "add", "promote"} & set(
    sys.argv
):  # The other commands start no job.
    from orchestrator.cli import launch
    from orchestrator.executors import local
    from orchestrator.scheduler import evaluation_pool, shutdown, waiting
    from orchestrator.state.marker import Marker

    def write_marker(marker, path, write=Marker.write):
        if Path("disk-full").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(marker, path)

    def get_time():
        return time.time() + (24 * 3600 if Path("next-day").exists() else 0)

    Marker.write = write_marker
    shutdown.time = SimpleNamespace(time=get_time)
    launch.QUEUE_COMMAND = (sys.executable, "-P", "-m", "support.fakes.command")
    local.WORKER_MODULE = "support.fakes.worker"
    evaluation_pool.REPORT_COMMAND = ("true",)
    waiting.RETRY_SECONDS = 0.05
if state_path := os.environ.get("FAKE_NVML_STATE"):
    from support.fakes import fake_nvml

    fake_nvml.install_fake_nvml(Path(state_path))
cli.main()
