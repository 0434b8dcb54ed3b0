"""Implements `Executor` for Slurm."""

import asyncio
import importlib.util
import json
import math
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.errors import UserError
from orchestrator.executors import local
from orchestrator.executors.slurm import client
from orchestrator.executors.slurm.job import SlurmJob
from orchestrator.executors.slurm.node import JOB_ENV_VARIABLE
from orchestrator.manifest.schema import Slurm
from orchestrator.state.atomic_io import write_text
from orchestrator.state.job_results import NodeReport
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import JobPaths

MAX_WARNING_SECONDS = 180
"""How long before its time limit a job is signalled to checkpoint."""
SUBMIT_TIMEOUT_SECONDS = 300
_SUBMIT_COMMAND = (sys.executable, "-P", "-m", "orchestrator.executors.slurm.submit")
_INVALID_FLAG = re.compile(
    "invalid|unrecognized|ambiguous|not available|be satisfied|exceeds", re.I
)


class SlurmExecutor:
    def __init__(self, workspace: Path, settings: Slurm) -> None:
        self.workspace = workspace
        resources = {
            "partition": settings.partition,
            "gres": f"gpu:{settings.gpus}" if settings.uses_gpu else None,
            "cpus-per-task": settings.cpus,
            "mem": f"{math.ceil(settings.memory / 2**20)}M" if settings.memory else None,
            "time": math.ceil(settings.time / 60),
        }
        self.flags = {key: value for key, value in resources.items() if value} | settings.options
        # The queue resumes a job itself, as a new attempt.
        self.flags |= {"no-requeue": "", "chdir": str(workspace), "export": "ALL"}
        self.flags["signal"] = f"TERM@{min(MAX_WARNING_SECONDS, math.ceil(settings.time / 4))}"
        self._test_submission: client.BackgroundCommand | None = None
        self._submit_error: str | None = None
        self._submit_error_expiry = -math.inf
        self._submitter = ThreadPoolExecutor(max_workers=1)  # One thread preserves the job order.

    async def validate(self) -> None:
        if not shutil.which("sbatch"):
            raise UserError("--executor slurm needs Slurm's commands, and sbatch was not found")
        if not importlib.util.find_spec("submitit"):
            raise UserError("--executor slurm needs submitit: pip install 'mjlab-queue[slurm]'")
        if "%" in str(self.workspace):
            raise UserError(f"Slurm expands '%' in the workspace path {self.workspace}")
        reason = await self.get_unavailable_reason()
        if reason and _INVALID_FLAG.search(reason):
            raise UserError(f"Slurm rejects the manifest's 'slurm' settings: {reason}")

    async def get_unavailable_reason(self) -> str | None:
        if time.monotonic() < self._submit_error_expiry:
            return self._submit_error
        test = self._test_submission  # All slots share one call.
        if test is None or test.expired:
            flags = [f"--{k}" if v == "" else f"--{k}={v}" for k, v in self.flags.items()]
            test = client.BackgroundCommand("sbatch", "--test-only", *flags, "--wrap=true")
            self._test_submission = test
        await asyncio.to_thread(test.join)
        return test.error

    def submit_job(
        self,
        directory: JobPaths,
        spec: TrainSpec,
        *,
        on_submit: Callable[[str | None], None],
        held_locks: Sequence[int],
        env: Mapping[str, str],
        memory_limit: int | None,
    ) -> SlurmJob:
        """Submit in the background. The node reads `memory_limit` from `spec`; no lock applies."""
        name_prefix = re.sub(r"[^A-Za-z0-9]+", "-", spec.skill.name)[:40]
        job = SlurmJob(directory, f"{name_prefix}.{os.urandom(6).hex()}")
        spec.write(directory.spec)
        directory.slurm.root.mkdir(exist_ok=True)
        on_submit(job.name)
        client.job_states.submit_times[job.name] = math.inf
        self._submitter.submit(self._run_sbatch, job, env)
        return job

    def close(self) -> None:
        self._submitter.shutdown(cancel_futures=True)

    def _run_sbatch(self, job: SlurmJob, env: Mapping[str, str]) -> None:
        slurm_paths = job.directory.slurm
        arguments = [job.name, str(job.directory.root), str(self.workspace), local.WORKER_MODULE]
        command = [*_SUBMIT_COMMAND, *arguments, json.dumps(self.flags)]
        environment = os.environ | {JOB_ENV_VARIABLE: json.dumps(dict(env))}
        try:
            job_id = client.run_command(*command, env=environment, timeout=SUBMIT_TIMEOUT_SECONDS)
            write_text(slurm_paths.job_id_file, job_id.strip())
            report = NodeReport.read(slurm_paths.report)
            if report and not report.began:  # It was withdrawn before Slurm could cancel it.
                client.run_command("scancel", "--me", f"--name={job.name}")
        except (client.SlurmCommandError, OSError) as error:
            self._submit_error = str(error)
            self._submit_error_expiry = time.monotonic() + client.POLL_SECONDS
            # A controller that did not respond may still have accepted the job.
            job.withdraw(f"[queue] the job could not be submitted: {error}\n")
        finally:
            client.job_states.submit_times[job.name] = time.monotonic()
