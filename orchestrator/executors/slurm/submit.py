"""Submits one job and prints its ID. A subprocess, because submitit blocks and edits os.environ."""

import json
import os
import shlex
import sys
from pathlib import Path

import submitit

from orchestrator.executors.slurm.node import run_on_node
from orchestrator.state.paths import JobPaths


def main(name: str, job_directory: str, workspace: str, worker_module: str, flags: str) -> None:
    """Submit the job in `job_directory`. `flags` is a JSON object of sbatch options."""
    # -P keeps the workspace, with its queue/ directory, off the import path.
    python = f"{shlex.quote(sys.executable)} -P"
    executor = submitit.SlurmExecutor(JobPaths(Path(job_directory)).slurm.root, python=python)
    parameters = {key: True if value == "" else value for key, value in json.loads(flags).items()}
    executor.update_parameters(job_name=name, additional_parameters=parameters)
    # clean_env removes the variables of an enclosing Slurm job, but also those of the cluster.
    cluster_env = {key: value for key, value in os.environ.items() if key.startswith("SLURM_CONF")}
    with submitit.helpers.clean_env():
        os.environ.update(cluster_env)
        try:
            job = executor.submit(run_on_node, Path(job_directory), Path(workspace), worker_module)
        except (submitit.core.utils.FailedJobError, OSError) as error:
            sys.exit(1 if error.__cause__ else str(error))  # submitit has printed sbatch's stderr.
    print(job.job_id)


if __name__ == "__main__":
    main(*sys.argv[1:])
