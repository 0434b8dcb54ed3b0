"""Stores each finished run's policy and evaluations, which no edit or later run replaces."""

from datetime import datetime
from pathlib import Path

from orchestrator.manifest.skill import compute_digest
from orchestrator.state import atomic_io
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.history import Attempt, Run
from orchestrator.state.job_results import JobResult, Progress
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.marker import Marker
from orchestrator.state.paths import PolicyPaths, QueuePaths
from orchestrator.state.record import FORMAT
from orchestrator.state.run_files import RunResult, read_stored_result
from orchestrator.state.run_state import get_evaluation_key


def read_attempt_result(paths: QueuePaths, run: Run, attempt: Attempt) -> RunResult | None:
    """Return the policy that `attempt` exported, or None if it is absent or incomplete."""
    started = attempt.started
    directory = paths.get_attempt_paths(started.skill, started.number)
    spec = TrainSpec.read(directory.spec)
    result = JobResult.read(directory.result)
    if not spec or not result or not (export := result.export):
        return None
    progress = Progress.read(directory.progress) or Progress()
    stored = read_stored_result(paths, started.skill, run.id)
    previous = stored.marker if stored else None
    if previous and started.only_exports and progress.start_iteration == previous.iterations:
        # A repeated export changes neither the training record nor whether it is stale.
        changes = export.model_dump(include={"onnx_sha256", "onnx_error"})
        changes["weights_id"] = previous.weights_id or previous.onnx_sha256
        marker = previous.model_copy(update=changes)
    else:
        marker = Marker(
            **export.model_dump(),
            skill=started.skill,
            task=started.task,
            attempt=started.number,
            finished=datetime.now().astimezone().isoformat(timespec="seconds"),
            num_envs=started.remedies.num_envs,
            nan_safe=started.remedies.nan_safe,
            remedies=started.remedies,
            guard_hits=progress.guard_hits,
            set=spec.skill.set,
            init_from=spec.skill.init_from,
            device=spec.device,
            physics=progress.physics,
            recipe=started.recipe,
            code=started.code,
            run_id=run.id,
            config=run.config,
        )
        code_digests, data_files = run.get_training_sources(previous)
        marker.earlier_code = sorted(code_digests - {started.code})
        marker.data_files = sorted(data_files.union(progress.data_files.items()))
    exported = RunResult(marker, directory.policy)
    return exported if exported.is_complete() else None


def store_result(paths: QueuePaths, source: RunResult) -> RunResult:
    """Copy a policy to its run's directory. Idempotent, and the record is written last."""
    marker = source.marker.model_copy(update={"onnx_signature": None, "format": FORMAT})
    target = paths.get_run_paths(marker.skill, marker.run_id)
    for name in ("onnx", "checkpoint", "contract", "metadata", "runtime_manifest"):
        if getattr(source.policy, name).is_file():
            atomic_io.copy_file(getattr(source.policy, name), getattr(target, name))
    for directory in (source.policy.root, *source.policy.root.glob("evaluations/*")):
        if evaluation := Evaluation.read(PolicyPaths(directory).evaluation):
            store_evaluation(paths, marker, evaluation, PolicyPaths(directory))
    marker.write(target.training)
    return RunResult(marker, target)


def store_evaluation(
    paths: QueuePaths, marker: Marker, evaluation: Evaluation, source: PolicyPaths
) -> None:
    """Store `evaluation` and the GIFs in `source` under the key of what was evaluated."""
    if key := get_evaluation_key(evaluation, marker):
        target = paths.get_evaluation_paths(marker.skill, marker.run_id, compute_digest(*key))
        copy_evaluation(evaluation, source, target)


def copy_evaluation(evaluation: Evaluation, source: PolicyPaths, target: PolicyPaths) -> None:
    """Replace the evaluation in `target`. Its record never exists beside another's GIFs."""
    delete_evaluation(target)
    for rendered, copy in zip(_list_gifs(source), _list_gifs(target), strict=True):
        if rendered.exists():
            atomic_io.copy_file(rendered, copy)
    evaluation.write(target.evaluation)


def delete_evaluation(policy: PolicyPaths) -> None:
    """Delete the evaluation record and the GIFs in `policy`."""
    for path in (policy.evaluation, *_list_gifs(policy)):
        path.unlink(missing_ok=True)


def _list_gifs(policy: PolicyPaths) -> list[Path]:
    return [policy.gif, policy.worst_gif]
