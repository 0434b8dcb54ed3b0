"""What holds for all 14 tasks: the runtime's layout, signs, NaN guards and randomization."""

import pytest
from integration.microduck.constants import HOME, LAST_STAGE, SERVOS, TASKS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]


def step_randomly(harness, steps):
    import torch

    for _ in range(steps):
        yield harness.env.step(torch.randn(harness.env.num_envs, 14))


@pytest.mark.parametrize("task", TASKS)
def test_actor_has_the_runtimes_61_inputs_and_14_outputs(get_harness, task):
    import torch

    harness = get_harness(task)
    state, env = harness.state, harness.env
    action = torch.linspace(-3, 3, 14).expand(16, -1)
    env.step(action)
    ids = [state.robot.joint_names.index(name) for name in SERVOS]
    data = state.robot.data

    inputs = torch.cat(list(harness.compute_raw_observations("actor").values()), dim=1)
    assert inputs.shape == env.obs_buf["actor"].shape == (16, 61)
    for seen, true in (
        (inputs[:, 0:3], data.root_link_ang_vel_b),
        (inputs[:, 3:6], data.projected_gravity_b),
    ):
        assert ((seen - true).norm(dim=1) <= 0.105 * true.norm(dim=1) + 1e-5).all()  # 6°.
    assert (inputs[:, 6:20] + torch.tensor(HOME) - data.joint_pos[:, ids]).abs().max() < 0.0151
    commands = [harness.commands[name].command for name in ("twist", "head", "body")]
    assert [command.shape[1] for command in commands] == [3, 4, 6]
    assert inputs[:, 20:].equal(torch.cat((data.joint_vel[:, ids], action, *commands), dim=1))


def test_only_the_actor_sees_noise_and_lag(get_harness):
    harness = get_harness("StandUp-Flat")
    before, after = (step[0] for step in step_randomly(harness, 2))
    error = (after["actor"][:, 20:34] - before["critic"][:, 20:34]).abs()
    assert 0.2 < error.max() <= 0.2501
    assert after["critic"][:, 20:34].equal(harness.state.joint_velocities)


@pytest.mark.parametrize("task", TASKS)
def test_no_cost_is_ever_positive(get_harness, task):
    harness = get_harness(task, iteration=LAST_STAGE)
    costs = {name for name, term in harness.env.cfg.rewards.items() if term.weight < 0}
    manager = harness.env.reward_manager
    for _ in step_randomly(harness, 40):
        for name in costs:
            term = manager.get_term_cfg(name)
            assert term.weight <= 0 <= term.func(harness.env, **term.params).min(), name
    assert "action_rate" in costs


@pytest.mark.parametrize("task", ["Velocity-Flat", "Velocity-Rough", "Rollers-Flat"])
def test_feet_that_land_are_never_taken_for_the_body(get_harness, task):
    harness, counts = get_harness(task, start="home"), set()
    for _ in range(10):
        harness.hold_targets(HOME, 1)
        assert not harness.state.body_contact.any()
        counts.update(harness.state.contacts.get_counts("feet").flatten().tolist())
    assert len(counts) > 1


@pytest.mark.parametrize("task", TASKS)
def test_noise_randomization_and_regularizers_come_from_velocity(load_cfg, task):
    base, cfg = load_cfg("Velocity-Flat"), load_cfg(task)
    assert cfg.observations["actor"] == base.observations["actor"]
    dropped = {"sole_friction", "sole_shape"} if cfg.on_rollers else set()
    changed = {name for name, event in base.events.items() if cfg.events.get(name) != event}
    assert changed - {"start", "push"} == dropped
    assert ("push" in cfg.events) == (task != "Roulade-Flat")
    assert {"action_rate", "trunk_rates", "angular_momentum", "self_contact"} <= set(cfg.rewards)


