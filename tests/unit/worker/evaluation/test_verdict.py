"""Validation of success tests, verdicts and case maps."""

import math
from types import SimpleNamespace

import pytest

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation.metrics import Episode, EpisodeStats, compute_case_map
from orchestrator.worker.evaluation.success_test import load_success_test
from orchestrator.worker.evaluation.verdict import VerdictRules

CASE = {"seconds": 1, "criteria": {"falls": bool}}
TEST = {"pass_rate": 0.9, "record": dict, "cases": {"still": CASE}}


def make_stats(reward=1.0, **falls):
    """Return 100 episodes per case, of which `falls[case]` fail."""
    stats = EpisodeStats()
    for case, count in (falls or {"": 0}).items():
        failures = [["falls"]] * count + [[]] * (100 - count)
        stats[case] = [Episode({"return": reward}, names, terminated=False) for names in failures]
    return stats


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ([], "the return value must be a dict"),
        (TEST | {"pass_rate": 90}, "'pass_rate'.* less than or equal to 1"),
        (TEST | {"cases": {}}, "'cases'.* at least 1 item"),
        (TEST | {"record": "tilt"}, "'record'.* callable"),
        (TEST | {"cases": {"still": {"seconds": 1}}}, "'cases.still.criteria' is missing"),
        (TEST | {"cases": {"still": CASE | {"setle": 1}}}, "did you mean 'settle'"),
        (TEST | {"cases": {"": CASE}}, "at least 1 character"),
    ],
)
def test_malformed_success_test_error_names_the_cause(declared, message):
    with pytest.raises(ConfigError, match=message):
        load_success_test(SimpleNamespace(success_test=lambda: declared))


def test_every_case_must_reach_the_pass_rate():
    rules = VerdictRules({}, 0.9)
    baseline = make_stats(front=100, back=100)
    assert rules.decide_verdict(make_stats(front=10, back=10), baseline).verdict == "passed"
    assert rules.decide_verdict(make_stats(front=0, back=11), baseline).reasons == [
        "back: falls in 11 of 100"
    ]


def test_reasons_list_the_worst_cases_and_count_the_rest():
    reasons = (
        VerdictRules({}, 0.9)
        .decide_verdict(make_stats(a=20, b=62, c=30, d=99), EpisodeStats())
        .reasons
    )
    assert reasons == ["d: falls in 99 of 100", "b: falls in 62 of 100", "2 more cases fail"]


def test_zero_action_may_pass_some_cases():
    decision = VerdictRules({}, 0.9).decide_verdict(
        make_stats(still=0, walk=0), make_stats(still=0, walk=100)
    )
    assert (decision.verdict, decision.broken_test) == ("passed", False)


def test_success_bound_replaces_the_pass_rate():
    policy = make_stats(front=15, back=40)
    baseline = make_stats(front=100, back=100)
    accept = {"success": (">=", 0.8)}
    assert VerdictRules(accept, 0.9).decide_verdict(policy, baseline).reasons == [
        "back: falls in 40 of 100"
    ]
    assert (
        VerdictRules(accept | {"success/back": (">", 0.5)}, 0.9)
        .decide_verdict(policy, baseline)
        .verdict
        == "passed"
    )


def test_accept_applies_in_addition_to_the_success_test():
    decision = VerdictRules({"return": (">", 2)}, 0.9).decide_verdict(
        make_stats(front=0), make_stats(front=100)
    )
    assert (decision.verdict, decision.reasons) == ("weak", ["return is 1, not > 2"])


def test_accept_is_broken_if_zero_action_meets_it():
    decision = VerdictRules({"return": (">=", 1)}, None).decide_verdict(
        make_stats(5), make_stats(1)
    )
    assert (decision.verdict, decision.broken_test) == ("weak", True)


@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_non_finite_measure_meets_no_threshold(value):
    decision = VerdictRules({"return": (">=", 1)}, None).decide_verdict(
        make_stats(value), make_stats(0)
    )
    assert decision.reasons == ["return is not finite"]


def test_success_bound_requires_a_success_test():
    with pytest.raises(ConfigError, match="no success test"):
        VerdictRules({"success": (">=", 1)}, None).validate_names(["return"])


def test_case_map_skips_out_of_range_and_non_finite_values():
    points = [(0.5, 0.5, 2.0, []), (0.5, 0.5, math.nan, ["falls"]), (9.0, 0.5, 1.0, [])]
    episodes = [
        Episode({}, failures, False, {"x": x, "y": y, "error": error})
        for x, y, error, failures in points
    ]
    case_map = compute_case_map({"x": [0, 1, 2], "y": [0, 1]}, episodes)
    assert (case_map.episodes, case_map.passed) == ([[2], [0]], [[1], [0]])
    assert case_map.means == {"error": [[2.0], [None]]}
