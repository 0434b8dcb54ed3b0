"""Cluster failures on a real Slurm, with the fake worker."""

import json
import os
import shutil
from itertools import pairwise

import psutil
from support.workspace import get_outcomes, read_json, wait_until

ENDLESS = {"iterations": 10**6, "set": {"seconds": 0.1}}


def wrap_command(workspace, command, script):
    """Replace a Slurm command with a shell script, in which $real is the original."""
    path = workspace.root.parent / "bin" / command
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nreal={shutil.which(command)}\n{script}\n")
    path.chmod(0o755)
    workspace.env["PATH"] = f"{path.parent}:{os.environ['PATH']}"


def test_stop_checkpoints_a_running_job_and_cancels_a_queued_one(fake_workspace, cluster, on_slurm):
    scheduler = fake_workspace.start_command(
        *on_slurm(fake_workspace, {"running": ENDLESS, "queued": {}}, cpus=2)
    )
    fake_workspace.wait_for_iteration("running", 2)
    wait_until(lambda: cluster.list_jobs("queued"))
    fake_workspace.run_command("stop")
    fake_workspace.wait_for_exit(scheduler, expected_status=4)
    assert (
        read_json(fake_workspace.get_attempt_directory("running") / "result.json")["outcome"]
        == "interrupted"
    )
    assert [state for _, state in cluster.list_jobs("queued")] == ["CANCELLED"]
    assert [skill["state"] for skill in fake_workspace.get_skills().values()] == ["pending"] * 2


def test_time_limit_resumes_from_a_checkpoint(fake_workspace, on_slurm):
    fake_workspace.start_command(
        *on_slurm(fake_workspace, {"long": ENDLESS | {"max_attempts": 1}}, time="1m")
    )
    fake_workspace.wait_for_iteration("long", 1, number=2)
    first, second = fake_workspace.get_skills()["long"]["attempts"][:2]
    assert first["summary"] == "Stopped by Slurm"
    assert second["start_iteration"] == first["end_iteration"] > 0


def test_node_failure_does_not_count_as_an_attempt(fake_workspace, cluster, on_slurm):
    skill = {"set": {"hold_1": "never"}, "max_attempts": 1}
    scheduler = fake_workspace.start_command(*on_slurm(fake_workspace, {"skill": skill}))
    fake_workspace.wait_for_pid("skill")
    on_node = [
        process for process in fake_workspace.list_processes() if process.pid != scheduler.pid
    ]
    for process in on_node:
        process.suspend()
    cluster.run_command(
        "scontrol", "update", f"nodename={cluster.host}", "state=down", "reason=test"
    )
    for process in on_node:
        process.kill()
    cluster.run_command("scontrol", "update", f"nodename={cluster.host}", "state=resume")
    fake_workspace.wait_for_exit(scheduler)
    skill = fake_workspace.get_skills()["skill"]
    assert get_outcomes(skill) == ["interrupted", "done"]
    assert "NODE_FAIL" in skill["attempts"][0]["summary"]


def test_out_of_memory_state_downgrades_the_job(fake_workspace, on_slurm):
    # The state needs cgroups, which this cluster lacks, so the wrapper substitutes it for FAILED.
    wrap_command(fake_workspace, "squeue", '$real "$@" | sed s/FAILED/OUT_OF_MEMORY/')
    skill = {"num_envs": 4096, "set": {"hold_1": "never"}}
    scheduler = fake_workspace.start_command(*on_slurm(fake_workspace, {"heavy": skill}))
    worker = psutil.Process(fake_workspace.wait_for_pid("heavy"))
    wait_until(
        lambda: fake_workspace.read_progress("heavy").get("phase") == "train"
    )  # Not while importing.
    for process in (worker.parents()[1], worker.parent(), worker):
        process.kill()
    fake_workspace.wait_for_exit(scheduler)
    skill = fake_workspace.get_skills()["heavy"]
    assert (get_outcomes(skill), skill["num_envs"]) == (["host_oom", "done"], 2816)


def test_hung_job_is_killed_on_its_node(fake_workspace, on_slurm):
    skill = {"iterations": 2, "stall_timeout": "1s", "set": {"hang_1": True}}
    fake_workspace.run_command(*on_slurm(fake_workspace, {"hung": skill}))
    assert get_outcomes(fake_workspace.get_skills()["hung"]) == ["hang", "done"]


def test_controller_outage_pauses_submission_and_polling_is_rate_limited(
    fake_workspace, cluster, on_slurm
):
    wrap_command(fake_workspace, "squeue", 'date +%s >>../query_log; exec $real "$@"')
    skills = {"first": {"set": {"hold_1": "go"}}, "next": {"needs": "first"}}
    scheduler = fake_workspace.start_command(*on_slurm(fake_workspace, skills))
    fake_workspace.wait_for_pid("first")
    cluster.stop_daemon("slurmctld")
    query_log = fake_workspace.root.parent / "query_log"
    before = len(query_log.read_text().split())
    wait_until(lambda: len(query_log.read_text().split()) > before)
    (fake_workspace.root / "go").touch()
    wait_until(lambda: "Paused until Slurm accepts jobs" in fake_workspace.get_wait_reason())
    assert fake_workspace.get_marker_path("first").exists()
    cluster.start_controller()
    fake_workspace.wait_for_exit(scheduler)
    times = list(map(int, query_log.read_text().split()))
    assert all(later - earlier >= 15 for earlier, later in pairwise(times))
    assert list(map(get_outcomes, fake_workspace.get_skills().values())) == [["done"], ["done"]]


def test_scheduler_killed_during_submission_trains_nothing_twice(fake_workspace, cluster, on_slurm):
    # sbatch's parent is the submit process, whose parent is the scheduler.
    kill = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat) $PPID"
    once = f'[ "$1" = --test-only ] || ! mkdir ../killed || {kill}'
    wrap_command(fake_workspace, "sbatch", f'$real "$@" && {{ {once}; }} 2>/dev/null')
    run = on_slurm(fake_workspace, {"once": {}})
    fake_workspace.run_command(*run, expected_status=-9)
    fake_workspace.run_command(*run)
    assert get_outcomes(fake_workspace.get_skills()["once"]) == ["interrupted", "done"]
    assert (fake_workspace.root.parent / "skill-once").read_text().split() == ["once"]
    assert cluster.list_jobs("once")[0][1] != "RUNNING"


def test_invalid_partition_is_rejected_before_any_submission(fake_workspace, cluster, on_slurm):
    run = on_slurm(fake_workspace, {"lost": {}}, partition="nowhere")
    assert "invalid partition" in fake_workspace.run_command(*run, expected_status=2)
    assert not cluster.list_jobs("lost")


def test_scheduler_on_another_host_is_detected_by_its_heartbeat(fake_workspace, on_slurm):
    run = on_slurm(fake_workspace, {"shared": {}})
    state = fake_workspace.root / "queue/skills/scheduler.json"
    state.parent.mkdir(parents=True)
    other = {"pid": 1, "birth": "", "device": "cpu", "host": "login2", "heartbeat": 1}
    state.write_text(json.dumps(other))
    scheduler = fake_workspace.start_command(*run)
    wait_until(lambda: "scheduler on login2" in scheduler.output())
    state.with_suffix(".new").write_text(json.dumps(other | {"heartbeat": 2}))
    state.with_suffix(".new").replace(state)
    assert "is running on login2" in fake_workspace.wait_for_exit(scheduler, expected_status=3)
