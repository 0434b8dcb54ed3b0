"""The servos against BAM's equations, and the runtime's processing of actions and commands."""

import math

import pytest
from integration.microduck.constants import HOME, SERVOS, SIT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]

ANKLE = SERVOS.index("left_ankle")  # Plastic gears.
KNEE = SERVOS.index("left_knee")  # Metal gears.


@pytest.fixture(scope="module")
def nominal(make_harness):
    """No randomization of the body, no push and no termination."""

    def remove_randomization(cfg):
        cfg.events = {name: cfg.events[name] for name in ("duck", "start", "servos")}
        cfg.events["servos"].params["spread"] = 0.0
        cfg.joint_action.firmware_gains = (200.0, 200.0)
        del cfg.terminations["fell"], cfg.terminations["not_seated"]

    return make_harness("SitStand-Flat", edit=remove_randomization)


def drive_servos(harness, error, speed=0.0, volts=7.4, sag=0.0, gain=200.0, load_ratio=0.0):
    """Return the torques and dry frictions with every servo `error` from its target."""
    servo = harness.reset("home").state.servo
    robot = harness.state.robot
    servo.battery_voltage[:] = volts
    servo.voltage_sag[:] = sag
    servo.firmware_gain[:] = gain
    harness.data.qvel[:, servo.dof_ids] = speed
    robot.data.joint_pos_target[:] = robot.data.joint_pos + error
    for _ in range(20):
        robot.update(0.005)
        servo.external_torque[:] = load_ratio * servo.torque
        robot.write_data_to_sim()
    harness.env.sim.forward()
    servo.battery_voltage[:] = 7.4
    servo.voltage_sag[:] = 0.0
    friction = harness.env.sim.model.dof_frictionloss[0, servo.dof_ids]
    return harness.data.actuator_force[0].tolist(), friction.tolist()


@pytest.mark.parametrize(
    ("joint", "conditions", "torque"),
    [
        pytest.param(ANKLE, {"error": 0.5}, 0.277, id="plastic gain"),
        pytest.param(KNEE, {"error": 0.5}, 0.298, id="metal gain"),
        pytest.param(ANKLE, {"error": 0.5, "gain": 160.0}, 0.2218, id="firmware gain 160"),
        pytest.param(ANKLE, {"error": -8.0}, -0.963, id="plastic stall"),
        pytest.param(KNEE, {"error": -8.0}, -0.605, id="metal stall at the current limit"),
        pytest.param(ANKLE, {"error": 8.0, "volts": 6.5}, 0.846, id="discharged battery"),
        pytest.param(ANKLE, {"error": 8.0, "sag": 0.2}, 0.781, id="sag stops at 6 V"),
        pytest.param(ANKLE, {"error": 0.5, "sag": 0.1}, 0.2630, id="sag"),
        pytest.param(ANKLE, {"error": 0.0, "speed": 10.0}, -0.4765, id="back-EMF"),
    ],
)
def test_torque_follows_the_voltage_model(nominal, joint, conditions, torque):
    assert drive_servos(nominal, **conditions)[0][joint] == pytest.approx(torque, abs=1e-3)


@pytest.mark.parametrize("speed", [-6.0, 0.0, 6.0])
def test_a_saturated_metal_servo_draws_one_ampere_from_the_supply(nominal, speed):
    winding_current = drive_servos(nominal, 8.0, speed)[0][KNEE] / 0.353307
    duty = (winding_current * 2.52383 + 0.353307 * speed) / 7.4
    assert duty * winding_current == pytest.approx(1.0, abs=1e-3)


@pytest.mark.parametrize(
    ("joint", "unloaded", "fraction"), [(ANKLE, 0.00945, 0.35), (KNEE, 0.01248, 0.64)]
)
def test_friction_at_rest_grows_with_a_held_load(nominal, joint, unloaded, fraction):
    assert drive_servos(nominal, 0.0)[1][joint] == pytest.approx(unloaded, abs=1e-5)
    torques, frictions = drive_servos(nominal, 0.8, load_ratio=-1.0)
    assert (frictions[joint] - unloaded) / torques[joint] == pytest.approx(fraction, abs=0.005)


def test_stribeck_friction_vanishes_at_speed(nominal):
    assert drive_servos(nominal, 0.0, speed=10.0)[1][ANKLE] == pytest.approx(0.132, abs=1e-3)


