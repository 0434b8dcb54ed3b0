"""Edits, stops and crashes while a queue trains real jobs."""

import os
import signal

import pytest
from support.workspace import get_outcomes, read_json, wait_until

pytestmark = pytest.mark.slow

HELD = {"iterations": 60, "set": {"env.gate": "go", "env.fault_iteration": 2}}
DROP_IN = """
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg, register_mjlab_task

cfg = load_env_cfg("Mjlab-Cartpole-Balance")
register_mjlab_task("Dropped-In", cfg, cfg, load_rl_cfg("Mjlab-Cartpole-Balance"))
"""


def test_new_files_and_manifest_edits_apply_at_the_next_job(workspace):
    workspace.write_manifest({"first": HELD, "second": HELD | {"set": {"env.gate": "go on"}}})
    scheduler = workspace.start_command()
    workspace.wait_for_iteration("first", 2)
    assert "already running" in workspace.run_command(expected_status=3)
    (workspace.root / "tasks" / "dropped.py").write_text(DROP_IN)
    (workspace.root / "tasks" / "broken.py").write_text("import nothing_like_it\n")
    skills = {"first": HELD, "second": HELD | {"set": {"env.gate": "go on"}}, "added": {}}
    workspace.write_manifest(skills, {"task": "Test-Cartpole"}, discover=True)
    (workspace.root / "go").touch()

    workspace.wait_for_iteration("second", 2)
    workspace.write_manifest_text("skills: [{task: Test-Cartpole, iteratoins: 3}]")
    assert "Sent to the running scheduler" in workspace.run_command(
        "retry", "first", "--num-envs", "4"
    )
    (workspace.root / "go on").touch()
    assert "did you mean 'iterations'" in workspace.wait_for_exit(scheduler)

    status = workspace.get_status()
    outcomes = {skill["name"]: get_outcomes(skill) for skill in status["skills"]}
    assert outcomes == {"first": ["done"] * 2} | {
        n: ["done"] for n in ("second", "added", "dropped-in")
    }
    assert read_json(workspace.get_marker_path("first"))["num_envs"] == 4
    assert any("broken.py" in line and "nothing_like_it" in line for line in status["problems"])


def test_stop_loses_no_iteration_and_corrupt_checkpoints_are_skipped(workspace):
    workspace.write_manifest({"long": HELD | {"checkpoint_every": "0.1s"}})
    assert "background" in workspace.run_command("run", "skills.yaml", "--detach")
    workspace.wait_for_iteration("long", 3)
    workspace.run_command("stop")
    [stopped] = workspace.get_skills()["long"]["attempts"]
    assert stopped["outcome"] == "interrupted"

    scheduler = workspace.start_command()
    workspace.wait_for_iteration("long", stopped["end_iteration"] + 4, number=2)
    scheduler.kill()
    os.killpg(workspace.wait_for_pid("long", 2), signal.SIGKILL)
    wait_until(lambda: workspace.get_skills()["long"]["state"] == "pending")
    saved = sorted(
        int(path.stem[6:]) for path in workspace.get_attempt_directory("long", 2).glob("model_*.pt")
    )
    truncated, zeroed = (
        workspace.get_attempt_directory("long", 2) / f"model_{index}.pt" for index in saved[-2:]
    )
    truncated.write_bytes(truncated.read_bytes()[:5000])
    with zeroed.open("r+b") as file:
        file.seek(20_000)
        file.write(bytes(1000))
    with (workspace.root / "queue/skills/journal.jsonl").open("ab") as journal:
        journal.write(b'{"format":1,"skill":"lo')

    (workspace.root / "go").touch()
    workspace.run_command()
    skill = workspace.get_skills()["long"]
    assert get_outcomes(skill) == ["interrupted", "interrupted", "done"]
    assert skill["attempts"][1]["start_iteration"] == stopped["end_iteration"]
    assert skill["attempts"][2]["start_iteration"] == saved[-3] + 1
    assert len(list(workspace.root.glob("logs/skills/long/*/model_*.pt"))) <= 14
