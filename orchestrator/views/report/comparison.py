"""Collects a skill's runs side by side: their verdicts, their differences and their curves."""

from pathlib import Path
from typing import NamedTuple

from orchestrator.state.atomic_io import get_file_signature
from orchestrator.state.paths import QueuePaths
from orchestrator.state.skill_state import SkillState
from orchestrator.views.report import curves
from orchestrator.views.report.cache import ImageCache
from orchestrator.views.run_list import RunStatus, SeedGroup, group_seeds, list_skill_runs

RUN_COLORS = (
    "#2563eb",
    "#d97706",
    "#15803d",
    "#c026d3",
    "#c62828",
    "#0891b2",
    "#713f12",
    "#475569",
)
MAX_LISTED_RUNS = 30


class RunComparison(NamedTuple):
    runs: list[RunStatus]
    """The best first."""
    omitted_count: int
    groups: list[SeedGroup]
    colors: dict[str, str]
    """By id, for the runs that have a curve in `chart`."""
    chart: Path | None


def compare_runs(
    paths: QueuePaths, state: SkillState, attempts: curves.Attempts, cache: ImageCache
) -> RunComparison | None:
    """Return None unless the skill has a run other than the selected one."""
    if state.runs.keys() <= {state.selected_run_id}:
        return None
    name = state.skill.name
    runs = list_skill_runs(paths, state)
    listed = [run for index, run in enumerate(runs) if index < MAX_LISTED_RUNS or run.published]
    signatures = {}
    for run in listed:
        files = [paths.get_attempt_paths(name, number).curves for number in run.attempts]
        if any(run_signatures := list(map(get_file_signature, files))):
            signatures[run.id] = run_signatures
    colors = dict(zip(signatures, RUN_COLORS, strict=False))

    def draw_chart(target: Path) -> None:
        from orchestrator.views.report import charts  # matplotlib is slow to import.

        rewards = {}
        for run_id, color in colors.items():
            segments = curves.read_segments(paths, name, [a for a in attempts if a.run == run_id])
            rewards[color] = curves.join_segments(segments, curves.REWARD_TAG)
        charts.draw_run_rewards(target, rewards)

    key = [(run_id, signatures[run_id]) for run_id in colors]
    chart = cache.get_or_create("runs.png", key, draw_chart) if colors else None
    return RunComparison(listed, len(runs) - len(listed), group_seeds(runs), colors, chart)
