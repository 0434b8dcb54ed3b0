"""The rules that decide whether training may stop early."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING

from orchestrator.state.evaluation import Evaluation
from orchestrator.worker.tasks.overrides import get_children

if TYPE_CHECKING:
    from mjlab.envs import ManagerBasedRlEnvCfg

MIN_RELATIVE_IMPROVEMENT = 0.01


def get_curriculum_end(env_cfg: "ManagerBasedRlEnvCfg", steps_per_iteration: int) -> int:
    """Return `last_curriculum_iteration()`, or else the iteration of the last stage's `step`."""
    if declared := getattr(env_cfg, "last_curriculum_iteration", None):
        return declared()
    return math.ceil(max(_iter_stage_steps(env_cfg.curriculum), default=0) / steps_per_iteration)


def _iter_stage_steps(value: object) -> Iterator[int]:
    for key, child in get_children(value).items():
        if key == "step" and isinstance(child, int):
            yield child
        yield from _iter_stage_steps(child)


def has_success_margin(checks: list[Evaluation]) -> bool:
    """Whether mean success exceeds `pass_rate` by a standard error, to pass on other seeds too."""
    rate = checks[-1].pass_rate
    if rate is None:
        return True
    standard_error = math.sqrt(rate * (1 - rate) / checks[-1].cases[0].episodes)
    return fmean(check.measures["success"] for check in checks) >= min(1, rate + standard_error)


class Plateau:
    """Detects that the smoothed reward has not improved for `patience` iterations."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self._smoothed = self._best = math.nan
        self._iterations_since_best = 0

    def update(self, reward: float) -> bool:
        """Add one iteration's mean reward, and return whether the plateau is reached."""
        if not math.isfinite(reward):
            return False
        if math.isnan(self._smoothed):
            self._smoothed = self._best = reward
        self._smoothed += min(1, 8 / self.patience) * (reward - self._smoothed)
        self._iterations_since_best += 1
        if self._smoothed > self._best + MIN_RELATIVE_IMPROVEMENT * abs(self._best):
            self._best = self._smoothed
            self._iterations_since_best = 0
        return self._iterations_since_best >= self.patience
