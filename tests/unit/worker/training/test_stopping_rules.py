from math import inf, nan
from types import SimpleNamespace

import pytest

from orchestrator.worker.training.stopping_rules import (
    Plateau,
    get_curriculum_end,
    has_success_margin,
)


@pytest.mark.parametrize(
    ("patience", "rewards", "expected_index"),
    [
        pytest.param(4, [1] * 9, 3, id="constant"),
        pytest.param(4, [0] * 9, 3, id="zero"),
        pytest.param(4, [1, 2, 3, 4, 5, 6, 7], None, id="rising"),
        pytest.param(4, [-7, -6, -5, -4, -3, -2], None, id="rising-below-zero"),
        pytest.param(4, [5, 4, 3, 2, 1], 3, id="falling"),
        pytest.param(4, [1, 1, 2, 2, 2, 2, 2], 6, id="improvement-resets-the-count"),
        pytest.param(4, [100, 100.3, 100.6, 100.9], 3, id="improvement-below-one-percent"),
        pytest.param(4, [nan, 1, inf, 1, nan, 1, 1], 6, id="non-finite-is-ignored"),
        pytest.param(80, [100, 105] + [100] * 90, 79, id="spike-is-smoothed"),
    ],
)
def test_plateau_is_reached_after_patience_iterations(patience, rewards, expected_index):
    plateau = Plateau(patience)
    reached = [index for index, reward in enumerate(rewards) if plateau.update(reward)]
    assert min(reached, default=None) == expected_index


@pytest.mark.parametrize(
    ("pass_rate", "episodes", "successes", "expected"),
    [
        (None, 100, [0.0], True),
        (0.8, 100, [0.8, 0.8], False),
        (0.8, 100, [0.82, 0.85], False),
        (0.8, 100, [0.82, 0.87], True),
        (0.8, 1600, [0.82], True),
        (0.95, 4, [1.0], True),  # The threshold is capped at 1.
        (1.0, 100, [1.0, 1.0], True),
    ],
)
def test_success_margin_is_one_standard_error(pass_rate, episodes, successes, expected):
    cases = [SimpleNamespace(episodes=episodes)]
    checks = [
        SimpleNamespace(pass_rate=pass_rate, cases=cases, measures={"success": success})
        for success in successes
    ]
    assert has_success_margin(checks) is expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"curriculum": {}}, 0),
        ({"curriculum": {"speed": {"stages": [{"step": 0}, {"step": 240}]}}}, 10),
        ({"curriculum": {"speed": [{"step": 241}], "push": [{"step": 24}]}}, 11),
        ({"curriculum": {"terrain": {"step": 0.5}, "removed": None}}, 0),
        ({"curriculum": {"speed": {"step": 240}}, "last_curriculum_iteration": lambda: 7}, 7),
    ],
)
def test_curriculum_end_is_declared_or_the_last_stage(fields, expected):
    assert get_curriculum_end(SimpleNamespace(**fields), steps_per_iteration=24) == expected
