"""Velocity, VelStand and the skaters, on constructed states."""

import math

import pytest
from integration.microduck.constants import CROUCH, HOME

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]

LEFT_FOOT_UP = [*CROUCH[:5], *HOME[5:]]
RECOVERY = ("recovery_tilt", "recovery_height", "recovery_tax", "recovery_bonus")


def simulate_gait(harness, speed, steps=60):
    """Alternating feet at 0.2 s a step. Returns the last state's rewards."""
    right_foot_up = [*HOME[:9], *CROUCH[9:]]
    for step in range(steps):
        rewards = harness.step_to(
            LEFT_FOOT_UP if step // 10 % 2 else right_foot_up, velocity=(speed, 0, 0)
        )
    return rewards


def test_upright_is_harsh_but_leaves_room_for_a_passing_lean(get_harness):
    harness = get_harness("Velocity-Flat", twist=())
    assert harness.step_to()["upright"] == pytest.approx(2.0)
    assert 2.0 - harness.step_to(pitch=4)["upright"] == pytest.approx(0.19, abs=0.01)
    assert harness.step_to(pitch=180)["upright"] < 1e-6


def test_15_percent_of_commands_spin_in_place(get_harness):
    import torch

    twist = get_harness("Velocity-Flat").commands["twist"]
    drawn = torch.cat([twist.sample_setpoint() for _ in range(1250)])
    on_the_spot = drawn[(drawn[:, :2] == 0).all(1), 2]
    spins = on_the_spot[on_the_spot != 0]
    assert len(spins) / 20_000 == pytest.approx(0.15, abs=0.01)
    assert 0.4 <= spins.abs().min() < 0.41 and 0.99 < spins.abs().max() <= 1
    assert spins.sign().mean().abs() < 0.06
    assert (drawn.abs() <= twist.limits).all()
    for axis, sign in ((0, -1), (1, -1), (1, 1)):  # Backward and to either side.
        assert (drawn[:, axis] * sign == drawn.norm(dim=1))[drawn.any(1)].float().mean() > 0.08


def test_walking_rewards_more_than_marching_and_marching_more_than_standing(get_harness):
    walking, marching = (
        sum(simulate_gait(get_harness("Velocity-Flat", twist=(0.3,)), speed).values())
        for speed in (0.3, 0.0)
    )
    standing = sum(get_harness("Velocity-Flat", twist=(0.3,)).step_to().values())
    assert walking > marching + 3 and marching > standing + 2


def test_at_zero_command_standing_rewards_more_than_marching(get_harness):
    harness = get_harness("Velocity-Flat", twist=())
    assert sum(harness.step_to().values()) > sum(simulate_gait(harness, 0.0).values()) + 3


def test_balancing_on_one_leg_is_no_step(get_harness):
    harness = get_harness("Velocity-Flat", twist=(0.3,))
    rewards = [harness.step_to(LEFT_FOOT_UP) for _ in range(25)]
    assert rewards[10]["single_support"] > 0 and rewards[10]["foot_lift"] > 0
    assert rewards[-1]["single_support"] == rewards[-1]["foot_lift"] == 0


def test_recovery_layer_is_exactly_zero_without_a_fall(get_harness):
    harness = get_harness("VelStand-Flat", start="home", iteration=3000, twist=(0.3,))
    for state in ({}, {"pitch": 39}, {"joints": CROUCH}, {"roll": -30}, {"height": 0.14}, {}):
        rewards = harness.step_to(**state, velocity=(0.3, 0, 0.2))
        assert [rewards[name] for name in RECOVERY] == [0, 0, 0, 0]


def test_down_lasts_from_fallen_until_recovered_and_rewards_the_last_stretch(get_harness):
    harness = get_harness("VelStand-Flat", start="home", iteration=3000, twist=(0.3,))
    for _ in range(30):
        lying = harness.step_to(pitch=90, velocity=(0.3, 0, 0))
    assert {name for name, value in lying.items() if value} == {"recovery_tax"}
    assert harness.step_to(pitch=30, height=0.1)["recovery_tax"] < 0
    assert harness.step_to(height=0.07)["recovery_tax"] < 0
    last_stretch = harness.step_to(height=0.085)
    assert last_stretch["recovery_height"] > 0 and last_stretch["recovery_tilt"] == 0
    up = harness.step_to(pitch=24, height=0.091)
    assert up["recovery_bonus"] > 0 and up["recovery_tax"] == 0
    assert [harness.step_to()[name] for name in RECOVERY] == [0, 0, 0, 0]


def test_rocking_while_down_nets_nothing_and_a_stumble_earns_no_bonus(get_harness):
    harness = get_harness("VelStand-Flat", start="home", iteration=3000, twist=())
    harness.step_to(pitch=90)
    rocking = [harness.step_to(pitch=pitch) for pitch in (50, 90) * 3]
    assert rocking[0]["recovery_tilt"] > 0
    for name in ("recovery_tilt", "recovery_height"):
        assert sum(rewards[name] for rewards in rocking) == pytest.approx(0, abs=1e-3)
    assert harness.step_to()["recovery_bonus"] == 0


@pytest.mark.parametrize(
    ("iteration", "ends", "taxed"), [(499, True, False), (500, False, False), (1200, False, True)]
)
def test_a_fall_first_ends_the_episode_then_is_free_then_penalized(
    get_harness, iteration, ends, taxed
):
    harness = get_harness("VelStand-Flat", start="home", iteration=iteration, twist=())
    rewards = harness.step_to(pitch=90)
    assert (harness.is_terminated("fell"), rewards["recovery_tax"] < 0) == (ends, taxed)