@pytest.mark.parametrize("poison", [float("nan"), float("inf"), 1e8])
@pytest.mark.parametrize("task", ["SitStand-Rough", "GroundPick-Rough", "Roulade-Flat"])
def test_a_diverged_env_ends_as_nan_state_and_starts_clean(
    get_harness, task, poison, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its warnings to a file.
    harness = get_harness(task)
    harness.data.qvel[0, 8] = poison
    steps = step_randomly(harness, 4)
    observations, reward, _, _, extras = next(steps)
    assert extras["log"]["Episode_Termination/nan_state"] > 0
    assert harness.env.termination_manager.get_term("nan_state").tolist() == [True] + [False] * 15
    assert reward.isfinite().all() and observations["critic"].abs().max() < 100
    for observations, *_ in steps:
        assert not harness.is_terminated("nan_state") and observations["actor"].isfinite().all()
    assert all(
        term.isfinite().all() for term in harness.compute_raw_observations("critic").values()
    )


def test_a_non_finite_contact_force_is_a_nan_state(get_harness, import_duck_module):
    harness = get_harness("Velocity-Flat")
    harness.data.sensordata[3, harness.model.sensor("feet_left_foot_force").adr[0]] = float("inf")
    assert import_duck_module("mdp.terminations").has_diverged(harness.env).nonzero().tolist() == [
        [3]
    ]


def test_randomization_widens_by_stage_and_never_accumulates(get_harness):
    def measure_ranges(iteration):
        harness = get_harness("Velocity-Flat", iteration=iteration)
        for _ in range(10):
            harness.env.reset()
        trunk, model = harness.state.trunk_id, harness.env.sim.model
        shift = model.body_ipos[:, trunk].numpy() - harness.model.body_ipos[trunk]
        return abs(shift).max(), abs(
            model.dof_armature[:, 6:].numpy() / harness.model.dof_armature[6:] - 1
        ).max()

    (late, _), (early, armature) = measure_ranges(1500), measure_ranges(0)
    assert 0.002 < early <= 0.00301 and 0.012 < late <= 0.01501 and 0.08 < armature <= 0.1001


def test_each_robot_has_its_own_sole_mass_and_battery(get_harness):
    harness = get_harness("Velocity-Flat")
    model, state = harness.env.sim.model, harness.state
    heel = harness.model.geom("robot/left_sole_heel")
    for values, low, high in (
        (model.geom_friction[:, heel.id, 0], 0.7, 1.3),
        (model.body_mass[:, state.trunk_id] / 0.220155, 0.95, 1.05),
        (state.servo.battery_voltage, 6.5, 8.2),
        (model.geom_pos[:, heel.id, 0] - heel.pos[0], -0.002, 0.002),
        (model.geom_pos[:, heel.id, 2] - heel.pos[2], -0.0009, 0.0006),
    ):
        assert low <= values.min() and values.min() + (high - low) / 2 < values.max() <= high


def test_options_set_on_the_finished_config_take_effect(make_harness):
    def edit(cfg):
        assert cfg.last_curriculum_iteration() == 4000
        cfg.curriculum_scale = 0.1
        cfg.rewards["arrival_damping"].weight = -2.0
        cfg.starts = {"seated": [[0, 1], [1000, 0]], "face_up": [[1000, 1]]}

    harness = make_harness("StandUp-Flat", edit=edit)
    assert harness.env.cfg.last_curriculum_iteration() == 400
    for iteration, weight, lying in (
        (99, 0, False),
        (299, 0, True),
        (300, -1, True),
        (400, -2, True),
    ):
        harness.reset(iteration=iteration)
        assert harness.env.reward_manager.get_term_cfg("arrival_damping").weight == weight
        assert (harness.state.tilt > 80).tolist() == [lying] * 16


def test_an_unknown_kind_of_start_is_rejected_by_name(make_harness):
    with pytest.raises(ValueError, match="headstand"):
        make_harness("StandUp-Flat", edit=lambda cfg: cfg.starts.update(headstand=((0, 1.0),)))


@pytest.mark.parametrize("task", TASKS)
def test_no_episode_starts_inside_the_ground_or_the_ball(get_harness, task):
    harness = get_harness(task, iteration=LAST_STAGE)
    for _ in range(8):
        harness.env.reset()
        assert max(harness.compute_penetration(env) for env in range(16)) < 0.002
