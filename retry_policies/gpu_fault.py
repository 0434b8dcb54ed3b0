"""An illegal access, a launch failure, a lost or faulty GPU, or an unusable driver."""

import re

from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.core.limits import count_failures_without_progress
from retry_policies.records import Decision, Diagnosis, History

ADVICE = (
    "Check the GPU with nvidia-smi and `dmesg | grep -i xid`; a lost GPU or an updated driver "
    "needs a reboot. Then resume. If a healthy GPU fails at the same step each time, run with "
    "CUDA_LAUNCH_BLOCKING=1 to find the kernel."
)
# The queue does not pause for a healthy GPU, and the task is then the probable cause.
MAX_FAULTS_ON_HEALTHY_GPU = 5

_FAULT = re.compile(
    r"illegal memory access|an illegal instruction was|misaligned address|hardware stack error"
    r"|unspecified launch failure|launch timed out|uncorrectable (?:ECC|NVLink)[\w ]{0,10}error"
    r"|fallen off the bus|GPU is lost|GpuIsLost|GPU requires reset|NVRM: Xid"
    r"|(?<=CUDA error: )unknown error|CUDA error 999|CUDA unknown error|unhandled cuda error"
    r"|CUDA_ERROR_(?:ILLEGAL\w+|LAUNCH_FAILED|UNKNOWN|ECC\w+)|CU(?:BLAS|DNN)_STATUS_EXECUTION_FAILED"
    r"|busy or unavailable|Unable to determine the device handle|invalid program counter"
    r"|(?<=CUDA driver error: )unknown error|CUBLAS_STATUS_INTERNAL_ERROR"
)
_DRIVER = re.compile(
    r"no NVIDIA driver|NVIDIA driver on your system is too old|driver version is insufficient"
    r"|[Dd]river/library version mismatch|forward compatibility was attempted|CUDA_ERROR_NO_DEVICE"
    r"|unsupported display driver|No CUDA GPUs are available|no CUDA-capable device"
    r"|error from cudaGetDeviceCount|CUDA driver initialization failed|system not yet initialized"
    r"|CUDA error(?: 3)?: initialization error|libcuda\.so[.\d]*: cannot open|Driver Not Loaded"
    r"|communicate with the NVIDIA driver|CUDA driver (?:not found|not available)"
    r"|Failed to initialize NVML|[Ii]nsufficient CUDA driver|compiled with an unsupported toolchain"
    r"|Can't initialize NVML|nvmlInit.{0,20}ASSERT FAILED|CUDA devices not available"
)
_GPU_KEYWORD = re.compile(r"(?<!compiled with )\b(?:cuda|gpus?)\b", re.I)
_SELECT_GPUS_FRAME = re.compile(r" in select_gpus$")
_CPU_RUN_NOTICE = re.compile(r"CUDA (?:driver|devices) not|Can't initialize NVML")


def recognise(clue: Clue, evidence: Evidence) -> str | Finding | None:
    """Match a CUDA fault, a driver error, or a failure to find a GPU."""
    if clue.error is None and evidence.observed.device == "cpu":
        return None
    if fault := _FAULT.search(clue.words):
        return f"The GPU reported a fault: {fault[0]}"
    # A run without a driver may continue on the CPU, so a driver error must be an exception.
    if clue.error is None:
        return None
    if driver := _DRIVER.search(clue.words):
        return f"The GPU driver is unusable: {driver[0]}"
    lines = evidence.find_lines(_DRIVER) + evidence.find_lines(_FAULT)
    is_selection_error = clue.has_error_type("IndexError") and clue.has_frame(_SELECT_GPUS_FRAME)
    if is_selection_error or (lines and _GPU_KEYWORD.search(clue.words)):
        return Finding("No working GPU was found", (*lines, clue.text))
    return None


def suspect(evidence: Evidence) -> Finding | None:
    """Match an unhealthy GPU reading, or a driver message before the first iteration."""
    if evidence.observed.gpu_healthy is False and evidence.observed.device != "cpu":
        return Finding("The GPU is lost or faulty")
    if evidence.errors or evidence.log.iteration is not None or evidence.observed.stalled:
        return None
    lines = [line for line in evidence.find_lines(_DRIVER) if not _CPU_RUN_NOTICE.search(line)]
    if lines and not evidence.is_supervised and not evidence.signal:
        return Finding("The GPU driver is unusable", tuple(lines))
    return None


def decide(diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
    """Wait for a healthy GPU and resume, without counting the attempt."""
    remedies = history.last.remedies
    count = count_failures_without_progress(history)
    if evidence.observed.gpu_healthy is not False and count >= MAX_FAULTS_ON_HEALTHY_GPU:
        reason = f"Gave up after {count} faults without progress on a GPU reported as healthy"
        return Decision("give_up", reason, remedies, spends_attempt=False)
    reason = "Resuming once the GPU is healthy"
    return Decision("retry", reason, remedies, wait_for="gpu_health", spends_attempt=False)