def test_toppling_is_penalized_once_and_a_start_on_the_ground_is_not(get_harness):
    harness = get_harness("VelStand-Flat", start="home", iteration=3000, twist=())
    harness.hold_targets(HOME, 3)
    assert [harness.step_to(pitch=90)["toppled"] for _ in range(2)] == [-200, 0]
    harness = get_harness("VelStand-Flat", start="face_up", iteration=3000, twist=())
    harness.hold_targets(HOME, 1)
    assert not harness.env.cfg.rewards["toppled"].func(harness.env).any()


def test_velstand_gives_up_after_8_s_down(get_harness):
    harness = get_harness("VelStand-Flat", start="face_up", iteration=3000, twist=())
    harness.hold_targets(HOME, 395)
    assert harness.env.episode_length_buf.min() == 395
    harness.hold_targets(HOME, 10)
    assert harness.env.episode_length_buf.max() < 10


@pytest.mark.parametrize(
    ("task", "term", "throttle"),
    [("Rollers-Flat", "roll_forward", 0.5), ("Swizzle-Flat", "roll_as_told", -0.5)],
)
def test_wheels_reward_only_when_they_carry_the_robot_the_commanded_way(
    get_harness, task, term, throttle
):
    harness = get_harness(task, twist=(throttle,))

    def compute_reward(wheels, trunk):
        harness.data.qvel[0, harness.state.wheel_dofs] = wheels / 0.015
        return harness.step_to(velocity=(trunk, 0, 0))[term]

    weight = harness.env.cfg.rewards[term].weight
    assert compute_reward(throttle, throttle) > 0.4 * weight
    assert (
        compute_reward(throttle, 0)
        == compute_reward(0, throttle)
        == compute_reward(-throttle, -throttle)
        == 0
    )


@pytest.mark.parametrize("task", ["Rollers-Flat", "Swizzle-Flat"])
def test_brisk_skating_earns_about_10(get_harness, task):
    harness = get_harness(task, twist=(0.5,))
    harness.data.qvel[0, harness.state.wheel_dofs] = 0.3 / 0.015
    assert 7 < sum(harness.step_to(velocity=(0.3, 0, 0)).values()) < 12


def test_a_swizzle_stroke_rewards_only_for_a_circle_in_the_commanded_direction(get_harness):
    def compute_reward(throttle, toe_out):
        harness, total = get_harness("Swizzle-Flat", twist=(throttle,)), 0
        for step in range(100):
            joints, turn = list(HOME), step / 50 * math.tau
            joints[1], joints[0] = 0.1 + 0.12 * math.sin(turn), toe_out(turn)
            joints[10], joints[9] = -joints[1], -joints[0]
            total += harness.step_to(joints)["stroke"] * (step >= 50) / 50
        return total

    def circling(turn):
        return 0.3 * math.cos(turn)

    forward, backward = compute_reward(0.5, circling), compute_reward(-0.5, circling)
    assert max(forward, backward) > 1 and min(forward, backward) < -1
    assert abs(compute_reward(0.5, lambda turn: 0.3 * math.sin(turn))) < 0.1


def test_tapping_a_skate_in_place_earns_no_stroke(get_harness):
    tapping, skating = (
        simulate_gait(get_harness("Rollers-Flat", twist=(0.5,)), v, 10) for v in (0.0, 0.3)
    )
    for name in ("stroke", "single_support", "glide"):
        assert tapping[name] == 0 < skating[name]
    late = simulate_gait(get_harness("Rollers-Flat", twist=(0.5,), iteration=2000), 0.0, 10)
    assert late["step"] == 0 < tapping["step"]


def test_rollers_reward_for_speed_only_while_told_to_brake(get_harness):
    def compute_penalty(throttle, speed):
        harness = get_harness("Rollers-Flat", twist=(throttle,), iteration=3500)
        return harness.step_to(velocity=(speed, 0, 0))["coasting"]

    assert (
        compute_penalty(-0.5, 0.4)
        < compute_penalty(-0.5, 0.3)
        < compute_penalty(-0.5, 0)
        == compute_penalty(0.5, 0.4)
        == 0
    )


def test_swizzle_shows_a_limited_heading_error_positive_to_the_left(get_harness):
    for turn, shown in ((0.2, 0.2), (2.0, 0.5), (4.0, -0.5)):
        command = get_harness("Swizzle-Flat", twist=(0.4, 0, turn)).commands["twist"].command
        assert command[0].tolist() == pytest.approx([0.4, 0, shown], abs=1e-4)


def test_wheel_friction_covers_a_range_that_grows_to_0_003(get_harness):
    for iteration, upper_bound in ((3500, 0.003), (0, 0.001)):
        harness = get_harness("Rollers-Flat", iteration=iteration)
        harness.hold_targets(HOME, 1)
        friction = harness.state.model.dof_frictionloss[:, harness.state.wheel_dofs]
        assert friction.max() == pytest.approx(upper_bound) and friction.min() < upper_bound / 3


def test_a_steady_lean_costs_more_than_swaying_as_far(get_harness):
    def compute_penalty(pitches):
        harness = get_harness("Velocity-Flat", twist=(), iteration=2000)
        return [harness.step_to(pitch=pitch) for pitch in pitches][-1]["lean"]

    assert compute_penalty([4] * 100) < 10 * compute_penalty([4, -4] * 50) < 0


def test_not_turning_as_told_is_veering(get_harness):
    def compute_penalty(turn):
        harness = get_harness("Velocity-Flat", twist=(0.3, 0, turn), iteration=2000)
        return [harness.step_to() for _ in range(400)][-1]["veer"]

    assert compute_penalty(0) == pytest.approx(0, abs=0.01)
    assert compute_penalty(0.15) == pytest.approx(-0.6, abs=0.01)
