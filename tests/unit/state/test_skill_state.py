"""Table tests of the skill state that follows from a skill, its events and its artifacts."""

import pytest
from support.fakes.skill_states import FakeRunFiles

from orchestrator.manifest.schema import EarlyStop
from orchestrator.manifest.skill import Skill
from orchestrator.state.artifacts import Artifacts
from orchestrator.state.events import AttemptEnded, AttemptStarted, RetryRequested
from orchestrator.state.history import SkillHistory
from orchestrator.state.marker import Marker
from orchestrator.state.skill_state import (
    compute_skill_states,
    include_dependencies,
    select_next_skill,
)
from retry_policies import Decision, Remedies

REMEDIES = Remedies(num_envs=8)
RETRY = Decision("retry", "", REMEDIES)
GIVE_UP = Decision("give_up", "", REMEDIES)
EARLY_STOP = {"early_stop": EarlyStop()}


def make_skill(name="walk", **fields):
    defaults = {"task": "Walk", "iterations": 100, "recipe": "recipe", "entry": "entry"}
    return Skill(name=name, num_envs=8, min_envs=1, **defaults | fields)


def make_attempt(number, outcome, decision=None, start=0, **started_fields):
    """Return the attempt's two events, or only the start event if `outcome` is None."""
    defaults = {"afresh": number == 1, "fresh_attempts": number == 1}
    defaults |= {"recipe": "recipe", "entry": "entry", "code": "code"}
    started = AttemptStarted.model_construct(number=number, **defaults | started_fields)
    ended = AttemptEnded.model_construct(
        number=number, outcome=outcome, decision=decision, start_iteration=start, end_iteration=50
    )
    return [started, ended] if outcome else [started]


def make_request(**fields):
    return [RetryRequested(skill="walk", **fields)]


def make_history(events):
    history = SkillHistory()
    for event in events:
        history.apply(event.model_copy())
    return history


def make_artifacts(policy_intact=True, **marker_fields):
    defaults = {"recipe": "recipe", "code": "code", "iterations": 100, "attempt": 1}
    defaults |= {"onnx_sha256": "hash", "task": "Walk", "set": {}, "seed": None}
    marker = Marker.model_construct(**defaults | marker_fields)
    return Artifacts(marker, "valid", policy_intact)


def compute_state(skill_fields, events, artifacts, code_digest="code"):
    histories = {"walk": make_history(events)}
    files = FakeRunFiles(code_digest)
    states = compute_skill_states(
        [make_skill(**skill_fields)], histories, {"walk": artifacts}, files
    )
    return states["walk"]


SUCCEEDED = make_attempt(1, "done")
RETRYING = make_attempt(1, "nan", RETRY)
GAVE_UP = make_attempt(1, "config", GIVE_UP)
RETRAIN = make_request(afresh=True)
NO_MARKER = Artifacts()
MANUAL_MARKER = Artifacts(marker_file="manual")
MARKER = make_artifacts()
MISSING_ONNX = make_artifacts(policy_intact=False)
EARLY_MARKER = make_artifacts(iterations=40, budget=100, early_stop="passed")

STATE_CASES = {
    "new": ({}, [], NO_MARKER, "pending", ""),
    "open attempt": ({}, make_attempt(1, None), NO_MARKER, "pending", ""),
    "retrying": ({}, RETRYING, NO_MARKER, "pending", ""),
    "done": ({}, SUCCEEDED, MARKER, "done", ""),
    "marker without journal": ({}, [], MARKER, "done", ""),
    "marker deleted": ({}, SUCCEEDED, NO_MARKER, "pending", "marker was deleted"),
    "manual marker": ({}, GAVE_UP, MANUAL_MARKER, "skipped", "created manually"),
    "ONNX missing": ({}, SUCCEEDED, MISSING_ONNX, "pending", "exported again"),
    "iterations raised": ({"iterations": 101}, SUCCEEDED, MARKER, "pending", ""),
    "iterations lowered": ({"iterations": 50}, SUCCEEDED, MARKER, "done", ""),
    "iterations unknown": ({"iterations": None}, SUCCEEDED, MARKER, "done", ""),
    "recipe changed": ({"recipe": "new"}, SUCCEEDED, MARKER, "pending", "from scratch"),
    "entry changed": ({"entry": "new"}, SUCCEEDED, MARKER, "done", ""),
    "stopped early": (EARLY_STOP, SUCCEEDED, EARLY_MARKER, "done", ""),
    "early stop disabled": ({}, SUCCEEDED, EARLY_MARKER, "pending", ""),
    "budget raised": (EARLY_STOP | {"iterations": 101}, SUCCEEDED, EARLY_MARKER, "pending", ""),
    "retraining requested": ({}, SUCCEEDED + RETRAIN, MARKER, "pending", "is kept"),
    "retraining started": (
        {},
        SUCCEEDED + RETRAIN + make_attempt(2, None, afresh=True),
        MARKER,
        "pending",
        "",
    ),
    "retraining finished": (
        {},
        SUCCEEDED + RETRAIN + make_attempt(2, "done", afresh=True),
        make_artifacts(attempt=2),
        "done",
        "",
    ),
    "request during attempt": (
        {},
        [SUCCEEDED[0], *RETRAIN, SUCCEEDED[1]],
        MARKER,
        "pending",
        "is kept",
    ),
    "skip": ({"skip": True}, GAVE_UP, NO_MARKER, "skipped", "skip is set"),
    "skip after done": ({"skip": True}, SUCCEEDED, MARKER, "done", ""),
    "import error": ({"unavailable": "NameError"}, [], NO_MARKER, "blocked", "NameError"),
    "import error after done": ({"unavailable": "NameError"}, SUCCEEDED, MARKER, "done", ""),
    "failed": ({}, GAVE_UP, NO_MARKER, "failed", ""),
    "failed, entry changed": ({"entry": "new"}, GAVE_UP, NO_MARKER, "pending", ""),
    "failed, code changed": (
        {},
        make_attempt(1, "config", GIVE_UP, code="old"),
        NO_MARKER,
        "pending",
        "",
    ),
    "failed, retry requested": ({}, GAVE_UP + make_request(), NO_MARKER, "pending", ""),
}


