"""Runs one evaluation job, and stores and publishes its result."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.executors.local import LocalExecutor
from orchestrator.manifest.skill import Skill
from orchestrator.scheduler import publishing, run_store
from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.waiting import start_temporary_job, wait_for_job
from orchestrator.state import atomic_io
from orchestrator.state.evaluation import Evaluation, EvaluationFailure, hash_evaluation_settings
from orchestrator.state.job_results import ExitInfo, JobResult
from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.marker import Marker
from orchestrator.state.paths import JobPaths, PolicyPaths, QueuePaths
from orchestrator.state.redaction import redact_secrets
from orchestrator.state.run_files import read_stored_result
from orchestrator.state.run_state import RunState, StoredEvaluation
from retry_policies import Remedies


class EvaluationError(Exception):
    """An evaluation job produced no result. The message contains no secrets."""


def build_eval_spec(planner: Planner, skill: Skill, run: RunState | None) -> EvalSpec:
    """Return a spec without a policy, with the remedies and the physics that `run` trained with."""
    marker = run.marker if run else None
    last = run.run.last if run else None
    remedies = last.started.remedies if last else Remedies(skill.num_envs)
    return EvalSpec(
        queue=planner.paths.name,
        skill=skill,
        tasks_folder=planner.paths.workspace.tasks,
        task_files=planner.catalog.files,
        checkpoint=None,
        onnx=None,
        remedies=marker.remedies if marker else remedies,
        trained_physics=marker.physics if marker else None,
        probe=planner.paths.dry_run,
    )


def build_run_spec(planner: Planner, run: RunState) -> EvalSpec:
    """Return the spec that evaluates a finished run's policy with the run's own config."""
    assert run.result
    spec = build_eval_spec(planner, run.skill, run)
    policy = run.result.policy
    if run.is_view_current and not run.result.is_complete():
        policy = planner.paths.get_policy_paths(run.entry.name)
    spec.run_id = run.run.id
    spec.code = run.evaluation_code
    spec.checkpoint = policy.checkpoint
    spec.onnx = policy.onnx
    spec.contract = policy.contract if run.stale else None
    return spec


async def run_evaluation_job(
    planner: Planner,
    executor: LocalExecutor,
    spec: EvalSpec,
    timeout: float,
    on_problem: Callable[[str], None],
) -> tuple[Evaluation, Path | None]:
    """Run the job, save its result, and return it with the GIF's path. Raise EvaluationError."""
    paths = planner.paths
    name = spec.skill.name
    run_onnx = spec.onnx if spec.code is not None and not spec.recovery else None
    onnx_sha256 = atomic_io.compute_sha256(run_onnx) if run_onnx else ""
    with start_temporary_job(executor, spec, spec.skill.env) as job:
        exited = await wait_for_job(job, timeout)
        planner.workspace_watch.raise_if_moved()
        output = job.directory.policy
        evaluation = Evaluation.read(output.evaluation)
        result = JobResult.read(job.directory.result)
        with suppress(FileNotFoundError):
            atomic_io.copy_file(job.directory.log, paths.get_evaluation_log_path(name))
        if not evaluation or not result or result.outcome != "done":
            error = (
                _describe_failure(job.directory, result) if exited else f"timeout after {timeout} s"
            )
            error = " ".join(redact_secrets(error, spec.skill.env.values()).split())[:300]
            if run_onnx:
                failure = EvaluationFailure(onnx_sha256=onnx_sha256, error=error)
                failure.settings = hash_evaluation_settings(spec.skill)
                failure.code = spec.code or ""
                failure.write(paths.get_evaluation_failure_path(name))
            raise EvaluationError(error)
        if spec.run_id and not spec.recovery:  # A handover test does not evaluate the run alone.
            evaluation.settings = hash_evaluation_settings(spec.skill)
            evaluation.recipe = spec.skill.recipe
            evaluation.run = spec.run_id
            evaluation.code = spec.code or ""
            evaluation.append_to(paths.get_evaluation_history_path(name))
        is_published = False
        if run_onnx:
            with planner.journal.locked():
                is_published = _save_verdict(paths, name, evaluation, output, on_problem)
        if not output.gif.exists():
            return evaluation, None
        if is_published:
            return evaluation, paths.get_policy_paths(name).gif
        gif = _get_unpublished_gif_path(paths, spec)
        atomic_io.copy_file(output.gif, gif)
    return evaluation, gif


def format_verdict(evaluation: Evaluation) -> str:
    """Return the verdict, the physics back end and the reasons as one line."""
    verdict = evaluation.verdict or "no verdict, since it has no success test and no 'accept'"
    reasons = f": {'; '.join(evaluation.reasons)}" if evaluation.reasons else ""
    return f"{verdict} (on {evaluation.physics} physics){reasons}"


def _describe_failure(directory: JobPaths, result: JobResult | None) -> str:
    if result and result.errors:
        error = result.errors[-1]
        return error.message if error.type == "ConfigError" else str(error)
    record = ExitInfo.read(directory.exit)
    return f"the job exited with status {record.code}" if record else "the job was killed"


def _get_unpublished_gif_path(paths: QueuePaths, spec: EvalSpec) -> Path:
    if spec.recovery:
        return paths.get_handover_gif_path(spec.skill.name, spec.recovery.skill.name)
    policy = spec.onnx or spec.checkpoint
    assert policy
    stem = policy.stem if spec.code is None else spec.run_id
    return paths.get_skill_log_directory(spec.skill.name) / f"{stem}.gif"


def _save_verdict(
    paths: QueuePaths,
    name: str,
    evaluation: Evaluation,
    output: PolicyPaths,
    on_problem: Callable[[str], None],
) -> bool:
    """Store the evaluation with its run. Return whether that run is published, and so is this."""
    if stored := read_stored_result(paths, name, evaluation.run):
        run_store.store_evaluation(paths, stored.marker, evaluation, output)
    marker = Marker.read(paths.get_marker_path(name))
    if not marker or marker.onnx_sha256 != evaluation.onnx_sha256:
        return False
    if marker.run_id not in ("", evaluation.run):
        return False
    target = paths.get_policy_paths(name)
    publishing.publish_evaluation(target, StoredEvaluation(evaluation, output), on_problem)
    paths.get_evaluation_failure_path(name).unlink(missing_ok=True)
    return True
