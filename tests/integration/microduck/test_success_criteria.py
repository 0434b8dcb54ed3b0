"""Each success test passes a good episode, and fails each known exploit by the right name."""

import pytest
from integration.microduck.constants import BUDGETS, CROUCH, HOME, SIT, make_pose
from integration.microduck.traces import GOOD, Episode, make_sit_episode, make_vector

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]

BEAK_DOWN = {"sin_beak_pitch": 0.37}  # 22°.
LEFT_UP = [False, True]

# Family, case, the criterion that must fire, and how the good episode is corrupted.
# fmt: off
EXPLOITS = {
    "standing still": ("Velocity", "forward", "advances under 1.8 m", lambda e: Episode(10)),
    "marching on the spot": ("Velocity", "forward", "advances under 1.8 m", lambda e: e.move(0)),
    "walking backward": ("Velocity", "forward", "advances under 1.8 m", lambda e: e.move(-0.3)),
    "shuffling": ("Velocity", "forward", "does not alternate its feet",
        lambda e: e.set(foot_contacts=True)),
    "hopping on one leg": ("Velocity", "forward", "does not alternate its feet",
        lambda e: e.set(foot_contacts=LEFT_UP).set(3, 4, foot_contacts=False)),
    "head down": ("Velocity", "forward", "hangs its head", lambda e: e.set(**BEAK_DOWN)),
    "not stepping backward": ("Velocity", "backward", "misses its velocity by over 35 %",
        lambda e: e.move(-0.01)),
    "stepping to the wrong side": ("Velocity", "left", "misses its velocity by over 35 %",
        lambda e: e.move(0.15, degrees_left=-90)),
    "one speed only": ("Velocity", "slow", "misses its velocity by over 35 %",
        lambda e: e.move(0.21)),
    "toppling when pushed": ("Velocity", "push", "falls", lambda e: e.lie(2.5)),
    "ignoring the head command while walking": ("Velocity", "head", "misses its head command",
        lambda e: e.set(5, head_error=[0.55, 0, 0, 0])),
    "leaning": ("Velocity", "forward", "leans over 3°", lambda e: e.set(gravity=[0.07, 0, -1])),
    "a crash, then a reset to standing": ("Velocity", "still", "falls", lambda e: e.lie(3, 3.1)),
    "creeping": ("Velocity", "still", "drifts over 0.1 m", lambda e: e.move(0.014)),
    "turning the wrong way": ("Velocity", "turn left", "turns too slowly",
        lambda e: e.turn(-7, 10)),
    "walking a circle": ("Velocity", "turn right", "wanders over 0.3 m",
        lambda e: e.move(0.2, 0, 2).move(-0.2, 2, 4)),

    "waiting for the reset": ("VelStand", "face up", "is not up within 6 s", lambda e: e.lie(0, 7)),
    "parking in a crouch": ("VelStand", "face up", "is not up within 6 s",
        lambda e: e.set(3, tilt=38, height=0.085)),
    "sitting up": ("VelStand", "face up", "is not standing at 8 s",
        lambda e: e.set(3, height=0.06, body_contact=True)),
    "propping on the head": ("VelStand", "face down", "is not standing at 8 s",
        lambda e: e.set(3, body_contact=True, head_contact=True)),
    "shaking a leg": ("VelStand", "face down", "is not standing at 8 s", lambda e: e.step()),
    "falling for another bonus": ("VelStand", "face down", "falls again", lambda e: e.lie(4, 5)),
    "freezing once up": ("VelStand", "face down", "then walks under 0.5 m", lambda e: e.move(0)),

    "tapping on the spot": ("Rollers", "push", "advances under 1.5 m", lambda e: e.move(0)),
    "swizzling": ("Rollers", "push", "is on one skate under 30 % of the time",
        lambda e: e.set(foot_contacts=True)),
    "scooting": ("Rollers", "push", "pushes with one leg only",
        lambda e: e.set(0, 6, foot_contacts=LEFT_UP)),
    "walking on skates": ("Rollers", "push", "walks instead of rolling",
        lambda e: e.set(wheel_speed=0.05)),
    "veering": ("Rollers", "push", "veers over 30°", lambda e: e.turn(0.7, 10)),
    "only holding the heading": ("Rollers", "push", "advances under 1.5 m", lambda e: Episode(10)),
    "riding the hip stops": ("Rollers", "push", "drives its hips into their stops",
        lambda e: e.set(2, joints=make_pose([0, 0.384, *HOME[2:5]]))),
    "doing the splits": ("Rollers", "push", "falls", lambda e: e.lie(9)),
    "coasting on": ("Rollers", "brake", "does not stop within 3 s", lambda e: e.move(0.1, 5)),
    "never starting": ("Rollers", "brake", "has no speed to brake from", lambda e: e.move(0)),

    "standing on skates": ("Swizzle", "forward", "travels under 1.5 m", lambda e: e.move(0)),
    "ignoring reverse": ("Swizzle", "backward", "travels under 0.75 m", lambda e: e.move(0.2)),
    "coasting after a push": ("Swizzle", "forward", "does not open and close its legs",
        lambda e: e.set(skate_gap=0.08).set(0, 1, skate_gap=0.12)),
    "skating beak down": ("Swizzle", "forward", "hangs its head", lambda e: e.set(**BEAK_DOWN)),
    "striding": ("Swizzle", "forward", "lifts a skate", lambda e: e.step()),
    "scissoring": ("Swizzle", "forward", "moves its legs unevenly",
        lambda e: e.set(joints=[angle + 0.1 for angle in HOME])),
    "ignoring the heading": ("Swizzle", "turn left", "ends over 20° off the new heading",
        lambda e: e.turn(0, 8)),
    "spinning through it": ("Swizzle", "turn right", "ends over 20° off the new heading",
        lambda e: e.turn(-7.85, 6)),

    "staying seated": ("StandUp", "seated", "is not standing from 4 s on",
        lambda e: e.set(tilt=0, height=0.06, body_contact=True)),
    "freezing on the back": ("StandUp", "face up", "is not standing from 4 s on",
        lambda e: e.lie(0)),
    "stopping short": ("StandUp", "seated", "ends over 1 cm from standing height",
        lambda e: e.set(2, height=0.104)),
    "leaning back": ("StandUp", "face up", "is not standing from 4 s on",
        lambda e: e.set(2, tilt=20)),
    "trying twice": ("StandUp", "face down", "falls again", lambda e: e.lie(2.5, 3.5)),
    "a bowed head": ("StandUp", "seated", "hangs its head", lambda e: e.set(5, **BEAK_DOWN)),
    "flipping up": ("StandUp", "face down", "rises violently",
        lambda e: e.set(1.8, 2, angular_velocity=[0, 15, 0])),

    "dropping at once": ("SitStand", None, "drops faster than 0.25 m/s",
        lambda e: make_sit_episode(0.2)),
    "hurrying": ("SitStand", None, "changes posture in under 0.8 s",
        lambda e: make_sit_episode(0.7)),
    "flopping": ("SitStand", None, "tilts over 15°", lambda e: e.set(6, 8, tilt=80)),
    "a plank": ("SitStand", None, "tilts over 15°", lambda e: e.set(6, 8, tilt=60, joints=HOME)),
    "resting the head": ("SitStand", None, "rests its head on the ground",
        lambda e: e.set(6, 8, head_contact=True)),
    "hopping seated": ("SitStand", None, "does not keep still",
        lambda e: e.set(7.4, 7.5, velocity=[0, 0, 0.1])),
    "never sitting": ("SitStand", None, "does not sit at the right height", lambda e: Episode(12)),
    "never rising": ("SitStand", None, "does not stand at the right height",
        lambda e: e.set(8, height=0.06)),
    "squatting": ("SitStand", None, "squats instead of sitting",
        lambda e: e.set(6, 8, joints=CROUCH)),
    "hanging in the knee stops": ("SitStand", None, "squats instead of sitting",
        lambda e: e.set(6, 8, joints=make_pose([*SIT[:3], 1.57, 0]))),

    "nodding": ("GroundPick", None, "keeps its mouth over 2 cm up",
        lambda e: e.set(1, 2.2, mouth_height=0.03)),
    "never bending": ("GroundPick", None, "keeps its mouth over 2 cm up", lambda e: Episode(8)),
    "picking only once": ("GroundPick", None, "keeps its mouth over 2 cm up",
        lambda e: e.set(4, mouth_height=0.22)),
    "rising late": ("GroundPick", None, "is not standing when the gait takes over",
        lambda e: e.set(2, 3, tilt=25)),
    "a level beak": ("GroundPick", None, "does not point its beak down",
        lambda e: e.set(sin_beak_pitch=0.8)),
    "diving": ("GroundPick", None, "presses its head on the ground",
        lambda e: e.set(1.1, 1.12, head_force=4, head_contact=True)),
    "leaning lightly on the beak": ("GroundPick", None, "leans on its beak",
        lambda e: e.set(1.2, 2, head_force=0.8, head_contact=True)),
    "rolling a foot onto its edge": ("GroundPick", None, "rolls a foot onto its edge",
        lambda e: e.set(1, 2, sole_tilt=[0, 35])),
    "lifting a foot": ("GroundPick", None, "lifts a foot",
        lambda e: e.set(1, 2, foot_contacts=LEFT_UP)),
    "staying bowed": ("GroundPick", None, "does not stand up again",
        lambda e: e.set(3, mouth_height=0.15)),

    "never kicking": ("BallKick", None, "does not kick within 1.5 s", lambda e: Episode(4)),
    "a ball thrown out by the spawn": ("BallKick", None, "starts with the ball moving",
        lambda e: e.set(ball_velocity=make_vector(0.5))),
    "the hardest kick": ("BallKick", None, "kicks at the wrong speed",
        lambda e: e.set(0.5, ball_velocity=make_vector(1.2))),
    "a nudge": ("BallKick", None, "kicks at the wrong speed",
        lambda e: e.set(0.5, ball_velocity=make_vector(0.1))),
    "slicing": ("BallKick", None, "kicks over 30° wide",
        lambda e: e.set(0.5, ball_velocity=make_vector(0.5, -40))),
    "hopping into it": ("BallKick", None, "strikes with its left foot up",
        lambda e: e.set(0.4, 0.6, foot_contacts=False)),
    "walking into it": ("BallKick", None, "travels over 0.1 m", lambda e: e.move(0.2, 0, 1)),
    "falling onto it": ("BallKick", None, "hits the ball with more than its right foot",
        lambda e: e.set(0.5, 0.52, ball_on_body=True)),
    "falling after it": ("BallKick", None, "is not standing afterwards", lambda e: e.lie(3)),

    "never rolling": ("Roulade", None, "rolls under 330°", lambda e: Episode(5)),
    "resting face down": ("Roulade", None, "rolls under 330°",
        lambda e: e.lie(1).set(1, angular_velocity=0)),
    "rocking": ("Roulade", None, "rolls under 330°",
        lambda e: e.set(1.5, 2.5, angular_velocity=[0, -3, 0])
        .set(2.5, 3.9, angular_velocity=[0, 3, 0])),
    "a somersault": ("Roulade", None, "is airborne for over 0.1 s",
        lambda e: e.set(1.6, 1.72, body_contact=False)),
    "a whip": ("Roulade", None, "rotates faster than 9 rad/s",
        lambda e: e.set(1.5, 1.7, angular_velocity=[0, 9.5, 0])),
    "over the shoulder": ("Roulade", None, "goes over a shoulder",
        lambda e: e.set(1, 2, gravity=[0, 0.7, 0.7])),
    "a face-plant": ("Roulade", None, "does not go over the top of its head",
        lambda e: e.set(crown_contact=False)),
    "a heap": ("Roulade", None, "is not standing afterwards", lambda e: e.lie(2)),
    "a 27° lean": ("Roulade", None, "is not standing afterwards", lambda e: e.set(3, tilt=27)),
    "a tucked head": ("Roulade", None, "hangs its head", lambda e: e.set(3, **BEAK_DOWN)),
    "a pirouette": ("Roulade", None, "ends over 45° off its heading", lambda e: e.turn(1, 3)),
}
# fmt: on


