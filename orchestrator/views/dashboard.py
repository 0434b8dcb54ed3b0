"""The terminal dashboard: one row per skill, followed by the skills' notes."""

from collections import Counter
from datetime import datetime, timedelta

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.text import Text

from orchestrator.views import formatting
from orchestrator.views.formatting import format_duration, sanitize_text
from orchestrator.views.status_schema import GpuStatus, QueueStatus, SkillStatus

STYLES = {
    **dict.fromkeys(["done", "passed"], "green"),
    **dict.fromkeys(["pending", "skipped"], "dim"),
    **dict.fromkeys(["stale", "blocked"], "yellow"),
    "running": "bold cyan",
    "weak": "bold yellow",
    "failed": "bold red",
}
WIDE_LAYOUT_WIDTH = 100
_PHASE_LABELS = {
    "queued": "queued",
    "import": "starting",
    "configure": "starting",
    "build": "building",
    "export": "exporting",
}
_COLUMN_TITLES = ["skill", "state", "progress", "", "envs", "reward", "", "left"]
_STYLED_COLUMNS = (1, 2)
_RIGHT_ALIGNED_COLUMNS = (3, 6, 7)


def render_dashboard(
    status: QueueStatus, console: Console, height: int | None = None
) -> RenderableType:
    """Render `status`. To fit within `height` lines, the least urgent content is dropped first."""
    gpu_lines = [_render_gpu(gpu, multi_gpu=len(status.gpus) > 1) for gpu in status.gpus]
    top = [_render_title(status), *(gpu_lines or [Text("Slurm" if status.slurm else "CPU", "dim")])]
    problems = filter(None, [status.waiting, *status.problems])
    alerts = [Text(sanitize_text(problem), "yellow") for problem in problems]
    by_urgency = sorted(status.skills, key=lambda s: (s.state != "failed", s.state != "running"))
    notes = [
        Text.assemble((sanitize_text(s.name), _get_style(s)), ": ", sanitize_text(s.note))
        for s in by_urgency
        if s.notes
    ]
    header, *rows = _render_table(status.skills, console.width)
    if height is not None:
        alerts = [line for alert in alerts for line in alert.wrap(console, console.width)][:4]
        free_lines = height - len(top) - len(alerts) - 3
        rows = _truncate_rows(rows, status.skills, max(3, free_lines - min(len(notes), 4)))
        notes = _truncate_notes(notes, console, free_lines - len(rows))
    lines = [*top, *alerts, Text(), header, *rows, *([Text(), *notes] if notes else [])]
    return Text("\n").join(lines) if height is None else Group(*lines)


def _get_style(skill: SkillStatus) -> str:
    return STYLES["weak" if skill.verdict == "weak" else "stale" if skill.stale else skill.state]


def _render_title(status: QueueStatus) -> Text:
    counts = Counter[str](skill.state for skill in status.skills)
    counts["weak"] = sum(skill.verdict == "weak" for skill in status.skills)
    if status.running:
        mode = "paused" if status.waiting and not counts["running"] else "running"
    else:
        mode = "a job is running with no scheduler" if counts["running"] else "not running"
    parts = [mode, f"{counts['done']} of {len(status.skills)} done"]
    parts += [f"{counts[name]} {name}" for name in ("weak", "failed", "blocked") if counts[name]]
    if status.seconds_left and mode == "running":
        end = datetime.now() + timedelta(seconds=min(status.seconds_left, 10**9))
        day = "%a" if status.seconds_left < 6 * 86400 else "%b %d"
        parts.append(f"ends about {end:{day} %H:%M}, in {format_duration(status.seconds_left)}")
    elif status.seconds_left:
        parts.append(f"about {format_duration(status.seconds_left)} of work left")
    return Text.assemble((sanitize_text(status.queue), "bold"), "  ", " · ".join(parts))


