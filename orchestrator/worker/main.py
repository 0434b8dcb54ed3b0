"""The entry point of every job. Heavy imports are deferred until a job needs them."""

import faulthandler
import gc
import importlib
import signal
import traceback
from contextlib import suppress
from importlib.metadata import entry_points

from pydantic import TypeAdapter

from orchestrator.executors.local import make_relative
from orchestrator.state.job_results import JobResult
from orchestrator.state.job_specs import CatalogSpec, EvalSpec, GpuProbeSpec, JobSpec, TrainSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.errors import get_exception_chain

_PRELOADED = (
    "torch",
    "torch._dynamo",  # The first optimizer would import it.
    "torch.utils.tensorboard",
    "rsl_rl.runners",
    "onnx",
    "wandb",
    "warp",
)


def preload() -> None:
    """Import what every job needs and no user edits, before the jobs are forked."""
    for module in _PRELOADED:
        importlib.import_module(module)
    # Importing mjlab imports installed task packages, and each job needs their current code.
    if not entry_points(group="mjlab.tasks"):
        importlib.import_module("mjlab.tasks")
    gc.freeze()  # A garbage collection in a forked job would copy every imported object's page.


def run(directory: JobPaths) -> int:
    """Run the job that `directory.spec` describes, and return the exit status."""
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, directory.stacks.open("w"))
    try:
        _run_job(TypeAdapter(JobSpec).validate_json(directory.spec.read_bytes()), directory)
    except BaseException as error:
        with suppress(OSError):  # The disk may be full.
            traceback.print_exc()
        if not directory.result.exists():
            JobResult(outcome="failed", errors=get_exception_chain(error)).write(directory.result)
        return 1
    return 0


def _run_job(spec: JobSpec, directory: JobPaths) -> None:
    match spec:
        case TrainSpec():
            from orchestrator.worker.training.progress import ProgressReporter

            reporter = ProgressReporter(directory, spec.skill.iterations or 0)
            from orchestrator.worker.training.trainer import Trainer

            Trainer(_make_outputs_relative(spec), directory, reporter).run()
        case EvalSpec():
            from orchestrator.worker.evaluation import run_evaluation

            run_evaluation(spec, directory)
            JobResult(outcome="done").write(directory.result)
        case CatalogSpec():
            from orchestrator.worker.tasks.catalog import write_catalog

            write_catalog(spec, directory)
        case GpuProbeSpec():
            import torch

            square = torch.ones(64, 64, device="cuda")
            assert (square @ square).sum().item() == 64**3
            JobResult(outcome="done").write(directory.result)


def _make_outputs_relative(spec: TrainSpec) -> TrainSpec:
    """Convert the paths that are used after start-up, so that the workspace can be moved."""
    workspace = spec.tasks_folder.parent
    for checkpoint in spec.checkpoints:
        checkpoint.path = make_relative(checkpoint.path, workspace)
    for field in ("passed", "evaluation_history"):
        if path := getattr(spec, field):
            setattr(spec, field, make_relative(path, workspace))
    return spec
