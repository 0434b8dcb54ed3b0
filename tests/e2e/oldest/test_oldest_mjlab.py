"""Behaviour specific to mjlab 1.3. `make test-oldest` also runs the failure recovery tests."""

import shutil
from importlib.metadata import version

import onnx
import pytest
import torch
from support.workspace import TESTS_DIRECTORY, get_outcomes, read_json


@pytest.fixture(autouse=True)
def require_oldest_mjlab():
    assert version("mjlab") == "1.3.0", "run these with `make test-oldest`"


def test_stock_robot_is_exported_evaluated_and_rendered_on_warp(workspace):
    evaluated = {"eval": {"episodes": 2, "frames": 4, "size": 64}, "accept": {"return": ">= 1000"}}
    go1 = {"task": "Mjlab-Velocity-Flat-Unitree-Go1", "set": {"env.episode_length_s": 0.2}}
    workspace.write_manifest({"go1": go1 | evaluated}, {"num_envs": 4, "iterations": 1})
    assert "native physics needs mjlab 1.6, and this is 1.3.0" in workspace.run_command()
    skill = workspace.get_skills()["go1"]
    assert (skill["physics"], skill["verdict"]) == ("warp", "weak")
    assert skill["gif"], skill["evaluation"]["render_error"]
    assert "joint_names" in {entry.key for entry in onnx.load(skill["onnx"]).metadata_props}
    assert read_json(skill["marker"])["versions"]["mjlab"] == "1.3.0"


def test_resumed_job_keeps_its_adapted_learning_rate(workspace):
    def read_learning_rate(number):
        saved = torch.load(
            workspace.get_attempt_directory("a", number) / "policy/checkpoint.pt",
            weights_only=False,
        )
        return saved["optimizer_state_dict"]["param_groups"][0]["lr"]

    # This `desired_kl` lowers the rate at every update that changes anything.
    overrides = {"agent.algorithm.schedule": "adaptive", "agent.algorithm.desired_kl": 1e-12}
    for iterations in (4, 5):
        workspace.write_manifest({"a": {"iterations": iterations, "set": overrides}})
        workspace.run_command()
    skill = workspace.get_skills()["a"]
    assert (get_outcomes(skill), skill["attempts"][1]["start_iteration"]) == (["done", "done"], 4)
    assert read_learning_rate(2) < read_learning_rate(1) < 3e-4


def test_missing_onnx_is_exported_again_without_training(workspace):
    workspace.write_manifest({"a": {"iterations": 1}})
    workspace.run_command()
    path = workspace.get_policy_directory("a") / "policy.onnx"
    for copy in list(workspace.root.rglob("policy.onnx")):
        copy.unlink()
    workspace.run_command()
    assert path.exists()


def test_shipped_tasks_name_their_minimum_version_and_block_no_skill(workspace):
    shutil.copytree(
        TESTS_DIRECTORY.parent / "tasks" / "microduck", workspace.root / "tasks" / "microduck"
    )
    workspace.write_manifest({"a": {"iterations": 1}})
    assert "the Duck tasks need mjlab 1.6 or newer" in workspace.run_command()
    assert workspace.get_marker_path("a").exists()
