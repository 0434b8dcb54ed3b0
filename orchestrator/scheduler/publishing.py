"""Maintains `policies/<queue>/<skill>/` and the marker as a view of one stored run.

Callers hold the journal lock, because the scheduler and other commands may publish at once.
"""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from orchestrator.scheduler import run_store
from orchestrator.state import atomic_io
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.marker import Marker
from orchestrator.state.paths import PolicyPaths, QueuePaths
from orchestrator.state.run_files import RunResult
from orchestrator.state.run_state import RunState, StoredEvaluation

OnProblem = Callable[[str], None]


def publish_run(paths: QueuePaths, run: RunState, on_problem: OnProblem) -> None:
    """Publish the run's stored policy, with its evaluation under today's rules if it has one."""
    assert run.result
    publish_policy(paths, run.result, on_problem)
    publish_current_evaluation(paths, run, on_problem)


def publish_policy(paths: QueuePaths, result: RunResult, on_problem: OnProblem) -> None:
    """Publish a stored policy. Idempotent, because the next run repeats it after a crash."""
    marker, source = result
    target = paths.get_policy_paths(marker.skill)
    marker_path = paths.get_marker_path(marker.skill)
    replaced_marker_path = paths.get_replaced_marker_path(marker.skill)
    manifest = read_runtime_manifest(source.runtime_manifest, on_problem)
    # Copy before replacing anything, so that a full disk leaves the previous policy intact.
    with ExitStack() as stack:
        for name in ("onnx", "checkpoint", "contract"):
            temporary = stack.enter_context(atomic_io.replace_atomically(getattr(target, name)))
            shutil.copyfile(getattr(source, name), temporary)
        marker.write(stack.enter_context(atomic_io.replace_atomically(target.training)))
        # No marker may exist while the files are those of two runs.
        with suppress(FileNotFoundError):
            atomic_io.move_durably(marker_path, replaced_marker_path)
        run_store.delete_evaluation(target)
    if manifest is not None:
        if "training" in manifest:  # It was stored as published, possibly under another name.
            manifest = {**manifest, "name": marker.skill}
        training = _describe_training(marker)
        _write_runtime_manifest(target, {"name": marker.skill, **manifest, "training": training})
    else:
        target.runtime_manifest.unlink(missing_ok=True)
    signature = atomic_io.get_file_signature(target.onnx)
    marker.model_copy(update={"onnx_signature": signature}).write(marker_path)
    replaced_marker_path.unlink(missing_ok=True)


def publish_current_evaluation(paths: QueuePaths, run: RunState, on_problem: OnProblem) -> None:
    """Publish the evaluation that holds for the published `run`, or withdraw one that does not."""
    target = paths.get_policy_paths(run.entry.name)
    stored = run.find_evaluation()
    if stored.directory != target if stored else target.evaluation.exists():
        publish_evaluation(target, stored, on_problem)


def publish_evaluation(
    target: PolicyPaths, stored: StoredEvaluation | None, on_problem: OnProblem
) -> None:
    """Replace the evaluation in `target` and in its runtime manifest. None deletes it."""
    if manifest := read_runtime_manifest(target.runtime_manifest, on_problem):
        _write_runtime_manifest(target, manifest, stored.evaluation if stored else None)
    if stored:
        run_store.copy_evaluation(*stored, target)
    else:
        run_store.delete_evaluation(target)


def add_evaluation_summary(
    manifest: Mapping[str, object], evaluation: Evaluation | None
) -> dict[str, object]:
    """Return a runtime manifest whose `eval` describes `evaluation`, or is absent for None."""
    fields = {key: value for key, value in manifest.items() if key != "eval"}
    if evaluation:
        summary = evaluation.model_dump(include={"verdict", "reasons", "physics"})
        summary["cases"] = [case.model_dump(exclude={"map"}) for case in evaluation.cases]
        fields["eval"] = summary
    return fields


def read_runtime_manifest(
    path: Path, on_error: Callable[[str], None]
) -> Mapping[str, object] | None:
    """Read a policy's `manifest.json`. Return None if it is missing or malformed."""
    if not path.exists():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        if isinstance(manifest, dict):
            return manifest
        on_error(f"{path} was skipped: expected a JSON object, found {type(manifest).__name__}")
    except ValueError as error:
        on_error(f"{path} was skipped: invalid JSON: {error}")
    return None


def _write_runtime_manifest(
    target: PolicyPaths, manifest: Mapping[str, object], evaluation: Evaluation | None = None
) -> None:
    text = json.dumps(add_evaluation_summary(manifest, evaluation), indent=1)
    atomic_io.write_text(target.runtime_manifest, text)


def _describe_training(marker: Marker) -> dict[str, object]:
    training = {
        "task_id": marker.task,
        "run": marker.run_id,
        "checkpoint": marker.iterations,
        "exported": marker.finished,
    }
    if marker.commit:
        training["commit"] = marker.commit.removesuffix("-dirty")
        training["dirty"] = marker.commit.endswith("-dirty")
    return training
