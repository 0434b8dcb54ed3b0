"""The summary of `queue check`: each skill's env count, speed and estimated duration."""

from typing import NamedTuple

from orchestrator.state.evaluation import EvaluationFailure
from orchestrator.state.job_results import Progress
from orchestrator.state.paths import QueuePaths
from orchestrator.state.skill_state import SkillState
from orchestrator.state.workspace import EnvLimitCache
from orchestrator.views.formatting import format_duration, format_env_count, sanitize_text
from orchestrator.views.skill_status import read_skill_status
from orchestrator.views.table import format_table


class DryRunSummary(NamedTuple):
    text: str
    evaluations_valid: bool
    """No evaluation crashed, and zero action passed no success test."""


def format_dry_run_summary(
    paths: QueuePaths, skill_states: list[SkillState], budgets: dict[str, int]
) -> DryRunSummary:
    """Summarize a dry run. `budgets` maps skill names to the iterations of a real run."""
    rows = [["skill", "envs", "steps/s", "time", "zero action"]]
    notes = []
    total_seconds = 0.0
    valid = True
    for state in skill_states:
        name = state.skill.name
        if state.state != "done" or not (marker := state.marker):
            rows.append([name, state.state, "", "", ""])
            note = read_skill_status(paths, state, EnvLimitCache(), scheduler_running=False).note
            notes.append(f"{name}: {note or 'not reached'}")
            continue
        job_paths = paths.get_attempt_paths(name, marker.attempt)
        progress = Progress.read(job_paths.progress) or Progress()
        seconds = (progress.seconds_per_iteration or 0) * budgets[name]
        total_seconds += seconds
        result, error = _check_evaluation(paths, state)
        if error:
            valid = False
            notes.append(f"{name}: {error}")
        requested = f" of {state.skill.num_envs}" if marker.num_envs < state.skill.num_envs else ""
        envs = format_env_count(f"{marker.num_envs}{requested}", marker.nan_safe)
        speed = f"{progress.steps_per_second:,.0f}" if progress.steps_per_second else "?"
        rows.append([name, envs, speed, format_duration(seconds) if seconds else "?", result])
    rows.append(["total", "", "", format_duration(total_seconds), ""])
    footer = ["", *notes, f"The logs are in {paths.logs}"] if notes else []
    return DryRunSummary(sanitize_text("\n".join(["", *format_table(rows), *footer])), valid)


def _check_evaluation(paths: QueuePaths, state: SkillState) -> tuple[str, str | None]:
    """Return the `zero action` cell, and an error message if the evaluation is invalid."""
    if failure := EvaluationFailure.read(paths.get_evaluation_failure_path(state.skill.name)):
        return "error", f"its evaluation fails: {failure.error}"
    if not (evaluation := state.read_evaluation()):
        return "not run", None
    if evaluation.broken_test:
        return "PASSES", "doing nothing passes its success test, so its verdict is meaningless"
    return "fails, as it should" if evaluation.verdict else "no test", None
