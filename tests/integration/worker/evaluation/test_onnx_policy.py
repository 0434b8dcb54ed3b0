"""The inputs and recurrent state of `OnnxPolicy`."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from onnx.helper import make_node
from support.onnx_graphs import make_tensor_info, save_graph

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation.onnx_policy import OnnxPolicy

OBSERVATIONS = {"actor": torch.tensor([[1.0], [2.0], [3.0]])}


def make_policy(path, clip=None):
    motion = SimpleNamespace(time_steps=torch.tensor([10, 20, 30]))
    env = SimpleNamespace(
        num_envs=3,
        action_manager=SimpleNamespace(total_action_dim=1),
        command_manager=SimpleNamespace(get_term={"motion": motion}.get),
    )
    agent = SimpleNamespace(clip_actions=clip, obs_groups={"actor": ("actor",)})
    return OnnxPolicy(path, env, agent)


def test_recurrent_state_is_per_env_until_reset(tmp_path):
    nodes = [make_node("Add", ["obs", "h_in"], [name]) for name in ("actions", "h_out")]
    inputs = [make_tensor_info("obs", 1, 1), make_tensor_info("h_in", 1, 1)]
    outputs = [make_tensor_info("actions", 1, 1), make_tensor_info("h_out", 1, 1)]
    policy = make_policy(save_graph(tmp_path / "sum.onnx", nodes, inputs, outputs))
    assert policy(OBSERVATIONS, [0, 2]).flatten().tolist() == [1, 0, 3]
    policy.reset(np.array([True, False, False]))
    assert policy(OBSERVATIONS, range(3)).flatten().tolist() == [1, 2, 6]


def test_time_step_is_supplied_and_actions_are_clipped(tmp_path):
    nodes = [make_node("Add", ["obs", "time_step"], ["actions"])]
    inputs = [make_tensor_info("obs", 1, 1), make_tensor_info("time_step", 1, 1)]
    path = save_graph(tmp_path / "clock.onnx", nodes, inputs, [make_tensor_info("actions", 1, 1)])
    assert make_policy(path, clip=25)(OBSERVATIONS, range(3)).flatten().tolist() == [11, 22, 25]


def test_unknown_input_is_rejected(tmp_path):
    nodes = [make_node("Add", ["obs", "depth"], ["actions"])]
    inputs = [make_tensor_info("obs", 1, 1), make_tensor_info("depth", 1, 1)]
    path = save_graph(tmp_path / "depth.onnx", nodes, inputs, [make_tensor_info("actions", 1, 1)])
    with pytest.raises(ConfigError, match=r"does not supply the ONNX inputs \['depth'\]"):
        make_policy(path)(OBSERVATIONS, range(3))
