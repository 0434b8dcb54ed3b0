"""StandUp, SitStand, GroundPick, BallKick and Roulade, on constructed states."""

import math

import pytest
from integration.microduck.constants import CROUCH, HOME, SIT, TUCK, make_pose

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]

LANDING = ("landing_composite", "landing_upright", "landing_height", "landing_stand")


@pytest.mark.parametrize(
    ("task", "iteration"),
    [(task, 0) for task in ("Velocity", "VelStand", "StandUp", "SitStand")] + [("StandUp", 5000)],
)
def test_a_perfect_stand_earns_about_10(get_harness, task, iteration):
    harness = get_harness(f"{task}-Flat", start="home", iteration=iteration, twist=())
    harness.step_to()
    assert 8 <= sum(harness.step_to().values()) <= 12


@pytest.mark.parametrize("task", ["StandUp-Flat", "Roulade-Flat"])
def test_damping_and_impact_costs_wait_until_the_motion_is_found(get_harness, task):
    def compute_penalty(iteration):
        harness = get_harness(task, start="standing", iteration=iteration, twist=())
        rewards = harness.step_to(velocity=(0, 0, -0.5), angular_velocity=(2, 2, 0))
        return rewards["impact"] + rewards.get("arrival_damping", 0)

    assert compute_penalty(0) == 0 and compute_penalty(5000) < -0.4


def test_standup_has_a_broad_a_sharp_and_a_linear_height_layer(get_harness):
    harness = get_harness("StandUp-Flat", start="standing", twist=())
    seated, short, there = (harness.step_to(height=height) for height in (0.06, 0.10, 0.115))
    assert 0.1 < seated["height_broad"] < short["height_broad"] < there["height_broad"]
    assert [short["height_sharp"], there["height_sharp"]] == pytest.approx([0.368, 1], abs=0.01)
    assert seated["height_broad"] + seated["height_sharp"] + seated["height_linear"] < 0
    assert sum(harness.step_to(SIT).values()) < sum(harness.step_to().values()) - 6


def test_standup_starts_partway_through_rolling_over_and_less_often_later(get_harness):
    def measure_side_fraction(iteration):
        harness, count = get_harness("StandUp-Flat", iteration=iteration), 0
        for _ in range(60):
            harness.env.reset()
            count += (harness.state.gravity[:, 1].abs() > 0.5).sum().item()
        return count / 960

    assert measure_side_fraction(0) > 0.1 > measure_side_fraction(2000) > 0.04
    gravity = get_harness("StandUp-Flat", start="rolling_over").state.gravity
    assert gravity[:, 0].max() < 0 and gravity[:, 2].abs().max() < 1e-3


def test_body_tracking_has_the_signs_of_roll_and_pitch(get_harness):
    harness = get_harness("StandUp-Flat", start="standing", iteration=5000, twist=())
    harness.commands["body"].pin(0, 0, 0, 0.1, 0.15)
    harness.settle_commands()
    right, wrong = (
        harness.step_to(roll=5.7 * s, pitch=8.6 * s, height=0.112)["body_tracking"] for s in (1, -1)
    )
    assert right > wrong + 2


def test_sitstand_target_takes_2_s_so_dropping_at_once_loses(get_harness, import_duck_module):
    interpolate_path = import_duck_module("robot.poses").interpolate_sit_path

    def compute_mean_reward(get_fraction):
        harness, total = get_harness("SitStand-Flat", start="standing", twist=(1,)), 0
        for step in range(1, 101):
            joints, height = interpolate_path(get_fraction(step / 100))
            rewards = harness.step_to(joints, height=height)
            total += sum(rewards.values())
        assert rewards["height_linear"] == pytest.approx(0, abs=0.05)
        return total / 100

    assert compute_mean_reward(lambda time: time) > compute_mean_reward(lambda time: 1) + 2.5


def test_the_rising_target_waits_for_a_robot_that_stays_seated(get_harness):
    harness = get_harness("SitStand-Flat", start="seated", twist=(0,))
    for _ in range(60):
        harness.step_to(SIT, height=0.06)
    assert harness.compute_raw_observations("critic")["posture_blend"][0] == pytest.approx(
        0.85, abs=0.02
    )


@pytest.mark.parametrize(("sits", "ends"), [(True, False), (False, True)])
def test_a_squat_ends_the_episode_once_the_robot_should_be_seated(get_harness, sits, ends):
    squat = make_pose((0, 0, -0.05, 1.45, 1.5), -0.8, 0.55)
    harness = get_harness("SitStand-Flat", start="standing", twist=(1,))
    for _ in range(90):
        harness.step_to(squat, height=0.069)
    assert not harness.is_terminated("not_seated")
    for _ in range(12):
        harness.step_to(SIT if sits else squat, height=0.06)
    assert harness.is_terminated("not_seated") == ends


