"""A hung job is killed while another part of the scheduler is waiting."""

import os

import psutil
from support.fakes.fake_nvml import use_fake_gpus
from support.workspace import wait_for_output, wait_until

from orchestrator.state.job_results import Progress
from orchestrator.state.paths import JobPaths

RUN_ON_TWO_GPUS = ("run", "skills.yaml", "--gpus=0,1")
HANGS = {"stall_timeout": "0.1s", "set": {"hold_1": "go", "hang_1": True}}


def test_watchdog_fires_during_a_task_import(fake_workspace, fake_nvml):
    use_fake_gpus(fake_workspace, fake_nvml).write_manifest({"hangs": HANGS})
    scheduler = fake_workspace.start_command(*RUN_ON_TWO_GPUS)
    fake_workspace.wait_for_pid("hangs")
    (fake_workspace.root / "tasks/hold-import").touch()
    wait_until((fake_workspace.root / "importing").exists)
    (fake_workspace.root / "go").touch()
    wait_for_output(scheduler, "hangs: hang")
    (fake_workspace.root / "tasks/hold-import").unlink()
    fake_workspace.wait_for_exit(scheduler)
    assert fake_workspace.get_all_outcomes() == {"hangs": ["hang", "done"]}


def test_watchdog_fires_while_the_disk_is_full(fake_workspace, fake_nvml):
    use_fake_gpus(fake_workspace, fake_nvml).write_manifest({"hangs": HANGS, "publishes": {}})
    (fake_workspace.root / "disk-full").touch()
    scheduler = fake_workspace.start_command(*RUN_ON_TWO_GPUS)
    fake_workspace.wait_for_wait_reason("No space left")
    (fake_workspace.root / "go").touch()
    wait_for_output(scheduler, "hangs: hang")
    (fake_workspace.root / "disk-full").unlink()
    fake_workspace.wait_for_exit(scheduler)
    assert fake_workspace.get_all_outcomes() == {"hangs": ["hang", "done"], "publishes": ["done"]}


def test_watchdog_fires_while_the_slurm_controller_does_not_respond(fake_workspace, tmp_path):
    # Each fake command records its PID and never returns, except for `sbatch --test-only`.
    script = '#!/bin/sh\n[ "$1" = --test-only ] && exit\necho $$ >>"$0.pids"\nexec sleep 600\n'
    for name in ("sbatch", "squeue", "scancel", "srun"):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    fake_workspace.env["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    fake_workspace.write_manifest({"hangs": HANGS}, slurm={"gpus": 0})
    fake_workspace.start_command("run", "skills.yaml", "--executor=slurm")
    pid_files = [tmp_path / f"{name}.pids" for name in ("sbatch", "squeue", "scancel")]
    wait_until(pid_files[0].exists)

    job = JobPaths(fake_workspace.get_attempt_directory("hangs"))  # The test acts as the node.
    job.slurm.start_lock.mkdir()
    Progress(phase="train", start_iteration=0, iteration=1).write(job.progress)
    wait_until(job.slurm.get_request_path("kill").exists)
    for path in pid_files:
        wait_until(path.exists)
        first_pid = wait_until(path.read_text).split()[0]
        assert psutil.pid_exists(int(first_pid)), f"the watchdog waited for {path.stem} to time out"
