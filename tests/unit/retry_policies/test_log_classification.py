"""Synthetic, model-labelled logs, most of which a keyword search would misclassify."""

import pytest
from unit.retry_policies.log_samples import (
    CHAIN_SEPARATOR,
    ILLEGAL,
    LEARN,
    LOAD,
    NAN_OBS,
    OVERFLOW_WARNING,
    SANITIZE_WARNING,
    START,
    TORCH_OOM,
    make_assertion,
    make_iteration,
    make_traceback,
)

HEALTHY = make_iteration()
BUILD = "mjlab/envs/env.py:__init__"
WANDB = "wandb/sdk/wandb_init.py:init"
DEVICE_ASSERT = make_traceback("RuntimeError: CUDA error: device-side assert triggered")
WARP_OOM = "Warp CUDA error 2: out of memory (in function wp_alloc_device_async, warp.cu:8)\n"
NO_DRIVER = "/t/cuda.py:1: UserWarning: CUDA initialization: Found no NVIDIA driver\n  warn()\n"

CASES = {
    "oom": {
        "allocation fails, then an illegal access": (START + WARP_OOM + make_traceback(ILLEGAL), 1),
        "cudnn cannot allocate": (
            make_traceback("RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
            1,
        ),
        "cublas initialization fails": (
            make_traceback(
                "RuntimeError: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"
            ),
            1,
        ),
        "under nccl": (
            make_traceback(
                "DistError: NCCL error: unhandled cuda error:\nCuda failure 2 'out of memory'"
            ),
            1,
        ),
        "while loading a checkpoint": (START + make_traceback(TORCH_OOM, LOAD), 1),
        "after overflow warnings": (HEALTHY + OVERFLOW_WARNING + make_traceback(TORCH_OOM), 1),
        "wandb fails in cleanup": (
            HEALTHY
            + make_traceback(TORCH_OOM)
            + CHAIN_SEPARATOR
            + make_traceback("BrokenPipeError: [Errno 32] Broken pipe", WANDB),
            1,
        ),
        "after a handled import error": (
            make_traceback("ImportError: no flash_attn")
            + CHAIN_SEPARATOR
            + make_traceback(TORCH_OOM),
            1,
        ),
        "after a non-fatal wandb error at start-up": (
            make_traceback("CommError: timed out", WANDB) + START + make_traceback(TORCH_OOM),
            1,
        ),
        "a pipe hides the exit status": (HEALTHY + make_traceback(TORCH_OOM), 0),
        "after a progress bar": ("load 10%\rload 90%\r" + TORCH_OOM, None),
        "the last of two runs": (
            START + HEALTHY + make_traceback(NAN_OBS) + START + make_traceback(TORCH_OOM),
            1,
        ),
        "in a rich traceback": (
            "╭─── Traceback (most recent call last) ───╮\n"
            "│ /a/b.py:3 in f │\n│ raise OSError('No space left on device') │\n"
            "╰───╯\nOutOfMemoryError: CUDA out of memory.\n",
            1,
        ),
    },
    "host_oom": {
        "warp on the cpu": (
            make_traceback("RuntimeError: Failed to allocate 4096 bytes on device 'cpu'"),
            1,
        ),
        "torch on the cpu": (
            make_traceback(
                "RuntimeError: [enforce fail] DefaultCPUAllocator: can't allocate memory"
            ),
            1,
        ),
        "fork": (HEALTHY + make_traceback("OSError: [Errno 12] Cannot allocate memory", WANDB), 1),
        "no message": (make_traceback("MemoryError"), 1),
        "slurm": (HEALTHY + "slurmstepd: error: Detected 1 oom_kill event in StepId=5.0.\n", 1),
        "the shell reports a kill": (
            HEALTHY + "run.sh: line 4:  812 Killed     train Task\n",
            None,
        ),
        "a shell's status after warnings": (HEALTHY + OVERFLOW_WARNING + SANITIZE_WARNING, 137),
        "kernel": ("[9912.4] Out of memory: Killed process 71 (python)\n", None),
        "a launcher reports a kill": (
            HEALTHY + make_traceback("torchrunx.WorkerFailedError: Signal 9 (SIGKILL) received"),
            1,
        ),
        "truncated inside a report": (
            HEALTHY + make_iteration(41).partition("Mean reward")[0],
            None,
        ),
    },
    "nan": {
        "source code mentions memory": (
            HEALTHY + make_traceback(NAN_OBS, source="f()  # CUDA out of memory"),
            1,
        ),
        "after a non-fatal overflow": (OVERFLOW_WARNING + HEALTHY + make_traceback(NAN_OBS), 1),
        "after a non-fatal oom": (make_traceback(TORCH_OOM) + HEALTHY + make_traceback(NAN_OBS), 1),
        "overflow only after a non-finite loss": (
            make_iteration(loss="nan") + OVERFLOW_WARNING + make_traceback(NAN_OBS),
            1,
        ),
        "height field": (
            HEALTHY
            + "height field collision overflow, number of collisions >= 50\n"
            + make_traceback(NAN_OBS),
            1,
        ),
        "interrupted after a non-finite loss": (
            make_iteration(loss="-nan") + make_traceback("KeyboardInterrupt"),
            130,
        ),
        "error policy": (
            make_traceback("ValueError: NaN/Inf detected in observation 'actor/vel'"),
            1,
        ),
        "causes an invalid index": (
            HEALTHY + SANITIZE_WARNING + make_assertion("index out of bounds") + DEVICE_ASSERT,
            1,
        ),
        "assertion printed late": (
            HEALTHY + DEVICE_ASSERT + make_assertion("normal expects all elements of std >= 0.0"),
            1,
        ),
        "converted to an integer": (
            HEALTHY + make_traceback("ValueError: cannot convert float NaN to integer"),
            1,
        ),
        "worker exception": (
            make_traceback(
                "orchestrator.worker.errors.TrainingDiverged: The critic's weights are huge"
            ),
            1,
        ),
    },
    "overflow": {
        "at the start": (
            make_traceback("ValueError: njmax overflow (njmax must be >= 96)", BUILD),
            1,
        ),
        "then a nan loss without an exception": (
            HEALTHY + OVERFLOW_WARNING + make_iteration(899, loss="nan"),
            0,
        ),
        "then an illegal access": (
            HEALTHY
            + "broadphase overflow - please increase nconmax to 70 or naconmax to 9000\n"
            + make_traceback(ILLEGAL),
            1,
        ),
        "warnings flushed late": (HEALTHY + make_traceback(NAN_OBS) + OVERFLOW_WARNING, 1),
    },
    "gpu_fault": {
        "ecc": (
            HEALTHY
            + make_traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered"),
            1,
        ),
        "cleanup reports oom": (HEALTHY + make_traceback(ILLEGAL) + WARP_OOM, 1),
        "a handle fails afterwards": (
            "Warp CUDA error 719: unspecified launch failure\n"
            + make_traceback("RuntimeError: CUBLAS_STATUS_ALLOC_FAILED"),
            1,
        ),
        "warp finds no device": (
            NO_DRIVER + make_traceback("ValueError: Invalid device identifier: cuda:0", BUILD),
            1,
        ),
        "abort": (
            HEALTHY + "terminate called after throwing an instance of 'c10::Error'\n"
            "  what():  CUDA error: misaligned address\n",
            -6,
        ),
    },
    "disk_full": {
        "wandb's service crashes": (
            HEALTHY
            + "wandb: ERROR write: no space left on device\n"
            + make_traceback("BrokenPipeError: x", WANDB),
            1,
        ),
        "quota inside wandb": (
            make_traceback("OSError: [Errno 122] Disk quota exceeded: '/x/nan'", WANDB),
            1,
        ),
        "file size limit": (HEALTHY + make_traceback("OSError: [Errno 27] File too large"), 1),
        "SIGXFSZ": (HEALTHY, -25),
        "kernel cache": (
            START + "LLVM ERROR: IO failure on output stream: No space left on device\n",
            1,
        ),
        "the last save": (
            make_iteration(899)
            + make_traceback("RuntimeError: PytorchStreamWriter failed writing file data/3"),
            None,
        ),
    },
    "logger": {
        "network": (
            START
            + make_traceback(
                "requests.exceptions.SSLError: bad handshake", WANDB, "requests/api.py:post"
            ),
            1,
        ),
        "protobuf": (
            make_traceback(
                "ImportError: cannot import name 'Imports'", "wandb/proto/x.py:<module>"
            ),
            1,
        ),
        "waits at the prompt": (START + "wandb: Enter your choice: ", -15),
    },
    "bad_checkpoint": {
        "a shortened traceback": (
            make_traceback("EOFError: Ran out of input", "rl/runner.py:load"),
            1,
        ),
        "empty": (START + make_traceback("EOFError", LOAD), 1),
        "a web page": (make_traceback("_pickle.UnpicklingError: invalid load key, '<'.", LOAD), 1),
    },
    "config": {
        "a bound of inf": (START + make_traceback("ValueError: bad clip range (0, inf)", BUILD), 1),
        "a usage message": ("usage: train TASK [OPTIONS]\n", 2),
        "a valid checkpoint with unsupported classes": (
            make_traceback("_pickle.UnpicklingError: Weights only load failed.", LOAD)
            + "Unsupported global: GLOBAL task.Cfg\n",
            1,
        ),
        "missing checkpoint": (
            make_traceback(
                "FileNotFoundError: [Errno 2] No such file: '/CUDA out of memory/nan.pt'", LOAD
            ),
            1,
        ),
        "a term called nan": (START + make_traceback("KeyError: 'nan'", BUILD), 1),
        "a driver warning before a typo": (
            NO_DRIVER + make_traceback("NameError: name 'cfgg' is not defined", BUILD),
            1,
        ),
        "argparse": ("train: error: unrecognized arguments: --oom-kill --njmax 3\n", 2),
        "a misspelt artifact": (
            make_traceback("wandb.errors.CommError: artifact 'wlak:latest' not found", WANDB),
            1,
        ),
        "a late import": (
            HEALTHY + make_traceback("ModuleNotFoundError: No module named 'moviepy'"),
            1,
        ),
        "static tls": (
            make_traceback("ImportError: libgomp.so: cannot allocate memory in static TLS block"),
            1,
        ),
        "the first step": (
            START + make_traceback("RuntimeError: mat1 and mat2 shapes cannot be multiplied"),
            1,
        ),
        "syntax": (
            '  File "/t/task.py", line 3\n    x = (\n        ^\nSyntaxError: never closed\n',
            1,
        ),
        "a truncated motion file": (
            START + make_traceback("zipfile.BadZipFile: File is not a zip file", BUILD),
            1,
        ),
    },
    "unknown": {
        "a late bug under a nan metric": (
            make_iteration(metric="nan") + make_traceback("KeyError: 'stage'"),
            1,
        ),
        "a loss that recovered": (
            make_iteration(loss="inf") + HEALTHY + make_traceback("RuntimeError: odd"),
            1,
        ),
        "wandb only wraps print": (
            HEALTHY
            + make_traceback("BrokenPipeError: x", LEARN, "wandb/sdk/lib/console_capture.py:write"),
            1,
        ),
        "a wandb thread fails before a crash": (
            HEALTHY + "Exception in thread Net:\n" + make_traceback("OSError: x", WANDB),
            -11,
        ),
        "a time limit": (
            HEALTHY
            + "slurmstepd: error: *** JOB 5 ON n1 CANCELLED AT 03:00 DUE TO TIME LIMIT ***\n",
            -9,
        ),
        "a caught export failure": (
            HEALTHY + "[WARN] ONNX export failed: CUDA out of memory\n",
            -11,
        ),
        "ctrl-c": (HEALTHY + make_traceback("KeyboardInterrupt"), -2),
        "a late assertion": (
            HEALTHY
            + make_assertion("index out of bounds")
            + make_traceback("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"),
            1,
        ),
        "a training traceback without a log": (make_traceback("ValueError: bad stage"), 1),
    },
}
parametrize_cases = pytest.mark.parametrize(
    ("expected", "log", "exit_code"),
    [
        pytest.param(name, *case, id=f"{name}: {title}")
        for name, cases in CASES.items()
        for title, case in cases.items()
    ],
)
PREFIXES = (
    "",
    "[rank0]: ",
    " 3: ",
    "2031-05-06T07:08:09.123Z ",
    "[07:08:09] [default0]:",
    "2031-05-06 07:08:09,123:INFO:node-1[0]: ",
    "May 06 07:08:09 box train[41]: ",
)


@parametrize_cases
def test_root_cause_is_found_with_any_line_prefix(diagnose, expected, log, exit_code):
    for prefix in PREFIXES:
        wrapped = "".join(f"{prefix}{line}\r\n" for line in log.splitlines())
        diagnosis = diagnose(wrapped, exit_code=exit_code)
        assert diagnosis.failure_class == expected, prefix
        assert diagnosis.evidence and diagnosis.advice
        assert 0 < len(diagnosis.summary) <= 100


def test_unknown_prefix_is_inferred_from_traceback(diagnose):
    log = "".join(f"<job 7> {line}\n" for line in make_traceback("EOFError", LOAD).splitlines())
    assert diagnose(log, exit_code=1).failure_class == "bad_checkpoint"


@pytest.mark.parametrize("exit_code", [0, None])
def test_completed_run_has_no_failure(diagnose, exit_code):
    log = START + OVERFLOW_WARNING + SANITIZE_WARNING + make_iteration(899, metric="nan")
    log += "Exception ignored in: <function f>\n" + make_traceback(ILLEGAL)
    diagnosis = diagnose(log, exit_code=exit_code)
    assert diagnosis.failure_class == "unknown"
    assert "No failure was found" in diagnosis.advice


def test_evidence_is_the_root_cause_line(diagnose):
    diagnosis = diagnose(
        HEALTHY
        + make_traceback(TORCH_OOM)
        + CHAIN_SEPARATOR
        + make_traceback("RuntimeError: capture")
    )
    assert diagnosis.evidence == (TORCH_OOM.removeprefix("torch."),)


@pytest.mark.parametrize("values", ["NaN", "Inf", "NaN and Inf"])
@pytest.mark.parametrize(
    ("subject", "verb", "summary"),
    [
        ("observation group 'actor'", "contains", "NaN or Inf in the observation 'actor'"),
        ("rewards", "contain", "NaN or Inf in the rewards"),
        ("dones", "contain", "NaN or Inf in the dones"),
    ],
)
def test_rsl_rl_finiteness_check_is_classified_as_nan(diagnose, values, subject, verb, summary):
    """rsl_rl reports "NaN" up to 5.4, and any of the three from 5.5."""
    message = f"ValueError: The {subject} returned by the environment {verb} {values} values."
    for prefix in (START, HEALTHY):
        diagnosis = diagnose(prefix + make_traceback(message), exit_code=1)
        assert (diagnosis.failure_class, diagnosis.summary) == ("nan", summary)
