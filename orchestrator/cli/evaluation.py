"""The policies that `queue eval` and `queue play` load, and the evaluations that they print."""

import asyncio
import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.cli.control import get_finished_run
from orchestrator.cli.selection import get_skill, print_warning
from orchestrator.errors import UserError
from orchestrator.executors.local import LocalExecutor
from orchestrator.scheduler import checkpoints, evaluation_job
from orchestrator.scheduler.planner import Planner
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.run_state import RunState
from orchestrator.views.formatting import sanitize_text
from orchestrator.views.status_reader import StatusReader

LATEST_CHECKPOINT = "latest"


class CheckpointCopy(NamedTuple):
    path: Path
    run_id: str | None
    """The skill's run that saved it, if any did."""


def copy_checkpoint(
    reader: StatusReader, name: str, raw_value: str, directory: Path
) -> CheckpointCopy:
    """Copy the file that `--checkpoint` names into `directory`, since its job may prune it."""
    state = get_skill(reader.load_states(), name)
    run_ids = {
        reader.paths.get_attempt_paths(name, attempt.number).root.resolve(): attempt.run_id
        for attempt in state.history.attempts
    }
    if raw_value != LATEST_CHECKPOINT:
        candidates = [Path(raw_value).resolve()]
        problem = f"there is no file '{raw_value}'"
    else:
        running = state.history.open_attempt
        if running and running.run_id != state.selected_run_id:  # The entry was edited meanwhile.
            attempts = state.runs[running.run_id].run.attempts
            found = checkpoints.list_saved_checkpoints(attempts, reader.paths)
        else:
            found = checkpoints.list_usable_checkpoints(state, reader.paths)
        candidates = [checkpoint.path for checkpoint in found]
        problem = f"{name} has saved no checkpoint yet"
    for source in candidates:
        with suppress(FileNotFoundError, IsADirectoryError):
            copy = shutil.copyfile(source, directory / source.name)
            default_id = state.selected_run_id if raw_value == LATEST_CHECKPOINT else None
            return CheckpointCopy(copy, run_ids.get(source.parent.resolve(), default_id))
    raise UserError(f"--checkpoint: {problem}")


def build_checkpoint_spec(planner: Planner, name: str, checkpoint: CheckpointCopy) -> EvalSpec:
    """Return the spec of a checkpoint, with the config of its run or else of the entry."""
    state = get_skill(planner.states, name)
    run = state.runs.get(checkpoint.run_id or "")
    skill = run.skill if run else state.skill
    spec = evaluation_job.build_eval_spec(planner, skill, run or state.selected_run)
    spec.checkpoint = checkpoint.path
    spec.run_id = run.run.id if run else ""
    return spec


def build_onnx_spec(planner: Planner, name: str, onnx: Path) -> EvalSpec:
    """Return the spec that evaluates any ONNX with the skill's entry."""
    spec = evaluation_job.build_eval_spec(planner, get_skill(planner.states, name).skill, None)
    spec.onnx = onnx
    return spec


def build_named_spec(planner: Planner, name: str, raw_run_id: str | None = None) -> EvalSpec:
    """Return the spec of the given run, or else of the skill's selected or published policy."""
    state = get_skill(planner.states, name)
    run: RunState | None = state.selected_run
    if raw_run_id is not None:
        run = get_finished_run(state, raw_run_id)
    elif not run or not run.result:
        run = state.published_run
    if not run or not run.result or not (run.is_view_current or run.result.is_complete()):
        raise UserError(f"{name} has no exported policy; `--checkpoint latest` needs none")
    motion = run.config.inputs.get("motion") if run.config else None
    if motion and motion.digest not in (None, run.files.hash_file(motion.source)):
        raise UserError(f"{motion.source} has changed since run {run.run.id} of {name} trained")
    return evaluation_job.build_run_spec(planner, run)


def build_finished_specs(planner: Planner) -> list[EvalSpec]:
    """Return the spec of each skill whose selected run is finished."""
    names = [name for name, s in planner.states.items() if s.state == "done" or s.publishable]
    if not names:
        raise UserError("no skill is done yet")
    return [build_named_spec(planner, name) for name in names]


def run_and_print(planner: Planner, executor: LocalExecutor, spec: EvalSpec) -> bool:
    """Run one evaluation, print its result, and return whether the job succeeded."""
    name = spec.skill.name
    try:
        run = evaluation_job.run_evaluation_job(planner, executor, spec, math.inf, print_warning)
        evaluation, gif = asyncio.run(run)
    except evaluation_job.EvaluationError as error:
        log = planner.paths.get_evaluation_log_path(name)
        print(sanitize_text(f"{name}: the evaluation failed: {error}\n  {log}"), flush=True)
        return False
    lines = _format_evaluation(evaluation, include_measures=not spec.recovery)
    if spec.run_id and spec.run_id != planner.states[name].selected_run_id:
        lines.append(f"This is run {spec.run_id} with its own config; the entry selects another.")
    if last_line := gif or evaluation.render_error:
        lines.append(str(last_line))
    print(sanitize_text(f"{name}: " + "\n  ".join(lines)), flush=True)
    return True


def _format_evaluation(evaluation: Evaluation, include_measures: bool) -> list[str]:
    lines = [evaluation_job.format_verdict(evaluation)]
    for case in evaluation.cases:
        failures = "".join(f"; {text} in {count}" for text, count in case.failures.items())
        lines.append(f"{case.name}: {case.passed} of {case.episodes} pass{failures}")
    width = max(map(len, evaluation.measures), default=0)
    for name, value in evaluation.measures.items() if include_measures else ():
        baseline = evaluation.zero_action_measures.get(name, math.nan)
        lines.append(f"{name:{width}}  {value:<9.4g} (zero action: {baseline:.4g})")
    return lines