def test_sitstand_target_begins_at_the_actual_posture_and_the_actor_sees_only_the_flag(get_harness):
    harness = get_harness("SitStand-Rough", start="seated", twist=(0,))
    assert harness.compute_raw_observations("critic")["posture_blend"].median() > 0.9
    harness = get_harness("SitStand-Flat", start="standing")
    assert (
        harness.compute_raw_observations("critic")["posture_blend"].max() < 0.05
    )  # Its knees are noisy.
    flags = harness.compute_raw_observations("actor")["twist"].unique(dim=0).tolist()
    assert flags == [[0, 0, 0], [1, 0, 0]]


def test_the_sit_pose_beats_a_squat_of_the_same_height(get_harness):
    harness = get_harness("SitStand-Flat", start="seated", twist=(1,))
    for _ in range(20):
        sitting = sum(harness.step_to(SIT, height=0.06).values())
    assert sitting > sum(harness.step_to(CROUCH, height=0.06).values()) + 2


def test_groundpick_balances_on_a_mouth_that_hovers_pointing_down(get_harness):
    harness = get_harness("GroundPick-Flat", twist=(0.35,))

    def compute_reward(mouth, neck=-0.6, head=0.97, legs=HOME[:5]):
        joints = make_pose(legs, neck, head)
        harness.step_to(joints, height=1.0)
        # The legs go through the floor here: only the head's terms are compared.
        terms = harness.step_to(joints, height=1.0 - harness.state.mouth_height[0].item() + mouth)
        return sum(value for name, value in terms.items() if name[:4] in ("mout", "beak", "head"))

    hovering = compute_reward(0.013)
    assert hovering == pytest.approx(7, abs=0.05)
    assert compute_reward(0.013, neck=-1.2, head=0.37, legs=CROUCH[:5]) == pytest.approx(
        hovering, abs=0.01
    )
    assert (
        max(compute_reward(0.03), compute_reward(0.0), compute_reward(0.013, head=-0.6))
        < hovering - 1.9
    )


def test_groundpick_asks_for_no_pose_until_the_rise(get_harness):
    down, rest = (get_harness("GroundPick-Flat", twist=(phase,)).step_to() for phase in (0.35, 0.7))
    assert down["return_legs"] == down["return_head"] == down["return_upright"] == 0
    assert 8 < sum(rest.values()) < 12 and rest["beak_down"] == 0


def test_groundpick_clock_runs_4_s_and_the_payload_hangs_from_the_rise(get_harness):
    harness = get_harness("GroundPick-Flat", twist=(0.3,))
    load = harness.data.xfrc_applied[:, harness.state.head_id, 2]
    harness.hold_targets(HOME, 10)
    angle = math.tau * 0.35
    twist = harness.commands["twist"].command[0].tolist()
    assert twist == pytest.approx([math.cos(angle), math.sin(angle), 0], abs=1e-5)
    assert load.abs().max() == 0
    harness.hold_targets(HOME, 15)
    assert -0.04 * 9.81 <= load.min() < load.max() <= 0


def test_the_critic_sees_the_ball_and_the_actor_cannot(get_harness):
    harness = get_harness("BallKick-Flat")

    def changed_terms(group):
        before = harness.compute_raw_observations(group)
        harness.data.qpos[:, -7] += 0.3
        harness.data.qvel[:, -6] += 0.3
        after = harness.compute_raw_observations(group)
        return [name for name in before if not before[name].equal(after[name])]

    assert changed_terms("actor") == [] and changed_terms("critic") == ["ball"]


def test_the_ball_lies_within_2_cm_of_its_spot(get_harness, import_duck_module):
    import torch

    harness, offsets = get_harness("BallKick-Flat"), []
    for _ in range(20):
        harness.env.reset()
        state = harness.state
        from_feet = state.ball_position[:, :2] - state.foot_positions[..., :2].mean(1)
        offsets.append(import_duck_module("mdp.shaping").rotate_2d(from_feet, -state.start_yaw))
    lowest, highest = torch.cat(offsets).aminmax(dim=0)
    assert [*lowest, *highest] == pytest.approx([0.075, -0.062, 0.115, -0.022], abs=1e-3)


def test_the_target_speed_rewards_best_and_is_an_option(get_harness, monkeypatch):
    harness = get_harness("BallKick-Flat", iteration=1500)

    def compute_reward(ahead, sideways=0.0):
        harness.data.qpos[0, -7] += 1
        harness.data.qvel[0, -6], harness.data.qvel[0, -5] = ahead, sideways
        harness.state.start_xy[0] = harness.data.qpos[0, :2]
        return sum(harness.step_to().values())

    best = compute_reward(0.5)
    assert 8 < best < 12
    assert (
        max(
            compute_reward(0.0), compute_reward(0.25), compute_reward(1.0), compute_reward(0.5, 0.3)
        )
        < best - 2
    )
    monkeypatch.setattr(harness.env.cfg, "kick_speed", 1.0)
    assert compute_reward(1.0) == pytest.approx(best, abs=0.01)


