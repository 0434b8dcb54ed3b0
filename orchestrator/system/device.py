"""Device selection. An unusable GPU is an error, never a fallback to the CPU."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import UserError
from orchestrator.state.paths import Workspace
from orchestrator.state.workspace import KnownGpu

if TYPE_CHECKING:
    from orchestrator.system.gpu import Gpu

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR_ID = "0x10de"
_DISPLAY_CLASS_PREFIX = "0x03"


def select_gpu(workspace: Workspace, requested: str | None) -> "Gpu | None":
    """Return the GPU for the `--device` value `requested`, or None for the CPU."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    first = (visible or "").split(",")[0].strip()
    hidden = visible is not None and (not first or first.startswith("-") or first == "NoDevFiles")
    if requested == "cpu" or (hidden and requested != "cuda"):
        return None
    from orchestrator.system.gpu import Gpu, GpuUnavailableError

    try:
        return Gpu.find("0" if hidden or not first else first)
    except GpuUnavailableError as error:
        if requested == "cuda":
            problem = "no usable NVIDIA GPU was found"
        elif known := KnownGpu.read(workspace.known_gpu):
            problem = f"this workspace has trained on {known.name}, which was not found"
        elif _has_nvidia_hardware():
            problem = "this machine has an NVIDIA GPU, but it cannot be used"
        else:
            return None
        setting = f" with CUDA_VISIBLE_DEVICES={visible}" if visible else ""
        raise UserError(
            f"{problem}{setting} ({error}). Check the driver with nvidia-smi, "
            "or pass --device cpu to train on the CPU."
        ) from None


def parse_gpu_list(raw_value: str) -> list["Gpu"]:
    """Return the GPUs of a `--gpus` value. Indices are relative to CUDA_VISIBLE_DEVICES."""
    from orchestrator.system.gpu import Gpu, GpuUnavailableError

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(",", " ").split()
    gpus: dict[str, Gpu] = {}
    for token in raw_value.replace(",", " ").split():
        try:
            gpu = Gpu.find(visible[int(token)] if visible and token.isdecimal() else token)
        except IndexError:
            raise UserError(f"--gpus: CUDA_VISIBLE_DEVICES has no GPU {token}") from None
        except GpuUnavailableError as error:
            raise UserError(
                f"GPU '{token}' cannot be used ({error}); select another with --gpus or --device"
            ) from None
        if gpus.setdefault(gpu.uuid, gpu) is not gpu:
            raise UserError(f"--gpus names {gpu.label} twice")
    if not gpus:
        raise UserError(f"--gpus takes indices or UUIDs, such as 0,1, not {raw_value!r}")
    return list(gpus.values())


def _has_nvidia_hardware() -> bool:
    for device in PCI_DEVICES.glob("*"):
        with suppress(OSError):
            is_nvidia = (device / "vendor").read_text().strip() == _NVIDIA_VENDOR_ID
            if is_nvidia and (device / "class").read_text().startswith(_DISPLAY_CLASS_PREFIX):
                return True
    return False
