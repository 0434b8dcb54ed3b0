"""The output of `queue status SKILL`: one skill with its attempts and their diagnoses."""

from datetime import datetime

from rich.text import Text

from orchestrator.views import formatting
from orchestrator.views.dashboard import STYLES
from orchestrator.views.formatting import format_duration, format_env_count, sanitize_text
from orchestrator.views.status_schema import AttemptStatus, SkillStatus


def render_skill_detail(skill: SkillStatus) -> Text:
    """Render the non-empty fields of `skill`, followed by each attempt."""
    text = Text().append(sanitize_text(skill.name), "bold").append("  ")
    text.append(skill.state, STYLES[skill.state])
    trend = skill.reward_trend
    fields = {
        "task": skill.task,
        "run": skill.run,
        "iteration": f"{skill.iteration} of {skill.iterations or '?'}",
        "envs": format_env_count(skill.num_envs, skill.nan_safe),
        "physics": skill.physics,
        "reward": f"{formatting.format_sparkline(trend, 24)} {trend[-1]:.4g}" if trend else None,
        "time left": format_duration(skill.seconds_left) if skill.seconds_left else None,
        "verdict": skill.verdict,
        "note": skill.note,
        "policy": skill.onnx,
        "gif": skill.gif,
    }
    for label, value in fields.items():
        if value:
            text.append(f"\n{label:<11}", "dim").append(sanitize_text(str(value)))
    return Text("\n\n").join([text, *map(_render_attempt, skill.attempts)])


def _render_attempt(attempt: AttemptStatus) -> Text:
    outcome = attempt.outcome or "running"
    start_time = datetime.fromtimestamp(attempt.started)
    fields = [
        f"iterations {attempt.start_iteration} to {attempt.end_iteration}",
        format_env_count(f"{attempt.num_envs} envs", attempt.nan_safe),
        f"{start_time:%a %H:%M} for {format_duration(attempt.seconds)}",
    ]
    if peak_memory := attempt.peak_gpu_memory or attempt.peak_host_memory:
        fields.append(f"peak {formatting.format_gibibytes(peak_memory)}")
    text = Text().append(f"attempt {attempt.number}  ", "bold")
    text.append(sanitize_text(outcome), STYLES.get(outcome, "yellow"))
    text.append(f"  {' · '.join(fields)}")
    lines = [(attempt.summary, ""), *((f"> {line}", "dim") for line in attempt.evidence)]
    for line, style in [*lines, (attempt.remedy, ""), (str(attempt.log or ""), "dim")]:
        if line:
            text.append(f"\n  {sanitize_text(line)}", style)
    return text
