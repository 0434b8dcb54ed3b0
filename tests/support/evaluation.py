"""Evaluate fixed linear Cartpole controllers in the test process, without training."""

from unittest import mock

import numpy as np
import torch
from onnx import helper
from support.onnx_graphs import make_tensor_info, save_graph
from support.workspace import REPOSITORY

from orchestrator.manifest.schema import Eval, Settings
from orchestrator.manifest.skill import Skill
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.evaluation import run_evaluation, setup
from retry_policies import Remedies

# Gains on the cart position, the pole's cosine and sine, and the two velocities.
BALANCING_GAINS = (0.1, 0, 3, 0.2, 0.7)
PUSHING_GAINS = (0, 1, 0, 0, 0)


def evaluate_controller(
    directory, gains, edit=None, accept=None, episodes=4, frames=0, env_steps=0, **spec_fields
):
    """Evaluate on the example task, whose env config `edit` modifies, and return the record."""
    paths = JobPaths(directory)
    checkpoint = directory / "model_6.pt"
    torch.save({"iter": 6, "infos": {"env_state": {"common_step_counter": env_steps}}}, checkpoint)
    graph = save_graph(
        directory / "linear.onnx",
        [helper.make_node("MatMul", ["obs", "gains"], ["actions"])],
        [make_tensor_info("obs", 1, len(gains))],
        [make_tensor_info("actions", 1, 1)],
        gains=np.array(gains)[:, None],
    )
    skill = Skill(
        name="pole",
        task="Cartpole-Steady",
        num_envs=8,
        min_envs=1,
        accept=Settings(accept=accept or {}).accept,
        eval=Eval(episodes=episodes, frames=frames, size="96x64"),
    )
    spec = EvalSpec(
        queue="skills",
        skill=skill,
        tasks_folder=REPOSITORY / "examples" / "tasks",
        task_files=["steady_cartpole.py"],
        checkpoint=checkpoint,
        onnx=graph,
        **{"remedies": Remedies(8), "trained_physics": "native"} | spec_fields,
    )
    config = setup.load_training_config(spec)
    if edit:
        edit(config.env)
    with mock.patch.object(setup, "load_training_config", return_value=config):
        run_evaluation(spec, paths)
    return Evaluation.read(paths.policy.evaluation)


def remove_success_test(cfg):
    del cfg.success_test
    cfg.episode_length_s = 2


def use_single_case(record=None, **case):
    """Return an `edit` that replaces the example's cases with one, which never fails by default."""

    def edit(cfg):
        test = cfg.success_test()
        test["cases"] = {"only": {"seconds": 2, "criteria": {"never": never_fail}} | case}
        test["record"] = record or test["record"]
        cfg.success_test = lambda: test

    return edit


def never_fail(trace):
    return torch.zeros(trace["tilt"].shape[1], dtype=torch.bool)