@pytest.mark.parametrize("case", STATE_CASES)
def test_state_and_reason(case):
    *inputs, expected_state, expected_reason = STATE_CASES[case]
    actual = compute_state(*inputs)
    assert actual.state == expected_state
    assert expected_reason in actual.reason if expected_reason else not actual.reason


RESTARTED = RETRYING + make_attempt(2, "nan", RETRY, afresh=True)
IMPORTED = make_attempt(1, "nan", RETRY, resume_from="a.pt")
RESUME_CASES = {
    "new": ({}, [], NO_MARKER, [], True),
    "retrying": ({}, RETRYING + make_attempt(2, "oom", RETRY), NO_MARKER, [1, 2], False),
    "restarted from scratch": ({}, RESTARTED, NO_MARKER, [2], False),
    "entry changed": ({"entry": "new"}, RETRYING, NO_MARKER, [1], True),
    "recipe changed": ({"recipe": "new"}, RETRYING, NO_MARKER, [], True),
    "retry requested": ({}, GAVE_UP + make_request(), NO_MARKER, [1], True),
    "retraining requested": ({}, GAVE_UP + RETRAIN + make_request(), NO_MARKER, [], True),
    "iterations raised": ({"iterations": 200}, SUCCEEDED, MARKER, [1], True),
    "marker deleted": ({}, SUCCEEDED, NO_MARKER, [], True),
    "resume_from unchanged": ({"resume_from": "a.pt"}, IMPORTED, NO_MARKER, [1], False),
    "resume_from removed": ({}, IMPORTED, NO_MARKER, [1], False),
    "resume_from changed": ({"resume_from": "b.pt"}, IMPORTED, NO_MARKER, [], True),
}


@pytest.mark.parametrize("case", RESUME_CASES)
def test_resumable_attempts_and_attempt_count(case):
    *inputs, expected_numbers, expected_reset = RESUME_CASES[case]
    actual = compute_state(*inputs)
    assert [attempt.number for attempt in actual.resumable_attempts] == expected_numbers
    assert actual.resets_attempt_count == expected_reset


@pytest.mark.parametrize(
    ("code_digest", "iterations", "expected"),
    [("code", 100, False), ("new", 100, True), ("", 100, False), ("new", 200, False)],
    ids=["unchanged", "changed", "task not imported", "not done"],
)
def test_stale(code_digest, iterations, expected):
    assert (
        compute_state({"iterations": iterations}, SUCCEEDED, MARKER, code_digest).stale == expected
    )


@pytest.mark.parametrize(
    ("start", "resume_at_most", "expected"),
    [(None, None, [None, None]), (30, None, [30, None]), (30, 20, [20, 20]), (30, 50, [30, 50])],
)
def test_resume_and_rollback_invalidate_later_checkpoints(start, resume_at_most, expected):
    decision = Decision("retry", "", REMEDIES, resume_at_most=resume_at_most)
    history = make_history(RETRYING + make_attempt(2, "nan", decision, start=start))
    assert [attempt.max_usable_iteration for attempt in history.attempts] == expected


def test_pending_retry_requests_are_merged():
    history = make_history(make_request(num_envs=4, afresh=True) + make_request(nan_safe=True))
    request = history.retry_request
    assert (request.num_envs, request.afresh, request.nan_safe) == (4, True, True)


def compute_chain_states(skill_fields, events, artifacts):
    """Return the states of the chain `top` -> `middle` -> `base`, given the inputs of `base`."""
    skills = [
        make_skill("top", needs=["middle"]),
        make_skill("middle", needs=["base"]),
        make_skill("base", **skill_fields),
    ]
    all_artifacts = {"top": NO_MARKER, "middle": NO_MARKER, "base": artifacts}
    return compute_skill_states(
        skills, {"base": make_history(events)}, all_artifacts, FakeRunFiles("code")
    )


@pytest.mark.parametrize(
    ("base", "expected_reason", "expected_next"),
    [
        ("new", "", "base"),
        ("done", "", "middle"),
        ("manual marker", "", "middle"),
        ("failed", "needs base, which is failed", None),
        ("skip", "needs base, which is skipped", None),
        ("import error", "needs base, which is blocked", None),
    ],
)
def test_dependency_state_propagates(base, expected_reason, expected_next):
    states = compute_chain_states(*STATE_CASES[base][:3])
    expected_state = "blocked" if expected_reason else "pending"
    assert (states["top"].state, states["middle"].state) == (expected_state, expected_state)
    assert states["middle"].reason == expected_reason
    selected = select_next_skill(states, states)
    assert (selected.skill.name if selected else None) == expected_next


@pytest.mark.parametrize(
    ("middle_state", "names", "expected"),
    [
        ("pending", ["top"], ["top", "middle", "base"]),
        ("pending", ["base", "middle", "unknown"], ["middle", "base"]),
        ("done", ["top"], ["top", "middle"]),
    ],
)
def test_include_dependencies(middle_state, names, expected):
    states = compute_chain_states({}, [], NO_MARKER)
    states["middle"].state = middle_state
    assert include_dependencies(states, names) == expected
