from functools import partial

import pytest
from support.evaluation import evaluate_controller

from orchestrator.state.paths import JobPaths


@pytest.fixture
def evaluate(tmp_path):
    return partial(evaluate_controller, tmp_path)


@pytest.fixture
def policy_paths(tmp_path):
    """The files that `evaluate` writes."""
    return JobPaths(tmp_path).policy
