"""Real Cartpole jobs through a real Slurm."""

from support.workspace import get_outcomes, read_json, wait_until

GATED = {"iterations": 400, "set": {"env.gate": "go"}}


def test_oom_and_nan_are_recovered_and_no_secret_is_stored(workspace, cluster, on_slurm):
    oversized = {"num_envs": 20, "memory_limit": "16GiB", "set": {"env.mib_per_env": 896}}
    nan = {"set": {"env.fault": "physics nan"}, "env": {"TOKEN": "s3cret-value"}}
    workspace.run_command(
        *on_slurm(workspace, {"oversized": oversized, "nan": nan}, {"iterations": 7})
    )
    oversized, nan = workspace.get_skills().values()
    assert (get_outcomes(oversized), oversized["num_envs"]) == (["host_oom", "done"], 14)
    assert (get_outcomes(nan), nan["attempts"][1]["start_iteration"]) == (["nan", "done"], 4)
    assert read_json(nan["marker"])["nan_safe"]
    assert len(cluster.list_jobs("oversized")) == len(cluster.list_jobs("nan")) == 2
    stored = [path for path in workspace.root.glob("[lqp]*/**/*") if path.is_file()]
    assert not [path for path in stored if b"s3cret-value" in path.read_bytes()]


def test_preemption_and_scancel_lose_no_iteration_and_count_as_no_attempt(
    workspace, cluster, on_slurm
):
    scheduler = workspace.start_command(
        *on_slurm(workspace, {"preempted": GATED | {"max_attempts": 1}})
    )
    workspace.wait_for_iteration("preempted", 5)
    cluster.run_command("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    workspace.wait_for_iteration("preempted", 6, number=2)
    wait_until(lambda: workspace.read_progress("preempted", 2)["seconds_per_iteration"])
    cluster.run_command("scancel", f"--name={cluster.list_jobs('preempted')[1][0]}")
    wait_until(workspace.get_attempt_directory("preempted", 3).exists)
    (workspace.root / "go").touch()
    workspace.wait_for_exit(scheduler)
    assert [state for _, state in cluster.list_jobs("preempted")[:2]] == ["PREEMPTED", "CANCELLED"]
    first, second, third = workspace.get_skills()["preempted"]["attempts"]
    assert [first["summary"], second["summary"]] == ["Stopped by Slurm"] * 2
    assert second["start_iteration"] == first["end_iteration"] >= 5
    assert third["start_iteration"] == second["end_iteration"] > first["end_iteration"]


def test_new_scheduler_adopts_running_and_queued_jobs(workspace, cluster, on_slurm):
    run = on_slurm(workspace, {"running": GATED, "waiting": {}}, cpus=2)
    killed = workspace.start_command(*run)
    workspace.wait_for_iteration("running", 5)
    wait_until((workspace.get_attempt_directory("waiting") / "slurm/submitted").exists)
    killed.kill()
    killed.wait()
    assert [skill["phase"] for skill in workspace.get_skills().values()] == ["train", "queued"]
    scheduler = workspace.start_command(*run)
    wait_until(lambda: "waiting: adopting" in scheduler.output())
    (workspace.root / "go").touch()
    workspace.wait_for_exit(scheduler)
    assert list(map(get_outcomes, workspace.get_skills().values())) == [["done"], ["done"]]
    assert len(cluster.list_jobs("running")) == len(cluster.list_jobs("waiting")) == 1
