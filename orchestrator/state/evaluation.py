"""A policy's `evaluation.json`: the results of the exported ONNX on new episodes."""

from typing import Literal

from orchestrator.manifest.skill import Skill, compute_digest
from orchestrator.state.record import Record, RecordPart

Verdict = Literal["passed", "weak"]


class CaseMap(RecordPart):
    axes: dict[str, list[float]]
    """The bucket edges of the row axis, then of the column axis."""
    episodes: list[list[int]]
    passed: list[list[int]]
    means: dict[str, list[list[float | None]]]


class CaseResult(RecordPart):
    """The result for one start pose or command bucket of a success test."""

    name: str
    episodes: int
    passed: int
    failures: dict[str, int]
    """Episode count by failed criterion. An episode may fail several criteria."""
    zero_action_passed: int
    map: CaseMap | None = None


class Evaluation(Record):
    verdict: Verdict | None
    """None if the task has no success test and the skill has no `accept`."""
    reasons: list[str]
    """The reasons for a `weak` verdict."""
    broken_test: bool = False
    """The zero-action baseline also passes, so the test cannot distinguish policies."""
    pass_rate: float | None = None
    """The fraction of episodes that must pass in every case."""
    cases: list[CaseResult]
    measures: dict[str, float]
    """The values that `accept` can refer to. `success` is the pass fraction of the worst case."""
    zero_action_measures: dict[str, float]
    physics: str
    seed: int
    iterations: int
    onnx_sha256: str
    settings: str = ""
    """See `hash_evaluation_settings`."""
    recipe: str = ""
    """`Skill.recipe`, which identifies the run in format 1."""
    run: str = ""
    """The id of the run whose policy and config were evaluated."""
    code: str = ""
    """See `RunState.evaluation_code`."""
    render_error: str | None = None
    """The error that prevented the GIF, with a hint."""


class EvaluationFailure(Record):
    """Stored in `logs/` until an evaluation of the skill succeeds."""

    onnx_sha256: str
    error: str
    settings: str = ""
    code: str = ""
    """As in `Evaluation`. Both are empty in format 1."""


def hash_evaluation_settings(skill: Skill) -> str:
    """Return a digest of `eval` and `accept`. An evaluation with another digest is outdated."""
    return compute_digest(skill.eval.model_dump(), skill.accept)
