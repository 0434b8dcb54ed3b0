"""Compares the queue's checkpoints with those of mjlab's `train`."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
from support.workspace import read_json, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("train_parity")]
CARTPOLE = {"task": "Mjlab-Cartpole-Swingup", "num_envs": 16, "seed": 7, "physics": "warp"}


@pytest.fixture(scope="module")
def reference(module_workspace):
    flags = "--env.scene.num-envs 16 --agent.max-iterations 4 --agent.seed 7"
    flags += " --agent.logger tensorboard --agent.algorithm.gamma 0.9"
    subprocess.run(
        [Path(sys.executable).with_name("train"), CARTPOLE["task"], *flags.split()],
        cwd=module_workspace.root.parent,
        env=module_workspace.env,
        check=True,
    )
    [checkpoint] = module_workspace.root.parent.glob("logs/**/model_3.pt")
    identical = CARTPOLE | {"iterations": 4, "set": {"agent.algorithm.gamma": 0.9}}
    module_workspace.write_manifest(
        {
            "identical": identical,
            "reseeded": identical | {"seed": 8},
            "resumed": identical | {"iterations": 6, "resume_from": str(checkpoint)},
            "warm": identical | {"iterations": 1, "init_from": str(checkpoint), "seed": 9},
            "go1": {"task": "Mjlab-Velocity-Flat-Unitree-Go1", "iterations": 2},
        }
    )
    module_workspace.env["TMPDIR"] = str(module_workspace.root.parent)
    module_workspace.run_command()
    return torch.load(checkpoint)


def compute_distance(workspace, name, reference):
    checkpoint = torch.load(workspace.get_policy_directory(name) / "checkpoint.pt")
    return max(
        (tensor - reference[network][key]).abs().max()
        for network in ("actor_state_dict", "critic_state_dict")
        for key, tensor in checkpoint[network].items()
    )


def test_job_without_remedies_has_identical_weights(module_workspace, reference):
    assert compute_distance(module_workspace, "identical", reference) == 0
    assert compute_distance(module_workspace, "reseeded", reference) > 0.1
    assert read_json(module_workspace.get_marker_path("identical"))["physics"] == "warp"


def test_no_temporary_wandb_directory_remains(module_workspace, reference):
    wait_until(lambda: not module_workspace.list_processes(), description="all jobs to exit")
    assert not list(module_workspace.root.parent.glob("*wandb*"))


def test_resume_from_continues_to_the_absolute_target(module_workspace, reference):
    [attempt] = module_workspace.get_skills()["resumed"]["attempts"]
    assert (attempt["start_iteration"], attempt["end_iteration"]) == (4, 6)
    checkpoint = torch.load(module_workspace.get_policy_directory("resumed") / "checkpoint.pt")
    assert (checkpoint["iter"], checkpoint["infos"]["env_state"]["common_step_counter"]) == (
        5,
        6 * 32,
    )
    assert 0 < compute_distance(module_workspace, "resumed", reference) < 0.1


def test_init_from_takes_the_networks_but_not_the_curriculum_stage(module_workspace, reference):
    checkpoint = torch.load(module_workspace.get_policy_directory("warm") / "checkpoint.pt")
    assert (checkpoint["iter"], checkpoint["infos"]["env_state"]["common_step_counter"]) == (0, 32)
    assert 0 < compute_distance(module_workspace, "warm", reference) < 0.1


def test_onnx_has_mjlabs_metadata(module_workspace, reference):
    entries = onnx.load(module_workspace.get_policy_directory("go1") / "policy.onnx").metadata_props
    metadata = {entry.key: entry.value for entry in entries}
    assert len(metadata) == len(entries)
    assert len(metadata["joint_names"].split(",")) == 12
    assert read_json(module_workspace.get_marker_path("go1"))["physics"] == "native"
