"""Command behaviour that needs no real training."""

import json
import subprocess
import sys

import pytest
from support.workspace import wait_until
from typer.testing import CliRunner

from orchestrator.cli import app

IMPORT_CHECK = """
import sys
from orchestrator.cli import main
for sys.argv[1:] in (["run", "skills.yaml"], ["status"], ["logs"], ["retry"], ["stop"], ["init"]):
    try:
        main()
    except SystemExit as stop:
        assert not stop.code, sys.argv
assert not {"torch", "mjlab", "mujoco", "warp", "numpy"} & sys.modules.keys()
"""


def test_no_command_imports_the_training_stack(fake_workspace):
    fake_workspace.write_manifest({"only": {}})
    fake_workspace.run_command()
    subprocess.run([sys.executable, "-P", "-c", IMPORT_CHECK], cwd=fake_workspace.root, check=True)


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "skills.yaml").write_text("mine")
    result = CliRunner().invoke(app, ["init", str(tmp_path)])
    assert "Kept your" in result.output
    assert (tmp_path / "skills.yaml").read_text() == "mine"
    assert (tmp_path / "tasks" / "microduck" / "__init__.py").is_file()
    assert not (tmp_path / "queue" / "__init__.py").exists()


def test_invalid_input_is_named_and_starts_nothing(fake_workspace):
    fake_workspace.write_manifest({"walk": {}}, profiles={"smoke": {}})
    assert "did you mean 'skills.yaml'" in fake_workspace.run_command(
        "run", "skill.yaml", expected_status=2
    )
    assert "did you mean 'smoke'" in fake_workspace.run_command(
        "run", "skills.yaml", "--profile=smok", expected_status=2
    )
    assert "did you mean 'walk'" in fake_workspace.run_command(
        "run", "skills.yaml", "--only=wlak", expected_status=2
    )
    assert not (fake_workspace.root / "logs").exists()


def test_shell_completion_lists_skill_names(fake_workspace):
    fake_workspace.write_manifest({"walk": {}, "wave": {}, "sit": {}})
    fake_workspace.env |= {"_QUEUE_COMPLETE": "complete_bash", "COMP_WORDS": "queue logs wa"}
    fake_workspace.env["COMP_CWORD"] = "2"
    assert fake_workspace.run_command("logs").split() == ["walk", "wave"]


def test_seconds_left_covers_only_the_selected_skills_and_their_dependencies(fake_workspace):
    endless = {"iterations": 10**6, "set": {"seconds": 0.02}}
    second = endless | {"needs": ["first"]}
    third = endless | {"needs": ["second"]}
    fake_workspace.write_manifest(
        {"first": endless, "second": second, "third": third, "other": endless}
    )
    fake_workspace.start_command("run", "skills.yaml", "--only", "third")
    fake_workspace.wait_for_iteration("first", 2)
    status = fake_workspace.get_status()
    selected = [skill["seconds_left"] for skill in status["skills"][:3]]
    assert status["seconds_left"] == pytest.approx(sum(selected))


def test_detach_keeps_an_empty_profile(fake_workspace):
    fake_workspace.write_manifest({"walk": {}}, profiles={"cpu": {}})
    fake_workspace.run_command("run", "skills.yaml", "--profile", "", "--detach")
    wait_until(lambda: list(fake_workspace.root.glob("queue/*/walk.done")))
    assert fake_workspace.get_status()["queue"] == "skills"


def test_non_ascii_skill_name_works_under_an_ascii_locale(fake_workspace):
    fake_workspace.write_manifest({"übung": {}})
    fake_workspace.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "?bung" in fake_workspace.run_command("status", "-m", "skills.yaml")
    assert "?bung: done" in fake_workspace.run_command()
    assert fake_workspace.get_marker_path("übung").exists()
    assert "on cpu" in fake_workspace.run_command("logs", "übung")
    output = fake_workspace.run_command("status", "--json")
    assert output.isascii()
    assert json.loads(output)["skills"][0]["name"] == "übung"


def test_retry_downgrade_resumes_a_failed_skill_with_fewer_envs(fake_workspace):
    hangs = {"max_attempts": 1, "stall_timeout": "0.1s", "set": {"hang_1": True}}
    fake_workspace.write_manifest({"walk": hangs | {"iterations": 2}})
    fake_workspace.run_command(expected_status=1)
    fake_workspace.run_command("retry", "walk", "--downgrade", "--nan-safe")
    retried = fake_workspace.get_skills()["walk"]["attempts"][1]
    assert (retried["num_envs"], retried["nan_safe"], retried["start_iteration"]) == (5, True, 1)