def test_external_torque_excludes_exactly_the_solvers_friction_force(nominal):
    import copy

    import mujoco
    import numpy as np
    import torch

    nominal.reset("home").hold_targets(HOME, 5)
    nominal.hold_targets([angle + 0.3 * math.sin(i) for i, angle in enumerate(HOME)], 2)
    env = nominal.env
    servo = nominal.state.servo
    env.scene.write_data_to_sim()
    model = copy.copy(nominal.model)
    model.dof_frictionloss[:] = env.sim.model.dof_frictionloss[0].numpy()
    host = mujoco.MjData(model)
    for name in ("qpos", "qvel", "ctrl"):
        getattr(host, name)[:] = getattr(nominal.data, name)[0].numpy()
    mujoco.mj_forward(model, host)
    is_friction = host.efc_type == mujoco.mjtConstraint.mjCNSTR_FRICTION_DOF
    friction = host.efc_force[is_friction]
    assert 0 < np.isclose(abs(friction), model.dof_frictionloss[6:]).sum() < 14  # Slip and stick.

    env.sim.step()
    env.scene.update(0.005)
    expected = torch.tensor((host.qfrc_constraint - host.qfrc_bias)[6:] - friction).float()
    torch.testing.assert_close(servo.external_torque[0], expected, atol=1e-3, rtol=0)


def test_targets_arrive_three_to_six_physics_steps_late(nominal):
    robot = nominal.reset("home").state.robot
    robot.data.joint_pos_target[:] = robot.data.joint_pos + 1
    idle_steps = 0
    for _ in range(10):
        robot.write_data_to_sim()
        robot.write_data_to_sim()  # As mjlab does when another env resets: no time passes.
        robot.update(0.005)
        idle_steps += (nominal.state.servo.torque[:, 0] == 0).long()
    assert set(idle_steps.tolist()) == {3, 4, 5, 6}


def test_home_pose_has_the_standing_height_and_topples_without_a_policy(nominal):
    nominal.reset("home").hold_targets(HOME, 10)
    assert nominal.state.height.tolist() == pytest.approx([0.116] * 16, abs=1e-3)
    nominal.hold_targets(HOME, 260)
    assert nominal.state.tilt.min() > 45


def test_sit_pose_is_stable_and_not_penalized_for_self_contact(nominal, import_duck_module):
    nominal.reset("seated").hold_targets(SIT, 150)
    assert (nominal.state.tilt < 5).sum() >= 15
    assert nominal.state.height.median() == pytest.approx(0.060, abs=0.002)
    assert nominal.state.contacts.get_counts("self").median() > 0
    assert import_duck_module("mdp.rewards").penalize_self_contact(nominal.env).median() == 0


@pytest.mark.parametrize(
    ("task", "scale", "gains"),
    [
        ("Velocity-Flat", 0.9, {200}),
        ("VelStand-Flat", 0.9, {200}),
        ("Rollers-Flat", 0.8, {200}),
        ("Swizzle-Flat", 0.8, {200}),
        ("GroundPick-Flat", 1.0, {200}),
        ("StandUp-Flat", 1.0, {160, 200}),
        ("SitStand-Flat", 1.0, {160, 200}),
        ("BallKick-Flat", 1.0, {160, 200}),
        ("Roulade-Flat", 1.0, {160, 200}),
    ],
)
def test_actions_are_scaled_and_filtered_as_in_the_runtimes_slot(get_harness, task, scale, gains):
    import torch

    harness = get_harness(task, start="home")
    servo = harness.state.servo
    data = harness.state.robot.data
    action = torch.linspace(-1, 1, 14).expand(16, -1)
    unfiltered = torch.tensor(HOME) + action * scale * 7.4 / servo.battery_voltage
    weights = torch.tensor([0.7] * 5 + [0.5] * 4 + [0.7] * 5)
    expected = torch.tensor(HOME)
    for _ in range(2):
        observations = harness.env.step(action)[0]
        expected = weights * unfiltered + (1 - weights) * expected
        targets = (data.joint_pos_target + data.encoder_bias)[:, servo.target_ids]
        torch.testing.assert_close(targets, expected)
    assert observations["actor"][:, 34:48].equal(action)
    assert set(servo.firmware_gain.flatten().tolist()) == gains


@pytest.mark.parametrize(
    ("task", "expected"),
    [("Velocity-Flat", [0.1, 0.18, 0.244]), ("Rollers-Flat", [0.02, 0.04, 0.06])],
)
def test_a_gaits_twist_is_filtered_and_a_throttle_is_rate_limited(get_harness, task, expected):
    import torch

    harness = get_harness(task, twist=())
    harness.commands["twist"].pin(0.5)
    observed = [harness.env.step(torch.zeros(16, 14))[0]["actor"][0, 48].item() for _ in expected]
    assert observed == pytest.approx(expected)
