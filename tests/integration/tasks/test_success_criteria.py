"""A synthetic correct episode passes each success test, and each known exploit fails it."""

import importlib

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.usefixtures("shipped_tasks")


class SyntheticEpisode:
    def __init__(self, seconds, **constants):
        self.time = np.arange(1, round(seconds * 50) + 1) * 0.02
        constants = {"tilt": 0.0, "body_down": False} | constants
        self.values = {
            name: np.array([value] * len(self.time)) for name, value in constants.items()
        }

    def set(self, begin=0, end=np.inf, **values):
        for name, value in values.items():
            self.values[name][(self.time > begin + 1e-6) & (self.time <= end + 1e-6)] = value
        return self

    def list_failures(self, module):
        criteria = importlib.import_module(f"workspace_tasks.{module}").CRITERIA
        trace = {name: torch.tensor(rows).unsqueeze(1) for name, rows in self.values.items()}
        trace["time"] = torch.tensor(self.time)
        return [name for name, fails in criteria.items() if fails(trace).item()]


def assert_fails_by(failures, expected):
    assert any(expected in name for name in failures) if expected else not failures, failures


def make_getup():
    return SyntheticEpisode(8, height=0.75, feet_down=[True] * 2).set(
        0, 3, height=0.1, body_down=True
    )


@pytest.mark.parametrize(
    ("episode", "expected"),
    [
        (make_getup(), None),
        (make_getup().set(height=0.1, tilt=90, body_down=True), "under 0.7 m"),
        (make_getup().set(3, height=0.52), "under 0.7 m"),
        (make_getup().set(3, height=0.69), "under 0.7 m"),
        (make_getup().set(0, 6.5, height=0.1), "under 0.7 m"),
        (make_getup().set(3, tilt=60), "leans"),
        (make_getup().set(3, body_down=True), "feet alone"),
        (make_getup().set(3, feet_down=[True, False]), "feet alone"),
        (make_getup().set(height=0.75), "does not start lying"),
    ],
    ids=["good", "lies", "crouches", "hovers", "late", "bows", "props", "one leg", "spawned up"],
)
def test_getup_criteria(episode, expected):
    assert_fails_by(episode.list_failures("g1_getup"), expected)


def make_stand():
    contacts = {"feet_down": [True] * 2, "hands_down": [False] * 2, "trunk_down": False}
    return SyntheticEpisode(
        5.7, height=0.75, error=0.04, error_if_still=0.3, reference_tilt=0.0, **contacts
    )


def make_cartwheel():
    episode = (
        make_stand().set(1.3, 2.9, feet_down=False).set(1.7, 2.3, tilt=175, reference_tilt=180)
    )
    return episode.set(1.6, 2.6, hands_down=True, body_down=True)


@pytest.mark.parametrize(
    ("episode", "expected"),
    [
        (make_cartwheel(), None),
        (make_stand(), None),
        (make_stand().set(error=0.3), "strays"),
        (make_stand().set(1.7, 2.3, reference_tilt=180), "never upside down"),
        (make_cartwheel().set(2, 2.6, hands_down=False, trunk_down=True), "head or trunk"),
        (make_cartwheel().set(hands_down=False), "never upside down on its hands"),
        (make_cartwheel().set(2.6, 3.2, feet_down=False, body_down=True), "land on both feet"),
        (make_cartwheel().set(2.9, feet_down=[True, False]), "land on both feet"),
        (make_cartwheel().set(5.3, tilt=40), "hold a stand"),
    ],
    ids=[
        "good",
        "gentle",
        "still",
        "steps aside",
        "crash-roll",
        "no hands",
        "knees",
        "hops",
        "topples",
    ],
)
def test_imitation_criteria(episode, expected):
    assert_fails_by(episode.list_failures("g1_imitation.success"), expected)


def make_leap(height=0.2, distance=0.4):
    ground = {"feet_down": [True] * 4, "feet": [[0.0, 0.0]] * 4}
    episode = SyntheticEpisode(2.5, height=0.278, command=[0.2, 0.4], target_distance=0.0, **ground)
    landing = 0.5 + 2 * np.sqrt(2 * height / 9.81)
    episode.set(0.5, landing, feet_down=False, height=0.278 + height)
    return episode.set(0.5, feet=[distance, 0])


@pytest.mark.parametrize(
    ("episode", "expected"),
    [
        (make_leap(), None),
        (make_leap(0.24, 0.36), None),
        (make_leap(0.01), "no real flight"),
        (make_leap(0.14), "misses the height"),
        (make_leap(distance=0), "misses the distance"),
        (make_leap(distance=0).set(1.5, feet=[0.4, 0]), "misses the distance"),
        (make_leap().set(0.2, feet=[0.4, 0]), "misses the distance"),
        (make_leap().set(feet_down=True), "no real flight"),
        (make_leap().set(0.9, 1, body_down=True), "more than its feet"),
        (make_leap().set(1.5, height=0.08, body_down=True), "not standing"),
        (make_leap().set(2, target_distance=0.3), "target area"),
    ],
    ids=[
        "good",
        "near",
        "hop",
        "low",
        "vertical",
        "walks after",
        "walks first",
        "rears",
        "scrapes",
        "settles",
        "runs on",
    ],
)
def test_leap_criteria(episode, expected):
    assert_fails_by(episode.list_failures("go1_leap.success"), expected)