def simulate_roll(harness, start, end, rate=3.0, **state):
    """Turn from one pitch to another at `rate` rad/s, and return each step's rewards."""
    step = math.copysign(math.degrees(rate * 0.02), end - start)
    spin = (0, math.copysign(rate, step), 0)
    pitches = [start + step * (i + 1) for i in range(round((end - start) / step))]
    return [
        harness.step_to(**{"joints": TUCK, "pitch": pitch, "angular_velocity": spin, **state})
        for pitch in pitches
    ]


def count_rewarded_turns(steps):
    return sum(rewards["progress"] for rewards in steps) * 0.02 / 20


def test_a_roll_rewards_one_turn_and_the_landing_only_from_260_degrees(get_harness):
    harness = get_harness("Roulade-Flat", start="home")
    assert sum(harness.step_to().values()) == pytest.approx(0, abs=0.01)
    early, late = simulate_roll(harness, 0, 250), simulate_roll(harness, 250, 400)
    assert count_rewarded_turns(early + late) == pytest.approx(1, abs=0.01)
    assert all(rewards[name] == 0 for rewards in early for name in LANDING)
    assert 8 < sum(harness.step_to().values()) < 12


def test_airborne_rotation_earns_nothing(get_harness):
    harness = get_harness("Roulade-Flat", start="standing")
    assert count_rewarded_turns(simulate_roll(harness, 0, 360, height=0.5)) == 0
    assert sum(harness.step_to().values()) <= 0


def test_rocking_earns_no_progress_twice(get_harness):
    harness = get_harness("Roulade-Flat", start="standing")
    assert count_rewarded_turns(simulate_roll(harness, 0, 120)) == pytest.approx(1 / 3, abs=0.02)
    again = simulate_roll(harness, 120, 30, height=0.5) + simulate_roll(harness, 30, 120)
    assert count_rewarded_turns(again) == pytest.approx(0, abs=1e-4)
    assert sum(rewards["head_pivot"] for rewards in again) == pytest.approx(0, abs=1e-3)


def test_turning_on_a_shoulder_earns_nothing(get_harness):
    assert (
        count_rewarded_turns(
            simulate_roll(get_harness("Roulade-Flat", start="standing"), 0, 90, pitch=0, roll=70)
        )
        == 0
    )


def test_a_turn_that_misses_the_crown_earns_no_landing(get_harness):
    harness = get_harness("Roulade-Flat", start="standing")
    assert count_rewarded_turns(simulate_roll(harness, 0, 360, pitch=0, joints=HOME)) > 0.98
    assert [harness.step_to()[name] for name in LANDING] == [0, 0, 0, 0]


def test_rotation_above_the_cap_is_forfeited_and_penalized(get_harness, monkeypatch):
    harness = get_harness("Roulade-Flat", start="standing")
    fast = simulate_roll(harness, 0, 360, rate=10.0)
    assert (
        count_rewarded_turns(fast) == pytest.approx(0.5, abs=0.02)
        and harness.step_to()["progress"] == 0
    )
    assert fast[0]["overspeed"] == pytest.approx(-0.1 * (10 - 7) ** 2)
    monkeypatch.setattr(harness.env.cfg, "paid_rate", 10.0)
    monkeypatch.setattr(harness.env.cfg, "overspeed_rate", 11.0)
    fast = simulate_roll(harness.reset("standing"), 0, 360, rate=10.0)
    assert count_rewarded_turns(fast) == pytest.approx(1, abs=0.03) and fast[0]["overspeed"] == 0


def test_a_mid_roll_start_is_not_paid_for_its_head_start(get_harness):
    harness = get_harness("Roulade-Flat", start="mid_roll")
    start = math.degrees(harness.state.start_pitch[0])
    assert count_rewarded_turns(simulate_roll(harness, start, 370)) == pytest.approx(
        1 - start / 360, abs=0.01
    )
    assert harness.step_to()["landing_stand"] > 1


def test_a_landing_with_the_head_tucked_earns_less(get_harness):
    harness = get_harness("Roulade-Flat", start="home")
    simulate_roll(harness, 0, 360)
    tucked = harness.step_to([*HOME[:5], *TUCK[5:9], *HOME[9:]])
    assert sum(harness.step_to().values()) > sum(tucked.values()) + 2


def test_sitstand_penalizes_a_fast_descent_from_the_first_iteration(get_harness):
    harness = get_harness("SitStand-Flat", start="standing", twist=(1,))
    slow, fast = (harness.step_to(velocity=(0, 0, -speed)) for speed in (0.04, 0.3))
    assert slow["dropping"] == slow["plunging"] == 0 and fast["dropping"] + fast["plunging"] < -3
