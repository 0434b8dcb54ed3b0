import numpy as np
import pytest
from support.recorded_queue import make_case

from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_results import GuardHits
from orchestrator.views.report.charts import compute_value_range
from orchestrator.views.report.warnings import check_guard_hits, check_reward_hacking

ITERATIONS = np.arange(0, 1001, 20)
RISING = np.column_stack([ITERATIONS, ITERATIONS])
FALLING = np.column_stack([ITERATIONS, -ITERATIONS])


def make_evaluation(iterations, episodes, passed_by_case):
    cases = [make_case(name, passed, episodes) for name, passed in passed_by_case.items()]
    return Evaluation.model_construct(iterations=iterations, cases=cases)


@pytest.mark.parametrize(
    ("reward", "episodes", "earlier", "last", "expected"),
    [
        pytest.param(RISING, 100, {"a": 90}, {"a": 31}, True, id="success falls"),
        pytest.param(RISING, 100, {"a": 95}, {"a": 75}, True, id="drop at the threshold"),
        pytest.param(RISING, 100, {"a": 40}, {"a": 95}, False, id="success rises"),
        pytest.param(RISING, 100, {"a": 95}, {"a": 85}, False, id="small drop"),
        pytest.param(RISING, 4, {"a": 3}, {"a": 1}, False, id="too few episodes"),
        pytest.param(RISING, 100, {"a": 80}, {"a": 85, "b": 0}, False, id="new case"),
        pytest.param(RISING, 100, {"a": 90, "b": 0}, {"a": 50, "b": 90}, False, id="total rises"),
        pytest.param(FALLING, 100, {"a": 95}, {"a": 5}, False, id="reward falls too"),
    ],
)
def test_check_reward_hacking(reward, episodes, earlier, last, expected):
    evaluations = [make_evaluation(400, episodes, earlier), make_evaluation(1000, episodes, last)]
    assert bool(check_reward_hacking(reward, evaluations)) == expected


@pytest.mark.parametrize(
    ("counts", "iteration_count", "expected"),
    [
        ({}, 100, False),
        ({"state": 19, "rewards": 19}, 100, False),
        ({"state": 20}, 2000, True),
        ({"state": 20}, 2001, False),
    ],
)
def test_check_guard_hits(counts, iteration_count, expected):
    assert bool(check_guard_hits(GuardHits(counts=counts), iteration_count)) == expected


def test_value_range_excludes_outliers():
    points = np.column_stack([np.arange(101), [*range(100), -1e12]])
    assert compute_value_range(points) == (0, 99)
