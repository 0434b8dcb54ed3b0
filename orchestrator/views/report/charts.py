"""Draws a training's charts. User-defined names are not layers: the page shows them as text."""

from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from PIL import Image

from orchestrator.state.evaluation import Evaluation
from orchestrator.views.report.curves import REWARD_TAG, CurveSegment, join_segments

ATTEMPT_COLORS = ("#2563eb", "#c026d3", "#d97706")
DISCARDED_COLOR = "#b4bac4"
FAILURE_COLOR = "#c62828"
SUCCESS_COLOR = "#15803d"
GRID_COLOR = "#dfe3e8"
TERM_INCHES = (2.2, 0.6)
# Starts from the defaults, so that a user's matplotlibrc has no effect.
STYLE: list[str | dict[str, Any]] = [
    "default",
    {"font.size": 11, "axes.edgecolor": DISCARDED_COLOR, "text.parse_math": False},
]


class ChartData(NamedTuple):
    segments: list[CurveSegment]
    failures: dict[int, int]
    """Maps the number of each failed attempt to its last iteration."""
    end_iteration: int


def compute_value_range(points: np.ndarray) -> tuple[float, float]:
    """Return the minimum and maximum value of `points`, without the outliers of a divergence."""
    values = points[:, 1]
    low, high = np.percentile(values, [2, 98], method="nearest")
    tolerance = 3 * (high - low) or np.inf
    inliers = values[(values >= low - tolerance) & (values <= high + tolerance)]
    return float(inliers.min()), float(inliers.max())


@matplotlib.style.context(STYLE)
def draw_overview(target: Path, data: ChartData, evaluations: list[Evaluation]) -> None:
    """Plot the mean reward and the success rate by iteration, and write the PNG to `target`."""
    segments, failures, end = data
    figure, axes = _create_reward_axes(end, 0.73 if evaluations else 0.84, ATTEMPT_COLORS[0])
    for segment in segments:
        kept = segment.get_kept_points(REWARD_TAG)
        axes.plot(*segment.get_discarded_points(REWARD_TAG).T, color=DISCARDED_COLOR, linewidth=1)
        marker = "." if len(kept) < 20 else ""
        axes.plot(*kept.T, color=_get_color(segment), linewidth=1.3, marker=marker)
    if len(reward := join_segments(segments, REWARD_TAG)):
        _set_value_limits(axes, *compute_value_range(reward))
    else:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "no episode has ended yet", ha="center", transform=axes.transAxes)
    _mark_failures(axes, failures, end)
    if evaluations:
        _plot_success(axes.twinx(), evaluations)
    _save_png(figure, target)


@matplotlib.style.context(STYLE)
def draw_terms(target: Path, data: ChartData, tags: list[str]) -> None:
    """Write a PNG sprite to `target`, with one independently scaled row for each of `tags`."""
    segments, failures, end = data
    figure = Figure(figsize=(TERM_INCHES[0], TERM_INCHES[1] * len(tags)), dpi=130)
    # All rows share one Axes, because one Axes per row takes a second to draw.
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.02 * end, 1.02 * end), ylim=(len(tags), 0))
    axes.set_axis_off()
    lines = []
    colors = []
    for row, tag in enumerate(tags):
        low, high = compute_value_range(join_segments(segments, tag))
        layers = [(np.array([[0.0, 0], [end, 0]]), GRID_COLOR)] if low <= 0 <= high else []
        layers += [(segment.get_discarded_points(tag), DISCARDED_COLOR) for segment in segments]
        layers += [(segment.get_kept_points(tag), _get_color(segment)) for segment in segments]
        for points, color in layers:
            if len(points) == 1:  # A zero-length line is invisible.
                points = points + np.array([[-0.01 * end, 0], [0.01 * end, 0]])
            x, y = points.T
            scaled = (y - low) / (high - low) if high > low else np.full_like(y, 0.5)
            lines.append(np.column_stack([x, row + 0.9 - 0.8 * scaled.clip(-0.08, 1.08)]))
            colors.append(color)
    axes.vlines(list(failures.values()), 0, len(tags), FAILURE_COLOR, ":", linewidth=0.8)
    axes.add_collection(LineCollection(lines, colors=colors, linewidths=1))
    _save_png(figure, target)


