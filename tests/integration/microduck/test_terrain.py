import pytest
from integration.microduck.constants import HOME, ROUGH

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]


def test_ground_height_agrees_with_rays(get_harness):
    import mujoco
    import numpy as np
    import torch

    harness = get_harness("StandUp-Rough")
    host = mujoco.MjData(harness.model)
    mujoco.mj_kinematics(harness.model, host)
    points = np.random.default_rng(0).uniform((-22, -18), (22, 18), (2000, 2))
    terrain_only = np.array([1, 0, 0, 0, 0, 0], dtype=np.uint8)
    by_ray = np.array(
        [
            2 - mujoco.mj_ray(harness.model, host, (x, y, 2), (0, 0, -1), terrain_only, 1, -1, None)
            for x, y in points
        ]
    )
    assert by_ray.max() > 0.3
    assert harness.state.terrain.get_height(torch.tensor(points).float()).numpy() == pytest.approx(
        by_ray, abs=1e-4
    )


@pytest.mark.parametrize("task", ROUGH)
def test_a_raised_platform_earns_what_flat_ground_does(get_harness, task):
    harness = get_harness(task, twist=())
    origins = harness.env.scene.terrain.terrain_origins
    readings = []
    for x, y, z in (origins[0, 0].tolist(), origins[-1, -1].tolist()):
        harness.reset("home", twist=())
        harness.data.qpos[0, 0], harness.data.qpos[0, 1] = x, y
        for _ in range(3):
            rewards = harness.step_to(height=z + 0.1165)
        readings.append(
            (z, rewards, harness.state.height[0].item(), harness.state.mouth_height[0].item())
        )
    (low, *flat), (high, *raised) = readings
    assert low == 0 and high > 0.3
    assert raised[0] == pytest.approx(flat[0], abs=0.01)
    assert raised[1:] == pytest.approx([0.1165, 0.221], abs=1e-3)


def test_skills_that_stay_put_start_all_over_the_tile_and_land_on_it(get_harness):
    harness = get_harness("GroundPick-Rough")
    offsets = harness.state.start_xy - harness.env.scene.env_origins[:, :2]
    assert (offsets.abs().amax(1) > 1).sum() > 10
    harness.hold_targets(HOME, 10)
    assert harness.state.any_contact.all()
    assert harness.state.height.tolist() == pytest.approx([0.115] * 16, abs=0.016)


def test_walkers_move_up_a_level_by_travelling_and_down_by_falling(get_harness):
    harness = get_harness("Velocity-Rough")
    levels = harness.env.scene.terrain.terrain_levels
    levels[:] = 2
    harness.env.reset()
    harness.data.qpos[:2, 0] += 1.5
    harness.data.qpos[:3, 2] += 0.5
    harness.data.qpos[1, 3:7] = 0.5
    harness.env.episode_length_buf[:3] = harness.env.max_episode_length
    harness.hold_targets(HOME, 1)
    assert levels[:4].tolist() == [3, 1, 2, 2]
