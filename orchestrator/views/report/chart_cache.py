"""Caches a training's charts, and redraws them only when their input files change."""

import math
from pathlib import Path

from orchestrator.state.atomic_io import get_file_signature, replace_atomically
from orchestrator.state.paths import QueuePaths
from orchestrator.state.record import Record, RecordPart
from orchestrator.state.skill_state import SkillState
from orchestrator.views.report import curves
from orchestrator.views.report.cache import ImageCache
from orchestrator.views.report.curves import TERM_PREFIX, join_segments
from orchestrator.views.report.warnings import ReportWarning, check_reward_hacking

MAX_TERMS = 100


class RewardTerm(RecordPart):
    name: str
    last: float
    low: float
    high: float

    @property
    def rounded_range(self) -> tuple[float, float]:
        """Both limits at the precision of the larger one, so that a negligible one is 0."""
        digits = 1 - math.floor(math.log10(max(abs(self.low), abs(self.high)) or 1))
        return round(self.low, digits), round(self.high, digits)


class TrainingCharts(Record):
    overview: Path | None = None
    sprite: Path | None = None
    """One image with a row for each of `terms`, the largest first."""
    terms: list[RewardTerm] = []
    omitted_term_count: int = 0
    has_partial_evaluations: bool = False
    warning: ReportWarning | None = None


def get_training_charts(
    paths: QueuePaths, state: SkillState, attempts: curves.Attempts, cache: ImageCache
) -> TrainingCharts:
    """Return the charts of `attempts`, which are the skill's current training."""
    if not attempts:
        return TrainingCharts()
    files = [paths.get_attempt_paths(state.skill.name, each.number).curves for each in attempts]
    files.append(paths.get_evaluation_history_path(state.skill.name))
    key = (
        [(str(file), get_file_signature(file)) for file in files],
        [(each.start_iteration, each.end_iteration, each.failed) for each in attempts],
        state.marker.onnx_sha256 if state.marker else None,
    )
    record_path = cache.get_path("json", key)
    overview = cache.get_path("reward.png", key)
    sprite = cache.get_path("terms.png", key)
    charts = TrainingCharts.read(record_path)
    if not charts or not all(path.exists() for path in (charts.overview, charts.sprite) if path):
        charts = _draw_charts(paths, state, attempts, overview, sprite)
        charts.write(record_path, durable=False)
    return charts


def _draw_charts(
    paths: QueuePaths, state: SkillState, attempts: curves.Attempts, overview: Path, sprite: Path
) -> TrainingCharts:
    segments = curves.read_segments(paths, state.skill.name, attempts)
    if not (tags := dict.fromkeys(tag for segment in segments for tag in segment.series)):
        return TrainingCharts()
    from orchestrator.views.report import charts  # matplotlib is slow to import.

    end_iteration = max(1, *(attempt.end_iteration for attempt in attempts))
    failures = {attempt.number: attempt.end_iteration for attempt in attempts if attempt.failed}
    data = charts.ChartData(segments, failures, end_iteration)
    evaluations = curves.read_evaluations(paths, state, end_iteration)
    with replace_atomically(overview) as temporary:
        charts.draw_overview(temporary, data, evaluations)
    terms = []
    for tag in tags:
        if tag.startswith(TERM_PREFIX) and len(points := join_segments(segments, tag)):
            low, high = charts.compute_value_range(points)
            name = tag.removeprefix(TERM_PREFIX)
            terms.append(RewardTerm(name=name, last=points[-1, 1], low=low, high=high))
    largest = sorted(terms, key=lambda term: -abs(term.last))[:MAX_TERMS]
    if largest:
        with replace_atomically(sprite) as temporary:
            charts.draw_terms(temporary, data, [TERM_PREFIX + term.name for term in largest])
    return TrainingCharts(
        overview=overview,
        sprite=sprite if largest else None,
        terms=largest,
        omitted_term_count=len(terms) - len(largest),
        has_partial_evaluations=len({len(each.cases) for each in evaluations}) > 1,
        warning=check_reward_hacking(join_segments(segments, curves.REWARD_TAG), evaluations),
    )
