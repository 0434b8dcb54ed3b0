"""GPU readings through NVML. They are per device, because a container hides other processes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pynvml

GIB = 2**30


class GpuUnavailableError(Exception):
    """NVML cannot find or query the GPU."""


@dataclass(frozen=True)
class GpuReading:
    used: int
    total: int
    unified: bool = False
    """The GPU has no dedicated memory, so `used` and `total` describe system memory."""
    load: int | None = None
    temperature: int | None = None

    @property
    def occupied(self) -> bool:
        """More memory is in use than a desktop or the operating system accounts for."""
        return self.used > (0.3 * self.total if self.unified else max(1.5 * GIB, 0.1 * self.total))


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str = ""
    label: str = "GPU"
    """Includes its nvidia-smi index."""

    @classmethod
    def find(cls, identifier: str) -> "Gpu":
        """Return the GPU with this index, UUID or UUID prefix."""
        try:
            pynvml.nvmlInit()
            handle = _get_handle(identifier)
            uuid = pynvml.nvmlDeviceGetUUID(handle)
            index = _query(pynvml.nvmlDeviceGetIndex, handle)
            label = uuid[:12] if index is None else f"GPU {index}"
            return cls(uuid, pynvml.nvmlDeviceGetName(handle), label)
        except pynvml.NVMLError as error:
            raise GpuUnavailableError(f"NVML: {error}") from None

    def read(self) -> GpuReading:
        """Return a reading, or raise GpuUnavailableError if the GPU is lost or faulty."""
        try:
            try:
                handle = pynvml.nvmlDeviceGetHandleByUUID(self.uuid)
            except pynvml.NVMLError:
                # Not yet initialised, or the driver has been reloaded since.
                with suppress(pynvml.NVMLError):
                    pynvml.nvmlShutdown()
                pynvml.nvmlInit()
                handle = pynvml.nvmlDeviceGetHandleByUUID(self.uuid)
            memory = _query(pynvml.nvmlDeviceGetMemoryInfo, handle)
            rates = _query(pynvml.nvmlDeviceGetUtilizationRates, handle)
            celsius = _query(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU)
        except pynvml.NVMLError as error:
            raise GpuUnavailableError(f"NVML: {error}") from None
        load = rates.gpu if rates else None
        if memory:
            return GpuReading(memory.used, memory.total, False, load, celsius)
        import psutil

        system = psutil.virtual_memory()
        return GpuReading(system.total - system.available, system.total, True, load, celsius)

    def get_error(self) -> str | None:
        """Return why the GPU cannot be read, or None."""
        try:
            self.read()
        except GpuUnavailableError as error:
            return str(error)
        return None

    def try_read(self) -> GpuReading | None:
        """Return a reading, or None if the GPU is lost or faulty."""
        try:
            return self.read()
        except GpuUnavailableError:
            return None


def _get_handle(identifier: str) -> object:
    if identifier.isdecimal():
        return pynvml.nvmlDeviceGetHandleByIndex(int(identifier))
    for index in range(pynvml.nvmlDeviceGetCount()):
        with suppress(pynvml.NVMLError):  # A different GPU may be faulty.
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            if pynvml.nvmlDeviceGetUUID(handle).startswith(identifier):
                return handle
    return pynvml.nvmlDeviceGetHandleByUUID(identifier)  # A MIG slice.


def _query(function: Callable[..., Any], *arguments: object) -> Any:
    """Call an NVML function. Return None if this GPU or container does not support it."""
    try:
        return function(*arguments)
    except pynvml.NVMLError as error:
        unsupported_codes = (
            pynvml.NVML_ERROR_NOT_SUPPORTED,
            pynvml.NVML_ERROR_NO_PERMISSION,
            pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
            pynvml.NVML_ERROR_INVALID_ARGUMENT,
        )
        if error.value not in unsupported_codes:
            raise
        return None
