import os

import pytest

pytestmark = pytest.mark.slow

# Two geoms on each side, so that MuJoCo prunes their pairs with its compiled boxes.
BRICK_ON_A_STEP = """
<mujoco><worldbody>
  <geom type="box" size="2 2 .1" pos="0 0 -.1"/>
  <geom type="box" size=".1 .1 .1" pos="500.1 0 0"/>
  <body pos="0 0 .099">
    <freejoint/><site/>
    <geom type="box" size=".1 .1 .1"/><geom size=".02"/>
  </body>
</worldbody></mujoco>"""
WHEEL = """
<mujoco><worldbody>
  <body><joint name="axle" axis="0 0 1"/><geom size=".1"/></body>
</worldbody><actuator><motor joint="axle"/></actuator></mujoco>"""


def run_steps(sim, steps):
    for _ in range(steps):
        sim.step()
    sim.forward()


def test_partial_reset_drops_pending_writes_and_keeps_other_envs(make_simulation):
    import torch

    sim = make_simulation(WHEEL)
    sim.data.ctrl[:] = 1
    run_steps(sim, 5)
    angle = sim.data.qpos[1].item()
    sim.data.qvel[:] = 3

    sim.reset(torch.tensor([2, 0, 2]))
    sim.forward()

    assert angle > 0
    assert sim.data.qpos[:, 0].tolist() == [0, angle, 0]
    assert sim.data.qvel[:, 0].tolist() == [0, 3, 0]
    assert sim.data.ctrl[:, 0].tolist() == [0, 1, 0]


def test_field_is_current_from_its_first_read(make_simulation):
    sim = make_simulation(WHEEL)
    sim.data.ctrl[:] = 2
    sim.step()
    force = sim.data.qfrc_actuator
    assert force[:, 0].tolist() == [2, 2, 2]

    sim.data.ctrl[1] = 5
    sim.step()
    assert force[:, 0].tolist() == [2, 5, 2]


def test_rotation_matrices_are_served_to_tasks(make_simulation):
    sim = make_simulation(BRICK_ON_A_STEP)
    sim.data.qpos[:, 3] = 0
    sim.data.qpos[:, 6] = 1  # 180 degrees about z.
    sim.forward()

    for matrix in (sim.data.xmat[0, 1], sim.data.site_xmat[0, 0], sim.data.geom_xmat[0, 2]):
        assert matrix.diagonal().tolist() == pytest.approx([-1, -1, 1])


def test_friction_written_between_steps_acts_on_its_own_env(make_simulation):
    sim = make_simulation(WHEEL)
    sim.expand_model_fields(("dof_frictionloss",))
    sim.data.qvel[:] = 1
    sim.step()

    sim.model.dof_frictionloss[1] = 0.25
    sim.step()

    assert sim.data.qfrc_constraint[:, 0].tolist() == pytest.approx([0, -0.25, 0])


def test_write_to_an_unexpanded_field_reaches_every_env(make_simulation):
    sim = make_simulation(BRICK_ON_A_STEP)
    sim.data.qpos[:, 2] = 5

    sim.model.opt.gravity[0, 2] = -1.5
    sim.step()

    assert sim.data.qacc[:, 2].tolist() == pytest.approx([-1.5] * 3)


def test_offset_written_after_recomputing_constants_takes_effect(make_simulation):
    sim = make_simulation(BRICK_ON_A_STEP)
    sim.expand_model_fields(("body_mass", "site_pos"))
    sim.recompute_constants()

    sim.model.site_pos[1, 0, 0] = 0.5
    sim.forward()

    assert sim.data.site_xpos[:, 0, 0].tolist() == [0, 0.5, 0]


