"""The result of one episode, and statistics over many."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import binned_statistic_2d

from orchestrator.state.evaluation import CaseMap

NOT_FINITE = "reaches values that are not finite"


@dataclass
class Episode:
    measures: dict[str, float]
    failures: list[str]
    """The failed criteria and early terminations. The episode passes if this is empty."""
    terminated: bool
    map_values: dict[str, float] = field(default_factory=dict)

    @property
    def severity(self) -> tuple[bool, int, float]:
        """A sort key whose maximum is the worst episode."""
        reward = self.measures["return"]
        return self.terminated, len(self.failures), math.inf if math.isnan(reward) else -reward


class EpisodeStats(dict[str, list[Episode]]):
    """One policy's episodes by case name. A task without a success test has the one case ''."""

    def count_passed(self, case: str) -> int:
        """Count the episodes of `case` without a failure."""
        return sum(not episode.failures for episode in self.get(case, []))

    def get_success_rate(self, case: str) -> float:
        """Return the fraction of the episodes of `case` that passed."""
        return self.count_passed(case) / len(self[case])

    def count_failures(self, case: str) -> dict[str, int]:
        """Count the episodes of `case` by failure name, the most frequent first."""
        counts = Counter(name for episode in self[case] for name in episode.failures)
        return dict(counts.most_common())

    def compute_measures(self) -> dict[str, float]:
        """Return the success rates and the mean of each measure. Non-finite values propagate."""
        episodes = [episode for case in self.values() for episode in case]
        rates = {f"success/{case}": self.get_success_rate(case) for case in self if case}
        measures = {"success": min(rates.values()), **rates} if rates else {}
        for name in episodes[0].measures if episodes else ():
            measures[name] = sum(episode.measures[name] for episode in episodes) / len(episodes)
        return measures


def compute_case_map(axes: dict[str, list[float]], episodes: list[Episode]) -> CaseMap:
    """Bin `episodes` over two `axes`, skipping out-of-range and non-finite values."""
    columns = {name: [e.map_values[name] for e in episodes] for name in episodes[0].map_values}

    def bin_values(values: list[float], statistic: str) -> np.ndarray:
        table = np.array([*(columns[axis] for axis in axes), values])
        x, y, finite = table[:, np.isfinite(table).all(0)]
        if not len(finite):
            return np.full([len(edges) - 1 for edges in axes.values()], np.nan)
        return binned_statistic_2d(x, y, finite, statistic, list(axes.values())).statistic

    passed = [float(not episode.failures) for episode in episodes]
    means = {name: bin_values(columns[name], "mean") for name in columns if name not in axes}
    return CaseMap(
        axes=axes,
        episodes=np.nan_to_num(bin_values(passed, "count")).astype(int).tolist(),
        passed=np.nan_to_num(bin_values(passed, "sum")).astype(int).tolist(),
        means={name: np.ma.masked_invalid(grid).tolist() for name, grid in means.items()},
    )