def _get_color(segment: CurveSegment) -> str:
    return ATTEMPT_COLORS[(segment.attempt - 1) % len(ATTEMPT_COLORS)]


def _mark_failures(axes: Axes, failures: dict[int, int], end: int) -> None:
    """Draw a line and a numbered badge for each failure. Nearby failures share a badge."""
    groups: list[list[int]] = []
    for number in sorted(failures, key=failures.__getitem__):
        axes.axvline(failures[number], color=FAILURE_COLOR, linestyle=":", linewidth=1.2)
        if not groups or failures[number] - failures[groups[-1][0]] > 0.1 * end:
            groups.append([])
        groups[-1].append(number)
    for group in groups:
        numbers = sorted(group)
        label = ",".join(map(str, numbers)) if len(group) < 4 else f"{numbers[0]}…{numbers[-1]}"
        badge = axes.text(failures[group[0]], 1.04, label, ha="center", color="white", fontsize=10)
        badge.set_transform(axes.get_xaxis_transform())
        badge.set_bbox({"boxstyle": "round,pad=0.25", "color": FAILURE_COLOR})


def _plot_success(axes: Axes, evaluations: list[Evaluation]) -> None:
    max_case_count = max(len(evaluation.cases) for evaluation in evaluations)
    iterations = [evaluation.iterations for evaluation in evaluations]
    rates = [min(case.passed / case.episodes for case in each.cases) for each in evaluations]
    fills = [SUCCESS_COLOR if len(e.cases) == max_case_count else "white" for e in evaluations]
    axes.plot(iterations, rates, color=SUCCESS_COLOR, linewidth=1)
    axes.scatter(iterations, rates, 30, fills, edgecolors=SUCCESS_COLOR, zorder=3)
    axes.set(ylim=(-0.06, 1.06), yticks=[0, 0.5, 1])
    axes.set_ylabel("success, worst case", color=SUCCESS_COLOR, labelpad=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", colors=SUCCESS_COLOR)


@matplotlib.style.context(STYLE)
def draw_run_rewards(target: Path, rewards: dict[str, np.ndarray]) -> None:
    """Plot each run's mean reward in the color that is its key, and write the PNG to `target`."""
    curves = {color: points for color, points in rewards.items() if len(points)}
    end = max((points[-1, 0] for points in curves.values()), default=1)
    figure, axes = _create_reward_axes(end, 0.84, "black")
    for color, points in reversed(curves.items()):
        axes.plot(*points.T, color=color, linewidth=1.3, marker="." if len(points) < 20 else "")
    if curves:
        limits = [limit for points in curves.values() for limit in compute_value_range(points)]
        _set_value_limits(axes, min(limits), max(limits))
    _save_png(figure, target)


def _create_reward_axes(end: float, width: float, label_color: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.8, 2.9), dpi=160)
    axes = figure.add_axes((0.135, 0.17, width, 0.72))
    axes.set(xlim=(-0.02 * end, 1.02 * end), xlabel="iteration")
    axes.set_ylabel("mean reward", color=label_color)
    axes.tick_params(axis="y", colors=label_color)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter("{x:.4g}")
    axes.grid(axis="y", color=GRID_COLOR)
    return figure, axes


def _set_value_limits(axes: Axes, low: float, high: float) -> None:
    margin = 0.06 * (high - low or abs(high) or 1)
    axes.set_ylim(low - margin, high + margin)


def _save_png(figure: Figure, target: Path) -> None:
    """Write an indexed PNG, which is a third of the size of matplotlib's RGBA PNG."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    indexed = image.quantize(48, Image.Quantize.FASTOCTREE)
    # Quantization averages white with similar colors, which would make the background gray.
    indexed.putpalette([255 if level > 248 else level for level in indexed.getpalette() or []])
    indexed.save(target, "PNG")
