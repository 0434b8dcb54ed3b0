"""Reads the curves, evaluations and guard counts of a skill's current training."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_results import CurvePoint, GuardHits, JobResult, Progress
from orchestrator.state.paths import QueuePaths
from orchestrator.state.record import Record
from orchestrator.state.skill_state import SkillState
from orchestrator.views.status_schema import AttemptStatus

REWARD_TAG = "Train/mean_reward"
TERM_PREFIX = "Episode_Reward/"
MAX_ABS_VALUE = 1e30
"""A diverging reward can be finite and still overflow matplotlib's arithmetic."""
_NO_POINTS = np.empty((0, 2))

Attempts = list[AttemptStatus]
RecordT = TypeVar("RecordT", bound=Record)


@dataclass(frozen=True)
class CurveSegment:
    """One attempt's scalars. `series` maps each tag to rows of (iteration, value)."""

    attempt: int
    series: dict[str, np.ndarray]
    resume_iteration: float
    """Later attempts resumed from here, and discarded the iterations after it."""

    def get_kept_points(self, tag: str) -> np.ndarray:
        """Return the points up to `resume_iteration`."""
        points = self.series.get(tag, _NO_POINTS)
        return points[points[:, 0] <= self.resume_iteration]

    def get_discarded_points(self, tag: str) -> np.ndarray:
        """Return the points from `resume_iteration` on."""
        points = self.series.get(tag, _NO_POINTS)
        return points[points[:, 0] >= self.resume_iteration]


def join_segments(segments: list[CurveSegment], tag: str) -> np.ndarray:
    """Return the points of the iterations that led to the latest policy."""
    return np.concatenate([_NO_POINTS, *(segment.get_kept_points(tag) for segment in segments)])


def read_segments(paths: QueuePaths, name: str, attempts: Attempts) -> list[CurveSegment]:
    """Return one segment for each of `attempts`, which are one training of the skill `name`."""
    segments = []
    for index, attempt in enumerate(attempts):
        path = paths.get_attempt_paths(name, attempt.number).curves
        points = list(_read_records(path, CurvePoint))
        series = {}
        for tag in dict.fromkeys(tag for point in points for tag in point.scalars):
            rows = np.array([(p.iteration, p.scalars[tag]) for p in points if tag in p.scalars])
            series[tag] = rows[np.isfinite(rows[:, 1])].clip(-MAX_ABS_VALUE, MAX_ABS_VALUE)
        later_starts = [later.start_iteration for later in attempts[index + 1 :]]
        segments.append(CurveSegment(attempt.number, series, min(later_starts, default=np.inf)))
    return segments


def read_evaluations(paths: QueuePaths, state: SkillState, max_iteration: int) -> list[Evaluation]:
    """Return the current training's success test results, one per iteration, in order."""
    name = state.skill.name
    old_hashes = set()
    run_id = state.selected_run_id
    for attempt in (each for each in state.history.attempts if each.run_id != run_id):
        result = JobResult.read(paths.get_attempt_paths(name, attempt.number).result)
        if result and result.export:
            old_hashes.add(result.export.onnx_sha256)
    old_hashes.discard(state.marker.onnx_sha256 if state.marker else "")
    by_iteration: dict[int, Evaluation] = {}
    for evaluation in _read_records(paths.get_evaluation_history_path(name), Evaluation):
        # Format 1 records no run, so only an old policy's hash marks the end of an earlier one.
        has_recipe = evaluation.recipe == state.skill.recipe
        is_of_run = evaluation.run == run_id if evaluation.run else has_recipe
        if not evaluation.run and evaluation.onnx_sha256 in old_hashes:
            by_iteration.clear()
        elif is_of_run and evaluation.iterations <= max_iteration:
            evaluation.cases = [case for case in evaluation.cases if case.episodes]
            previous = by_iteration.get(evaluation.iterations)
            if len(evaluation.cases) >= (len(previous.cases) if previous else 1):
                by_iteration[evaluation.iterations] = evaluation
    return [by_iteration[iteration] for iteration in sorted(by_iteration)]


def read_guard_hits(paths: QueuePaths, name: str, attempts: Attempts) -> GuardHits | None:
    """Return the total guard hits of `attempts`, or None if their files record none."""
    counts: Counter[str] = Counter()
    first = None
    for attempt in attempts:
        if progress := Progress.read(paths.get_attempt_paths(name, attempt.number).progress):
            counts.update(progress.guard_hits.counts)
            first = first or progress.guard_hits.first
    return GuardHits(counts=counts, first=first) if counts else None


def _read_records(path: Path, record_type: type[RecordT]) -> Iterator[RecordT]:
    """Parse a JSON Lines file, skipping lines that are truncated or still being written."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValidationError):
                yield record_type.model_validate_json(line)
