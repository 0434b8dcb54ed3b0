"""Collects the data of the report's section for one skill."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestrator.state.paths import PolicyPaths, QueuePaths
from orchestrator.state.skill_state import SkillState
from orchestrator.views.report.cache import ImageCache
from orchestrator.views.report.chart_cache import TrainingCharts, get_training_charts
from orchestrator.views.report.comparison import RunComparison, compare_runs
from orchestrator.views.report.curves import read_guard_hits
from orchestrator.views.report.log_tail import Redact, read_log_tail
from orchestrator.views.report.thumbnails import GifDecodeError, Thumbnailer, TileFormat
from orchestrator.views.report.warnings import ReportWarning, check_guard_hits, check_success_test
from orchestrator.views.status_schema import AttemptStatus, SkillStatus

MAX_LOGS_PER_SKILL = 3


class Video(NamedTuple):
    caption: str
    gif: Path
    preview: Path | None
    """None if the page links to `gif` instead of embedding a preview."""


@dataclass
class Section:
    skill: SkillStatus
    charts: TrainingCharts
    failures: list[AttemptStatus]
    """The failed attempts of the current training, which the charts mark."""
    warnings: list[ReportWarning]
    logs: dict[int, str]
    comparison: RunComparison | None
    gif_directory: PolicyPaths | None
    """The directory of the evaluation that the page shows."""
    embeds_charts: bool = True
    videos: list[Video] = field(default_factory=list)
    video_errors: list[str] = field(default_factory=list)
    tile: Path | None = None

    @property
    def result(self) -> str:
        return self.skill.verdict or self.skill.state

    @property
    def note(self) -> str:
        """The skill's note without the verdict's reasons, which the page lists separately."""
        return " ".join(note.text for note in self.skill.notes if note.kind != "verdict")

    @property
    def needs_attention(self) -> bool:
        return bool(self.warnings) or self.result in ("weak", "failed")

    def add_videos(self, cache: ImageCache, tile_format: TileFormat, embed: bool) -> None:
        """Add the policy's GIFs and the grid tile. If `embed` is true, create previews too."""
        if not (policy := self.gif_directory):
            return
        for caption, gif in (("Rollout", policy.gif), ("Worst episode", policy.worst_gif)):
            if gif.exists():
                thumbnailer = Thumbnailer(gif, cache)
                try:
                    if gif == policy.gif:
                        self.tile = thumbnailer.get_tile(tile_format)
                    preview = thumbnailer.get_preview() if embed else None
                    self.videos.append(Video(caption, gif, preview))
                except GifDecodeError as error:
                    self.video_errors.append(f"{error}; “queue eval” renders it again.")


def build_section(
    paths: QueuePaths,
    state: SkillState,
    skill: SkillStatus,
    cache: ImageCache,
    redact: Redact | None,
) -> Section:
    """Return the skill's section, without videos. If `redact` is None, it has no logs."""
    numbers = {attempt.number for attempt in state.resumable_attempts}
    training = [attempt for attempt in skill.attempts if attempt.number in numbers]
    charts = get_training_charts(paths, state, training, cache)
    guarded = [attempt for attempt in training if attempt.nan_safe]
    guarded_iterations = sum(each.end_iteration - each.start_iteration for each in guarded)
    # If the logs were deleted, the marker still has the last attempt's hits.
    hits = read_guard_hits(paths, skill.name, guarded) or skill.guard_hits
    guard_warning = check_guard_hits(hits, guarded_iterations)
    checks = [check_success_test(skill.evaluation), charts.warning, guard_warning]
    failed = [attempt for attempt in skill.attempts if attempt.failed][-MAX_LOGS_PER_SKILL:]
    logs = {each.number: read_log_tail(each.log, redact) for each in failed if each.log and redact}
    failures = [attempt for attempt in training if attempt.failed]
    stored = state.selected_run.find_evaluation() if state.selected_run else None
    gif_directory = stored.directory if stored and skill.evaluation else None
    comparison = compare_runs(paths, state, skill.attempts, cache)
    warnings = list(filter(None, checks))
    return Section(skill, charts, failures, warnings, logs, comparison, gif_directory)
