"""Decide between `passed` and `weak` from episode statistics, and give the reasons."""

import math
import operator
from typing import NamedTuple

from orchestrator.manifest.errors import format_suggestion
from orchestrator.manifest.schema import Threshold
from orchestrator.state.evaluation import Verdict
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation.metrics import EpisodeStats

MAX_LISTED_FAILURES = 2
"""Limit for the reasons, which the dashboard shows. `CaseResult.failures` has them all."""
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class Decision(NamedTuple):
    verdict: Verdict | None
    reasons: list[str]
    broken_test: bool = False


class VerdictRules:
    """A lower bound on `success` or `success/<case>` in `accept` replaces `pass_rate`."""

    def __init__(self, accept: dict[str, Threshold], pass_rate: float | None) -> None:
        self.accept = accept
        self.pass_rate = pass_rate
        self.success_bounds = {
            name: threshold
            for name, threshold in accept.items()
            if name.partition("/")[0] == "success" and threshold[0] in (">=", ">")
        }
        if pass_rate is not None:
            _, self.pass_rate = self.success_bounds.setdefault(
                "success", Threshold(">=", pass_rate)
            )

    def validate_names(self, measures: list[str]) -> None:
        """Raise `ConfigError` if `accept` has a key that is not in `measures`."""
        for name in self.accept:
            if name not in measures:
                hint = format_suggestion(name, measures) or f"; available: {', '.join(measures)}"
                if name.startswith("success") and self.pass_rate is None:
                    hint = ", since it has no success test"
                raise ConfigError(f"accept: this task has no measure '{name}'{hint}")

    def passes_case(self, stats: EpisodeStats, case: str) -> bool:
        """Return whether the success rate of `case` meets its bound. The case '' has none."""
        bound = self.success_bounds.get(f"success/{case}", self.success_bounds.get("success"))
        return bound is None or _meets_threshold(stats.get_success_rate(case), bound)

    def decide_verdict(self, policy: EpisodeStats, baseline: EpisodeStats) -> Decision:
        """Return `weak` if `policy` misses a rule, or if the zero-action `baseline` passes."""
        has_test = self.pass_rate is not None
        if not has_test and not self.accept:
            return Decision(None, [])
        reasons = self._list_failed_cases(policy) + self._list_missed_thresholds(policy)
        list_reasons = self._list_failed_cases if has_test else self._list_missed_thresholds
        is_broken = bool(baseline) and not list_reasons(baseline)
        if is_broken:
            subject = "the success test" if has_test else "the 'accept' rule"
            reasons.insert(0, f"{subject} is broken: the zero action passes it")
        return Decision("weak" if reasons else "passed", reasons, is_broken)

    def _list_failed_cases(self, stats: EpisodeStats) -> list[str]:
        failed = [case for case in stats if not self.passes_case(stats, case)]
        worst = sorted(failed, key=stats.get_success_rate)[:MAX_LISTED_FAILURES]
        reasons = []
        for case in worst:
            total = len(stats[case])
            failures = stats.count_failures(case) or {"misses 'accept' though it passes": total}
            for name in list(failures)[: MAX_LISTED_FAILURES // len(worst)]:
                reasons.append(f"{case}: {name} in {failures[name]} of {total}")
        if unlisted := len(failed) - len(worst):
            reasons.append("1 more case fails" if unlisted == 1 else f"{unlisted} more cases fail")
        return reasons

    def _list_missed_thresholds(self, stats: EpisodeStats) -> list[str]:
        measures = stats.compute_measures()
        reasons = []
        for name, threshold in self.accept.items():
            value = measures.get(name)  # None for a case that `verdict_only` skipped.
            if value is None or name in self.success_bounds or _meets_threshold(value, threshold):
                continue
            if math.isfinite(value):
                reasons.append(f"{name} is {value:.4g}, not {threshold[0]} {threshold[1]:g}")
            else:
                reasons.append(f"{name} is not finite")
        return reasons


def _meets_threshold(value: float, threshold: Threshold) -> bool:
    comparison, bound = threshold
    return math.isfinite(value) and _OPERATORS[comparison](value, bound)
