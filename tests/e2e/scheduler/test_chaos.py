"""The real scheduler, killed at random moments. CHAOS_KILLS and CHAOS_SEED choose the run."""

import hashlib
import os
import random
import signal
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from support.fakes.fake_nvml import use_fake_gpus
from support.workspace import FakeWorkerWorkspace, read_json, wait_until

from orchestrator.executors.local import LocalJob
from orchestrator.state.paths import JobPaths

KILL_COUNT = int(os.environ.get("CHAOS_KILLS", 12))
SEED = int(os.environ.get("CHAOS_SEED", 1))
SKILLS = [f"skill-{number}" for number in range(12)]
ITERATIONS = 10
COMMANDS = ("runs", "gc", "prioritize", "cancel", "promote")
COMMAND_PROBABILITY = 0.25
KILL_TARGETS = {
    "scheduler": {"scheduler"},
    "worker": {"job"},
    "scheduler and worker": {"scheduler", "job"},
    "everything": {"scheduler", "job", "fork server"},
}


def kill_processes(workspace, scheduler, roles):
    """Kill the processes that have one of `roles`, and return whether each role had a process."""
    jobs = {read_json(path).get("pid") for path in workspace.root.glob("logs/*/*/*/process.json")}
    killed = set()
    for process in workspace.list_processes():
        role = "job" if process.pid in jobs else "fork server"
        role = "scheduler" if process.pid == scheduler.pid else role
        if role in roles:
            with suppress(psutil.NoSuchProcess):
                process.kill()
                killed.add(role)
    return killed == roles


def assert_markers_have_policies(workspace):
    for name in SKILLS:
        if marker := read_json(workspace.get_marker_path(name)):
            policy = (workspace.get_policy_directory(name) / "policy.onnx").read_bytes()
            assert policy == f"{name} after {ITERATIONS}".encode()
            assert hashlib.sha256(policy).hexdigest() == marker["onnx_sha256"]


def assert_each_skill_finished_once(workspace):
    starts = "".join(path.read_text() for path in workspace.root.parent.glob("skill-*")).split()
    assert not any(
        "OVERLAP" in path.read_text() for path in workspace.root.parents[1].glob("device-*")
    )
    assert "OVERLAP" not in starts
    for name, skill in workspace.get_skills().items():
        assert (skill["state"], skill["iteration"]) == ("done", ITERATIONS)
        directories = [
            workspace.get_attempt_directory(name, attempt["number"])
            for attempt in skill["attempts"]
        ]
        finished = [f for f in directories if read_json(f / "result.json").get("outcome") == "done"]
        assert finished == directories[-1:]
        assert {attempt["outcome"] for attempt in skill["attempts"][:-1]} <= {"interrupted"}
        assert starts.count(name) <= len(directories)
        assert {attempt["run"] for attempt in skill["attempts"]} == {skill["run"]}


def start_random_command(workspace, rng):
    """Start a command beside the scheduler. It is among the processes that may be killed."""
    name = rng.choice(SKILLS)
    command = rng.choice(COMMANDS)
    arguments = [] if command == "gc" else [name]
    if command == "promote":
        finished = sorted(workspace.root.glob("queue/skills/runs/*/*/training.json"))
        run_directory = rng.choice(finished).parent if finished else Path(name, "none")
        arguments = [run_directory.parent.name, run_directory.name]
    return workspace.start_command(command, *arguments, "--manifest=skills.yaml")


def resume_cancelled_skills(workspace, command):
    """Also publishes again if a `promote` was killed."""
    for process in workspace.commands:
        assert process.wait() in (0, 2, -signal.SIGKILL) and "Traceback" not in process.output()
    if any(skill["cancelled"] for skill in workspace.get_skills().values()):
        workspace.run_command("retry")
    if any(skill["state"] == "pending" for skill in workspace.get_skills().values()):
        workspace.run_command(*command)


def wait_for_start(workspace, scheduler, with_job):
    def has_started():
        if read_json(workspace.root / "queue/skills/scheduler.json").get("pid") != scheduler.pid:
            return False
        paths = workspace.root.glob("logs/*/*/*/process.json")
        return not with_job or any(LocalJob(JobPaths(path.parent)).alive for path in paths)

    wait_until(lambda: scheduler.poll() is not None or has_started())


def run_with_kills(workspace, command, rng, kills):
    workspace.write_manifest(
        {name: {} for name in SKILLS}, {"iterations": ITERATIONS, "set": {"seconds": 0.01}}
    )
    scheduler = workspace.start_command(*command)
    while kills.total() < KILL_COUNT:
        target = min(KILL_TARGETS, key=kills.__getitem__)  # Every target gets an equal number.
        if rng.random() < COMMAND_PROBABILITY:
            start_random_command(workspace, rng)
        # The delay starts once the scheduler is up or, for most kills, once a job is running.
        # Otherwise a slow machine would spend every delay on start-up.
        wait_for_start(workspace, scheduler, "job" in KILL_TARGETS[target] or rng.random() < 0.5)
        time.sleep(rng.uniform(0, 0.6))
        kills[target] += kill_processes(workspace, scheduler, KILL_TARGETS[target])
        assert_markers_have_policies(workspace)
        if "scheduler" in KILL_TARGETS[target]:
            scheduler.wait()
        if scheduler.poll() == -9:
            scheduler = workspace.start_command(*command)
        elif scheduler.poll() is not None:
            break
    workspace.wait_for_exit(scheduler)
    resume_cancelled_skills(workspace, command)


@pytest.mark.slow
@pytest.mark.parametrize("slot_count", [1, 2])
def test_random_kills_cause_no_overlap_no_repeat_and_no_false_marker(
    tmp_path, fake_nvml, slot_count
):
    command = ["run", "skills.yaml", "--gpus=0,1" if slot_count == 2 else "--device=cpu"]
    rng = random.Random(SEED)
    kills = Counter()
    rounds = 0
    while kills.total() < KILL_COUNT:
        rounds += 1
        with closing(FakeWorkerWorkspace(tmp_path / str(rounds))) as workspace:
            workspace.env["FAKE_DEVICE_DIRECTORY"] = str(tmp_path)
            if slot_count == 2:
                use_fake_gpus(workspace, fake_nvml)
            run_with_kills(workspace, command, rng, kills)
            assert_markers_have_policies(workspace)
            assert_each_skill_finished_once(workspace)
    print(f"\n{kills.total()} kills over {rounds * len(SKILLS)} skills: {dict(kills)}")
    assert len(list(tmp_path.glob("device-*"))) == slot_count
