"""The GPU's code path, on the CPU. With a cold kernel cache, most of the time is compilation."""

import pytest
from integration.microduck.constants import FLAT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("warp_kernels")]


@pytest.mark.parametrize("task", [*FLAT, "VelStand-Rough"])
def test_task_builds_steps_and_resets_on_warp(load_cfg, import_duck_module, task):
    import torch
    from mjlab.envs import ManagerBasedRlEnv

    cfg = load_cfg(task)
    cfg.scene.num_envs = 2
    cfg.seed = 0
    cfg.curriculum_scale = 0.0
    cfg.starts = {"home": ((0, 1.0),)}
    if cfg.scene.terrain.terrain_generator:
        cfg.scene.terrain.terrain_generator.num_rows = 1
    env = ManagerBasedRlEnv(cfg, "cpu")
    env.reset()
    env.episode_length_buf[0] = env.max_episode_length - 1
    for _ in range(7):
        observations, reward, terminated, *_ = env.step(torch.zeros(2, 14))
        assert not terminated.any() and reward.isfinite().all()
    assert env.episode_length_buf.tolist() == [6, 7] and observations["actor"].shape == (2, 61)
    state = import_duck_module("mdp.robot_state").get_robot_state(env)
    assert state.double_support.all() and not state.body_contact.any()
    height = 0.139 if task in ("Rollers-Flat", "Swizzle-Flat") else 0.116
    assert state.height.tolist() == pytest.approx([height] * 2, abs=0.004)
