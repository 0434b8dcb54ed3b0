"""A worker that writes the real worker's records but trains nothing.

A skill's `set` controls it. `seconds` is the iteration time. For attempt N, `hold_N` names a file
to wait for, `error_N` is a message to raise, and `hang_N` hangs after the first iteration.
Importing the tasks blocks while `tasks/hold-import` exists.
"""

import fcntl
import json
import os
import signal
import threading
import time
from pathlib import Path

from orchestrator.manifest.catalog import TaskInfo
from orchestrator.state import atomic_io
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_results import Catalog, ExportInfo, JobResult, ProcessInfo, Progress
from orchestrator.state.job_specs import CatalogSpec, EvalSpec, TrainSpec
from retry_policies import RaisedError


def preload():
    for record in (TrainSpec, Progress, JobResult, ProcessInfo):
        record.model_rebuild()


def run(directory):
    kind = json.loads(directory.spec.read_bytes())["kind"]
    result = JobResult(outcome="done")
    if kind == "catalog":
        write_catalog(CatalogSpec.read(directory.spec), directory)
    elif kind == "eval":
        write_evaluation(EvalSpec.read(directory.spec), directory)
    elif kind == "train":
        result = run_training(TrainSpec.read(directory.spec), directory)
    result.write(directory.result)
    return 1 if result.outcome == "failed" else 0


def write_catalog(spec, directory):
    while Path("tasks/hold-import").exists():
        Path("importing").touch()
        time.sleep(0.01)
    tasks = {task: TaskInfo(iterations=3, seed=1) for task in spec.wanted_tasks}
    Catalog(tasks=tasks, overrides=dict.fromkeys(spec.override_keys)).write(directory.catalog)


def write_evaluation(spec, directory):
    evaluation = Evaluation(
        verdict="weak",
        reasons=["return is 0"],
        cases=[],
        measures={},
        zero_action_measures={},
        physics="native",
        seed=spec.seed,
        iterations=spec.skill.iterations,
        onnx_sha256=atomic_io.compute_sha256(spec.onnx),
    )
    evaluation.write(directory.policy.evaluation)


def run_training(spec, directory):
    name = spec.skill.name
    script = spec.skill.set
    device = os.environ["CUDA_VISIBLE_DEVICES"] or "cpu"
    record_start(Path(os.environ.get("FAKE_DEVICE_DIRECTORY", "..")) / f"device-{device}", name)
    record_start(Path(f"../skill-{name}"), name)
    print("on", device)
    start_iteration = spec.checkpoints[0].iterations if spec.checkpoints else 0
    progress = Progress(phase="train", start_iteration=start_iteration, iteration=start_iteration)
    stop_requested = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_requested.set())
    progress.write(directory.progress, durable=False)
    while (hold := script.get(f"hold_{spec.attempt}")) and not Path(hold).exists():
        time.sleep(0.01)
    if message := script.get(f"error_{spec.attempt}"):
        return JobResult(outcome="failed", errors=(RaisedError("RuntimeError", message),))
    progress.seconds_per_iteration = float(script.get("seconds", 0))
    while progress.iteration < spec.skill.iterations:
        time.sleep(progress.seconds_per_iteration)
        progress.iteration += 1
        atomic_io.write_text(directory.get_checkpoint_path(progress.iteration), "", durable=False)
        progress.write(directory.progress, durable=False)
        while script.get(f"hang_{spec.attempt}"):
            signal.pause()
        if stop_requested.is_set():
            return JobResult(outcome="interrupted")
    progress.phase = "export"
    progress.write(directory.progress, durable=False)
    policy = directory.policy
    for path in (policy.checkpoint, policy.contract, policy.onnx):
        atomic_io.write_text(path, f"{name} after {progress.iteration}", durable=False)
    export = ExportInfo(
        iterations=progress.iteration,
        onnx_sha256=atomic_io.compute_sha256(policy.onnx),
        onnx_error=0,
        seed=1,
        versions={},
        commit=None,
    )
    return JobResult(outcome="done", export=export)


def record_start(path, name):
    """Append `name` to `path`, and lock it until exit. Append OVERLAP if it was already locked."""
    descriptor = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.write(descriptor, b"OVERLAP\n")
    os.write(descriptor, f"{name}\n".encode())
