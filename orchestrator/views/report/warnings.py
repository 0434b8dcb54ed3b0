"""Detects problems of a training that its reward curve does not show."""

import math

import numpy as np

from orchestrator.state.evaluation import CaseResult, Evaluation
from orchestrator.state.job_results import GuardHits
from orchestrator.state.record import RecordPart

MIN_SUCCESS_DROP = 0.2
MIN_STANDARD_ERRORS = 2.5
MIN_REWARD_RISE_FRACTION = 0.05
MIN_GUARD_HITS = 20
MAX_ITERATIONS_PER_HIT = 100


class ReportWarning(RecordPart):
    title: str
    detail: str


def check_reward_hacking(reward: np.ndarray, evaluations: list[Evaluation]) -> ReportWarning | None:
    """Warn if success has dropped since an earlier evaluation while `reward` has risen."""
    if len(reward) < 2 or len(evaluations) < 2:
        return None
    *earlier_evaluations, last = evaluations
    low, high = np.percentile(reward[:, 1], [2, 98])
    last_reward = _estimate_reward(reward, last.iterations)
    drops = []
    for earlier in earlier_evaluations:
        rise = last_reward - _estimate_reward(reward, earlier.iterations)
        pairs = [(old, new) for new in last.cases for old in earlier.cases if old.name == new.name]
        total_drop = sum(_compute_drop(*pair) for pair in pairs)
        if rise > MIN_REWARD_RISE_FRACTION * (high - low) and total_drop > 0:
            drops += [(pair, earlier.iterations) for pair in pairs if _is_significant(*pair)]
    if not drops:
        return None
    (old, new), start = max(drops, key=lambda drop: _compute_drop(*drop[0]))
    return ReportWarning(
        title="Reward rises while success falls",
        detail=f"From iteration {start:,} to {last.iterations:,} the reward rose from "
        f"{_estimate_reward(reward, start):.4g} to {last_reward:.4g}, while “{new.name}” fell from "
        f"{old.passed} of {old.episodes} to {new.passed} of {new.episodes}. "
        "The policy may be exploiting a reward term.",
    )


def check_guard_hits(hits: GuardHits | None, iteration_count: int) -> ReportWarning | None:
    """Warn if one guard fires often. Counts are not summed: a diverged env triggers several."""
    threshold = max(MIN_GUARD_HITS, iteration_count / MAX_ITERATIONS_PER_HIT)
    if not hits or max(hits.counts.values(), default=0) < threshold:
        return None
    counts = ", ".join(f"{guard} {count:,}" for guard, count in hits.counts.items())
    return ReportWarning(
        title="NaN guards keep firing",
        detail=f"Hits in {iteration_count:,} guarded iterations: {counts}. The first was on "
        f"{hits.first or 'an unknown source'}. The guards mask the error but do not fix it.",
    )


def check_success_test(evaluation: Evaluation | None) -> ReportWarning | None:
    """Warn if the zero-action baseline passes the success test."""
    if not evaluation or not evaluation.broken_test:
        return None
    return ReportWarning(
        title="Broken test",
        detail="A policy that does nothing passes too, so a pass would mean nothing. "
        "Tighten the success test or the skill's accept rule.",
    )


def _estimate_reward(reward: np.ndarray, iteration: int) -> float:
    """Return the median of the 2 % of points nearest to `iteration`, to reduce noise."""
    nearest = np.abs(reward[:, 0] - iteration).argsort()[: max(1, len(reward) // 50)]
    return float(np.median(reward[nearest, 1]))


def _compute_drop(old: CaseResult, new: CaseResult) -> float:
    return old.passed / old.episodes - new.passed / new.episodes


def _is_significant(old: CaseResult, new: CaseResult) -> bool:
    """Return whether the drop is large and passes a two-proportion z-test."""
    pooled = (old.passed + new.passed) / (old.episodes + new.episodes)
    error = math.sqrt(pooled * (1 - pooled) * (1 / old.episodes + 1 / new.episodes))
    return round(_compute_drop(old, new), 9) >= max(MIN_SUCCESS_DROP, MIN_STANDARD_ERRORS * error)
