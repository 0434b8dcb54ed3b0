"""The output of `queue runs`: each skill's runs, best first, and their groups of seeds."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal

from orchestrator.executors.base import get_job
from orchestrator.state.evaluation import Evaluation, Verdict
from orchestrator.state.job_results import Progress
from orchestrator.state.paths import QueuePaths
from orchestrator.state.record import RecordPart
from orchestrator.state.run_state import RunState
from orchestrator.state.skill_state import SkillState
from orchestrator.views.table import format_table

RunStateName = Literal["running", "done", "failed", "pending", "stopped"]
OBJECTIVE_MEASURES = ("success", "return")
"""The first that an evaluation has is its objective."""
_VERDICT_RANKS = {"passed": 2, "weak": 1, None: 0}


class RunStatus(RecordPart):
    id: str
    skill: str
    state: RunStateName
    seed: int | None
    overrides: dict[str, Any]
    differences: dict[str, str]
    iteration: int
    verdict: Verdict | None
    objective: float | None
    objective_name: str | None
    selected: bool
    published: bool
    stale: bool
    onnx: Path | None
    attempts: list[int]

    @property
    def label(self) -> str:
        """`differences` as one line."""
        return _format_differences(self.differences)


class SeedGroup(RecordPart):
    skill: str
    runs: list[str]
    differences: dict[str, str]
    mean: float
    std: float


class RunList(RecordPart):
    runs: list[RunStatus]
    groups: list[SeedGroup]


def build_run_list(paths: QueuePaths, states: list[SkillState]) -> RunList:
    """Return the runs of `states`, by skill in the given order."""
    runs_by_skill = [list_skill_runs(paths, state) for state in states]
    return RunList(
        runs=[run for runs in runs_by_skill for run in runs],
        groups=[group for runs in runs_by_skill for group in group_seeds(runs)],
    )


def list_skill_runs(paths: QueuePaths, state: SkillState) -> list[RunStatus]:
    """Return the skill's runs by verdict, then objective, then iteration. Ties: newest first."""
    runs = list(reversed(state.runs.values()))
    statuses = [_build_run_status(paths, state, run) for run in runs]
    values = [run.config.format_values() if run.config else None for run in runs]
    for status, run_values in zip(statuses, values, strict=True):
        if run_values is not None and status.seed is not None:
            run_values["seed"] = str(status.seed)
    for status, differences in zip(statuses, find_differences(values), strict=True):
        status.differences = differences
    return sorted(statuses, key=_get_rank, reverse=True)


def find_differences(values: list[dict[str, str] | None]) -> list[dict[str, str]]:
    """Return each run's values of the settings that are not the same in all. None is unknown."""
    known = [each for each in values if each is not None]
    names = dict.fromkeys(name for each in known for name in each)
    varying = [name for name in names if len({each.get(name) for each in known}) > 1]
    return [
        {name: each.get(name, "default") for name in varying} if each else {} for each in values
    ]


def group_seeds(runs: list[RunStatus]) -> list[SeedGroup]:
    """Return the groups of one skill's evaluated runs that differ only in their seed."""
    members: defaultdict[tuple[tuple[str, str], ...], list[RunStatus]] = defaultdict(list)
    for run in runs:
        if run.objective is not None and "seed" in run.differences:
            members[tuple(item for item in run.differences.items() if item[0] != "seed")].append(
                run
            )
    groups = []
    for differences, group in members.items():
        objectives = [run.objective for run in group if run.objective is not None]
        if len({run.seed for run in group}) > 1:
            groups.append(
                SeedGroup(
                    skill=group[0].skill,
                    runs=[run.id for run in group],
                    differences=dict(differences),
                    mean=fmean(objectives),
                    std=stdev(objectives),
                )
            )
    return sorted(groups, key=lambda group: -group.mean)


def format_run_list(run_list: RunList) -> str:
    """Return a table of the runs, followed by a table of the seed groups."""
    if not run_list.runs:
        return "No run has started yet."
    rows = [["skill", "run", "state", "iteration", "verdict", "objective", "differences"]]
    for run in run_list.runs:
        state = (
            run.state + (", published" if run.published else "") + (", stale" if run.stale else "")
        )
        objective = "" if run.objective is None else f"{run.objective_name} {run.objective:.4g}"
        verdict = run.verdict or ""
        rows.append([run.skill, run.id, state, str(run.iteration), verdict, objective, run.label])
    lines = format_table(rows)
    if run_list.groups:
        rows = [["skill", "seeds", "mean", "std", "differences"]]
        for group in run_list.groups:
            statistics = [str(len(group.runs)), f"{group.mean:.4g}", f"{group.std:.2g}"]
            rows.append([group.skill, *statistics, _format_differences(group.differences)])
        lines += ["", *format_table(rows)]
    return "\n".join(lines)


def _build_run_status(paths: QueuePaths, state: SkillState, run: RunState) -> RunStatus:
    stored = run.find_evaluation()
    objective_name, objective = _get_objective(stored.evaluation if stored else None)
    config = run.config
    seed = run.marker.seed if run.marker else None
    if config and seed is None:
        seed = run.files.get_default_seed(config.task) if config.seed is None else config.seed
    state_name, iteration = _read_progress(paths, state, run)
    return RunStatus(
        id=run.run.id,
        skill=state.skill.name,
        state=state_name,
        seed=seed,
        overrides=config.overrides if config else {},
        differences={},
        iteration=iteration,
        verdict=stored.evaluation.verdict if stored else None,
        objective=objective,
        objective_name=objective_name,
        selected=run is state.selected_run,
        published=run.published,
        stale=run.stale,
        onnx=run.result.policy.onnx if run.result else None,
        attempts=[attempt.number for attempt in run.run.attempts],
    )


def _read_progress(paths: QueuePaths, state: SkillState, run: RunState) -> tuple[RunStateName, int]:
    last = run.run.last
    iteration = run.iteration
    if last and last is state.history.open_attempt:
        job = get_job(paths, last.started)
        is_alive = job.alive
        progress = Progress.read(job.directory.progress) or Progress()
        iteration = max(iteration, progress.iteration or 0)
        if is_alive:
            return "running", iteration
    is_selected = run is state.selected_run
    if run.marker and (state.trained or not is_selected):
        return "done", run.marker.iterations
    if is_selected and state.state == "pending":
        return "pending", iteration
    return "failed" if last and last.gave_up else "stopped", iteration


def _get_objective(evaluation: Evaluation | None) -> tuple[str | None, float | None]:
    measures = evaluation.measures if evaluation else {}
    name = next((name for name in OBJECTIVE_MEASURES if name in measures), None)
    return name, measures[name] if name else None


def _get_rank(run: RunStatus) -> tuple[object, ...]:
    has_objective = run.objective is not None
    is_done = run.state == "done"
    return _VERDICT_RANKS[run.verdict], has_objective, run.objective or 0, is_done, run.iteration


def _format_differences(differences: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in differences.items())