def get_failures(case, *episodes):
    """For each episode of one batch, the criteria that it fails."""
    import torch

    trace = {
        name: torch.stack([torch.tensor(episode[name]) for episode in episodes], dim=1)
        for name in episodes[0]
    }
    trace["time"] = torch.tensor(episodes[0].time).float()
    assert trace["time"][-1] == pytest.approx(case["seconds"])
    failed = {name: criterion(trace) for name, criterion in case["criteria"].items()}
    assert all(flags.shape == (len(episodes),) for flags in failed.values())
    return [[name for name, flags in failed.items() if flags[i]] for i in range(len(episodes))]


@pytest.mark.parametrize("family", BUDGETS)
def test_a_good_episode_passes_every_case(load_cfg, family):
    cases = load_cfg(f"{family}-Flat").success_test()["cases"]
    assert {name: get_failures(case, GOOD[family][name]()) for name, case in cases.items()} == {
        name: [[]] for name in GOOD[family]
    }


@pytest.mark.parametrize("exploit", EXPLOITS)
def test_an_exploit_fails_by_name_beside_a_good_episode(load_cfg, exploit):
    family, name, criterion, corrupt = EXPLOITS[exploit]
    name = name or next(iter(GOOD[family]))
    case, good = load_cfg(f"{family}-Flat").success_test()["cases"][name], GOOD[family][name]
    passed, failed = get_failures(case, good(), corrupt(good()))
    assert passed == [] and criterion in failed


@pytest.mark.parametrize("family", BUDGETS)
def test_every_criterion_is_shown_to_fire(load_cfg, family):
    cases = load_cfg(f"{family}-Flat").success_test()["cases"].values()
    fired = {criterion for _, _, criterion, _ in EXPLOITS.values()}
    assert {name for case in cases for name in case["criteria"]} <= fired