def test_only_changed_envs_have_their_constants_recomputed(make_simulation):
    from unittest import mock

    sim = make_simulation(WHEEL)
    sim.expand_model_fields(("body_mass", "body_subtreemass", "dof_frictionloss"))
    sim.recompute_constants()
    sim.batch = mock.Mock(wraps=sim.batch)

    sim.model.dof_frictionloss[:] = 0.1
    sim.model.body_mass[2, 1] = 9
    sim.recompute_constants()

    assert sim.batch.set_const.call_args.args[0].tolist() == [False, False, True]
    assert sim.model.body_subtreemass[2, 1] == 9


@pytest.mark.parametrize(
    ("field", "index", "value", "height"),
    [
        ("body_ipos", (1, 2), 0.05, 0.1),
        ("body_ipos", (1, 2), 0.6, 0.1),
        ("geom_pos", (2, 2), -0.05, 0.15),
        ("geom_pos", (2, 2), -0.5, 0.6),
    ],
)
def test_randomised_bodies_still_rest_on_the_ground(make_simulation, field, index, value, height):
    sim = make_simulation(BRICK_ON_A_STEP)
    sim.expand_model_fields((field,))
    getattr(sim.model, field)[:, *index] = value
    sim.recompute_constants()
    sim.data.qpos[:, 2] = height
    sim.forward()

    run_steps(sim, 150)

    assert sim.data.qpos[:, 2].tolist() == pytest.approx([height] * 3, abs=1e-3)


@pytest.mark.parametrize(
    ("geom", "geom_offset", "ipos_offset", "disabled"),
    [
        (2, 0.08, 0, False),
        (2, 0.04, -0.04, False),
        (2, 0.1, 0, True),
        (2, 0.05, -0.05, True),
        (1, 0.01, 0, True),  # A static geom has no slack.
    ],
)
def test_midphase_is_disabled_only_in_envs_whose_offset_exceeds_the_slack(
    make_simulation, geom, geom_offset, ipos_offset, disabled
):
    from orchestrator.worker.native.midphase import DISABLE_MIDPHASE

    sim = make_simulation(BRICK_ON_A_STEP)  # The brick's slack is 0.087 m.
    sim.expand_model_fields(("geom_pos", "body_ipos"))
    sim.model.geom_pos[1, geom, 2] += geom_offset
    sim.model.body_ipos[1, 1, 2] += ipos_offset

    sim.forward()

    flags = sim.batch.expand("disableflags") & DISABLE_MIDPHASE
    assert flags.astype(bool).ravel().tolist() == [False, disabled, False]


@pytest.mark.parametrize(
    ("field", "value"), [("qvel", float("nan")), ("qvel", 1e12), ("ctrl", float("nan"))]
)
def test_divergence_is_nan_until_a_reset(make_simulation, tmp_path, monkeypatch, field, value):
    from mjlab.utils.nan_guard import NanGuard

    monkeypatch.chdir(tmp_path)
    sim = make_simulation(WHEEL)
    getattr(sim.data, field)[1] = value

    run_steps(sim, 1)
    assert NanGuard.detect_nans(sim.data).tolist() == [False, True, False]

    sim.reset()
    run_steps(sim, 1)
    assert not NanGuard.detect_nans(sim.data).any()
    assert list(tmp_path.iterdir()) == []


def test_divergence_ends_the_episode_through_nan_detection(native, cartpole):
    import torch
    from mjlab.envs.mdp import nan_detection
    from mjlab.managers import TerminationTermCfg

    cartpole.terminations["nan"] = TerminationTermCfg(func=nan_detection)
    env = native.make_env(cartpole)
    env.reset()
    env.sim.data.qvel[2] = 1e12

    observations, _, terminated, *_ = env.step(torch.zeros(env.action_space.shape))

    assert terminated.tolist() == [False, False, True, False]
    assert observations["actor"].isfinite().all()


@pytest.mark.parametrize(("cap", "threads"), [("", 3), ("2", 2), ("2,1", 2), ("8", 3), ("0", 3)])
def test_thread_count_follows_affinity_and_omp_num_threads(monkeypatch, cap, threads):
    from orchestrator.worker.native.simulation import get_thread_count

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", cap)

    assert get_thread_count() == threads
