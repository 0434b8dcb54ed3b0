"""The acrobatic tasks on native physics."""

from contextlib import closing

import pytest
import torch
from mjlab.tasks.registry import load_env_cfg
from support.workspace import REPOSITORY

from orchestrator.manifest.schema import Motion
from orchestrator.state.paths import Workspace
from orchestrator.worker.motion import configure_motion
from orchestrator.worker.native import make_env

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shipped_tasks")]


def open_env(task, env_count, edit=lambda cfg: None):
    cfg = load_env_cfg(task)
    cfg.scene.num_envs = env_count
    cfg.seed = 1
    edit(cfg)
    return closing(make_env(cfg))


def find_zero_action_failures(env, test, case):
    """Run `case` from the env's current state, and return a mask of the envs that fail it."""
    times = env.step_dt * torch.arange(1, round(case["seconds"] / env.step_dt) + 1)
    frames = []
    for time in times:
        if "drive" in case:
            case["drive"](env, time)
        env.step(torch.zeros_like(env.action_manager.action))
        frames.append({name: value.clone() for name, value in test["record"](env).items()})
    trace = {name: torch.stack([frame[name] for frame in frames]) for name in frames[0]}
    trace["time"] = times
    return torch.stack([criterion(trace) for criterion in case["criteria"].values()]).any(0)


@pytest.fixture(scope="module")
def getup_env(shipped_tasks):
    def prepare(cfg):
        cfg.success_test()["prepare"](cfg)
        cfg.episode_length_s = 100
        cfg.rewards = {name: cfg.rewards[name] for name in ("height", "upright", "stand")}

    with open_env("G1-GetUp", 16, prepare) as env:
        yield env


def test_zero_action_fails_the_getup_from_every_pose(getup_env):
    test = getup_env.cfg.success_test()
    env_ids = torch.arange(getup_env.num_envs).chunk(len(test["cases"]))
    getup_env.reset()
    for case, ids in zip(test["cases"].values(), env_ids, strict=True):
        case["start"](getup_env)
        getup_env.reset(env_ids=ids)
    assert find_zero_action_failures(getup_env, test, test["cases"]["back"]).all()


def test_zero_action_fails_the_squat(tmp_path):
    def prepare(cfg):
        motion = Motion(file=str(REPOSITORY / "motions" / "squat_and_stretch.csv"), fps=30)
        configure_motion(cfg, motion, Workspace(tmp_path))
        cfg.success_test()["prepare"](cfg)
        cfg.rewards.clear()

    with open_env("G1-Imitation", 4, prepare) as env:
        test = env.cfg.success_test()
        env.reset()
        assert find_zero_action_failures(env, test, test["cases"]["motion"]).all()


def test_getup_starts_at_rest_in_the_pose_of_its_case(getup_env):
    from workspace_tasks._acrobatics import read_stance
    from workspace_tasks.g1_getup.initial_states import GRAVITY_BY_POSE

    env = getup_env
    robot = env.scene["robot"].data
    for name, case in env.cfg.success_test()["cases"].items():
        case["start"](env)
        env.reset()
        assert (robot.projected_gravity_b @ torch.tensor(GRAVITY_BY_POSE[name]).float()).min() > 0.8
        assert robot.root_link_pos_w[:, 2].max() < 0.2
        assert robot.root_link_vel_w.abs().max() == 0
        assert robot.root_link_quat_w.std(0).max() > 0.2
        action = env.action_manager.get_term("joint_pos")
        env.step((robot.joint_pos - action.offset) / action.scale)
        assert read_stance(env)["body_down"].all()
        assert robot.root_link_lin_vel_w.abs().max() < 0.15


def test_imitation_thresholds_apply_in_training_and_play():
    for play in (False, True):
        terms = load_env_cfg("G1-Imitation", play=play).terminations
        assert [terms[n].params["threshold"] for n in ("anchor_pos", "ee_body_pos")] == [0.5, 0.5]


def test_leap_reward_requires_both_height_and_distance():
    from workspace_tasks.go1_leap import _reward_outcome
    from workspace_tasks.go1_leap.command import get_leap

    def fix_command(cfg):
        leap = cfg.commands["leap"]
        leap.heights = (0.2, 0.2)
        leap.distances = (0.4, 0.4)
        leap.flying_starts = 0
        cfg.terminations = {"time_out": cfg.terminations["time_out"]}

    with open_env("Go1-Leap", 4, fix_command) as env:
        env.reset()
        env.step(zero := torch.zeros(4, 12))
        # The commanded leap, a low hop, a vertical jump, and no jump.
        env.sim.data.qvel[:, 0] = torch.tensor([1.0, 1.0, 0, 0])
        env.sim.data.qvel[:, 2] = torch.tensor([2.0, 0.5, 2.0, 0])
        max_reward = torch.zeros(4)
        for _ in range(60):
            env.step(zero)
            max_reward = max_reward.maximum(_reward_outcome(env))
        assert get_leap(env).compute_errors()[0].max() < 0.05
        assert max_reward[0] > 0.4 and max_reward[1:].max() < 0.02
