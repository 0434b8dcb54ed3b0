"""The entry point of a Slurm job: runs the worker and relays the scheduler's requests to it."""

import json
import os
import signal
import time
from pathlib import Path

from orchestrator.executors import local
from orchestrator.executors.slurm.job import acquire_start_lock
from orchestrator.state.job_results import ExitInfo, NodeReport
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import JobPaths
from orchestrator.system import memory

JOB_ENV_VARIABLE = "MJLAB_QUEUE_JOB_ENV"
"""Carries a skill's `env`, which may hold secrets and so is never written to a file."""
POLL_SECONDS = 0.5


def run_on_node(root: Path, workspace: Path, worker_module: str) -> None:
    """Run the job in the directory `root`, unless it was withdrawn, and write its report."""
    directory = JobPaths(root)
    report = NodeReport()
    # Preemption, scancel and the warning before the time limit all arrive as SIGTERM.
    signal.signal(signal.SIGTERM, lambda *_: setattr(report, "told_to_end", True))
    if not acquire_start_lock(directory):
        return
    spec = TrainSpec.read(directory.spec)
    assert spec
    kills_before = memory.read_oom_kill_count()
    env = json.loads(os.environ.pop(JOB_ENV_VARIABLE, "{}"))
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0") if spec.device == "cuda" else None
    executor = local.LocalExecutor(workspace, gpu, worker_module)
    job = executor.submit_job(directory, spec, env=env, memory_limit=spec.skill.memory_limit)
    undelivered = {"stop": job.request_stop, "stacks": job.request_stack_dump, "kill": job.kill}
    while job.alive:
        for request, deliver in undelivered.items():
            is_requested = directory.slurm.get_request_path(request).exists()
            if (is_requested or (request == "stop" and report.told_to_end)) and deliver():
                del undelivered[request]
                break  # One request for each poll, so that a stack dump completes before a kill.
        time.sleep(POLL_SECONDS)
    executor.close()
    if "kill" in undelivered:
        record = ExitInfo.read(directory.exit)
        limit = spec.skill.memory_limit
        report.killed_for_memory = memory.was_oom_killed(record, kills_before, limit)
    report.write(directory.slurm.report)