def _render_gpu(gpu: GpuStatus, multi_gpu: bool) -> Text:
    name = sanitize_text(f"{gpu.label}  {gpu.name}" if multi_gpu else gpu.name)
    if gpu.memory_used is None or gpu.memory_total is None:
        return Text(f"{name} does not answer", "bold red")
    parts = [f"{gpu.memory_used / 2**30:.1f} of {formatting.format_gibibytes(gpu.memory_total)}"]
    readings = [(gpu.load, "% load"), (gpu.temperature, " °C")]
    parts += [f"{value}{unit}" for value, unit in readings if value is not None]
    if multi_gpu:
        parts.append(sanitize_text(gpu.skill or "idle"))
    return Text(f"{name}  {' · '.join(parts)}", "dim", no_wrap=True, overflow="ellipsis")


def _render_table(skills: list[SkillStatus], width: int) -> list[Text]:
    """Return the header and the rows. `rich.table.Table` would take a millisecond per row."""
    wide = width >= WIDE_LAYOUT_WIDTH
    rows = [_COLUMN_TITLES, *(_format_cells(skill, wide) for skill in skills)]
    column_widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    separator = "  " if wide else " "
    overflow = sum(column_widths) + len(separator) * (len(column_widths) - 1) - width
    column_widths[0] = max(8, column_widths[0] - max(0, overflow))
    lines = []
    for row, skill in zip(rows, [None, *skills], strict=True):
        line = Text(style="" if skill else "bold", no_wrap=True)
        for column, (cell, column_width) in enumerate(zip(row, column_widths, strict=True)):
            text = Text(cell, _get_style(skill) if skill and column in _STYLED_COLUMNS else "")
            text.truncate(column_width, overflow="ellipsis")
            text.align("right" if column in _RIGHT_ALIGNED_COLUMNS else "left", column_width)
            line.append_text(text).append(separator if column_width else "")
        line.rstrip()
        lines.append(line)
    return lines


def _format_cells(skill: SkillStatus, wide: bool) -> list[str]:
    bar_width = 14 if wide else 8
    filled = bar_width * skill.iteration // skill.iterations if skill.iterations else 0
    filled = bar_width if skill.state == "done" else min(filled, bar_width)
    state = _PHASE_LABELS.get(skill.phase or "", "stale" if skill.stale else skill.state)
    envs = f"{skill.num_envs}↓" if skill.num_envs < skill.asked_envs else str(skill.num_envs)
    return [
        sanitize_text(skill.name),
        f"{state}, {skill.verdict}" if skill.verdict and wide else skill.verdict or state,
        ("█" * filled).ljust(bar_width, "░"),
        f"{skill.iteration}/{skill.iterations or '?'}",
        f"{envs} {'NaN-safe' if wide else 'NaN'}" if skill.nan_safe else envs,
        formatting.format_sparkline(skill.reward_trend, 8 if wide else 6),
        f"{skill.reward_trend[-1]:.3g}" if skill.reward_trend else "",
        format_duration(skill.seconds_left) if skill.seconds_left else "",
    ]


def _truncate_rows(rows: list[Text], skills: list[SkillStatus], max_lines: int) -> list[Text]:
    """Return at most `max_lines` lines, centered on the first running skill."""
    if len(rows) <= max_lines:
        return rows
    hidden_count = len(rows) - max_lines + 1
    running_index = next((i for i, skill in enumerate(skills) if skill.state == "running"), 0)
    start = max(0, min(running_index - max_lines // 2, hidden_count))
    return [*rows[start : start + max_lines - 1], Text(f"and {hidden_count} more", "dim")]


def _truncate_notes(notes: list[Text], console: Console, max_lines: int) -> list[Text]:
    """Wrap `notes` into at most `max_lines` lines, with the same limit for each note."""
    if max_lines < 1 or not notes:
        return []
    visible = notes if len(notes) <= max_lines else notes[: max_lines - 1]
    lines_per_note = max(1, max_lines // len(notes))
    lines: list[Text] = []
    for note in visible:
        wrapped = list(note.wrap(console, console.width - 1))
        lines += wrapped[:lines_per_note]
        if len(wrapped) > lines_per_note:
            lines[-1].rstrip()
            lines[-1].append("…")
    if len(visible) < len(notes):
        lines.append(Text(f"and {len(notes) - len(visible)} more: queue status SKILL", "dim"))
    return lines
