import pytest
from unit.retry_policies.log_samples import (
    OVERFLOW_WARNING,
    TORCH_OOM,
    make_iteration,
    make_traceback,
)

from retry_policies import RaisedError

OOM = RaisedError("OutOfMemoryError", "CUDA out of memory.")
INVALID_STD = RaisedError("RuntimeError", "normal expects all elements of std >= 0.0")
MISSING_ATTRIBUTE = RaisedError("AttributeError", "'Cfg' object has no attribute 'wieght'")


@pytest.mark.parametrize(
    ("expected", "observed"),
    [
        ("interrupted", {"exit_code": -9}),
        ("interrupted", {"exit_code": -15}),
        ("interrupted", {"exit_code": 129}),
        ("interrupted", {"exit_code": None}),
        (
            "interrupted",
            {
                "exit_code": -2,
                "errors": (RaisedError("KeyboardInterrupt", ""),),
                "phase": "configure",
            },
        ),
        ("host_oom", {"exit_code": -9, "killed_for_memory": True}),
        ("hang", {"exit_code": -9, "stalled": True}),
        ("gpu_fault", {"exit_code": -9, "stalled": True, "gpu_healthy": False}),
        ("disk_full", {"exit_code": -9, "stalled": True, "disk_full": True}),
        ("disk_full", {"exit_code": 1, "disk_full": True}),
        ("unknown", {"exit_code": -11}),
        ("unknown", {"exit_code": 0}),
        ("config", {"errors": (RaisedError("RuntimeError", "std is NaN"),), "phase": "configure"}),
        ("config", {"errors": (MISSING_ATTRIBUTE,), "phase": "build"}),
        ("unknown", {"errors": (MISSING_ATTRIBUTE,), "phase": "train"}),
        ("unknown", {"errors": (RaisedError("RuntimeError", "odd"),), "phase": "build"}),
        ("host_oom", {"errors": (RaisedError("MemoryError", ""),), "phase": "configure"}),
        ("oom", {"errors": (OOM, RaisedError("BadCheckpoint", "It does not load"))}),
    ],
)
def test_observations_determine_failure_class(diagnose, expected, observed):
    assert (
        diagnose(make_iteration(), **{"killed_for_memory": False, **observed}).failure_class
        == expected
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ConfigError", "config"),
        ("TrainingDiverged", "nan"),
        ("GuardsSaturated", "nan"),
        ("BadCheckpoint", "bad_checkpoint"),
        ("ExportMismatch", "unknown"),
    ],
)
def test_worker_error_message_is_the_summary(diagnose, name, expected):
    message = "The term 'CUDA out of memory' gives NaN"
    recorded = diagnose(errors=(INVALID_STD, RaisedError(name, message)))
    logged = diagnose(make_traceback(f"orchestrator.worker.errors.{name}: {message}"))
    assert (recorded.failure_class, recorded.summary) == (expected, message)
    assert logged == recorded


def test_exception_chain_takes_precedence_over_log(diagnose):
    assert diagnose(make_traceback(TORCH_OOM), errors=(INVALID_STD,)).failure_class == "nan"


def test_divergence_after_overflow_warning_is_overflow(diagnose):
    errors = (RaisedError("TrainingDiverged", "The normaliser is huge"),)
    assert diagnose(make_iteration() + OVERFLOW_WARNING, errors=errors).failure_class == "overflow"


@pytest.mark.parametrize(
    ("log_tail", "expected"),
    [
        ("Fatal Python error: Segmentation fault\n", "unknown"),
        (make_traceback(TORCH_OOM), "oom"),
        (OVERFLOW_WARNING, "interrupted"),
    ],
)
def test_worker_without_exit_status_is_classified_by_log(diagnose, log_tail, expected):
    assert diagnose(make_iteration() + log_tail, killed_for_memory=False).failure_class == expected
