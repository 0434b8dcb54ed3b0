"""Records, on the CPU, what decides whether tensor code can be captured as a CUDA graph."""

import contextlib
import sys
from dataclasses import dataclass, field

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# mjlab's array wrapper only forwards its caller's operation.
FORWARDING_FILES = ("/torch/", "/sim/sim_data.py", __file__)


@dataclass
class OpTrace:
    syncs: set[str] = field(default_factory=set)
    """The file and line of each operation that would make Python wait for a GPU."""
    ops: list[tuple] = field(default_factory=list)
    """The caller, name, tensor shapes and scalar arguments of every operation."""


def _is_sync(name, args, batch_sizes):
    if "index_put" in name and args[2].ndim == 0:
        return True  # A scalar is copied to the device.
    if "index" in name and isinstance(args[1], list | tuple):
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    if "lift_fresh" in name:
        return args[0].ndim > 0  # A list is copied to the device.
    if name in ("aten.select.int", "aten.unbind.int"):
        return args[1:2] in ((), (0,)) and len(args[0]) in batch_sizes  # A loop over envs.
    return any(word in name for word in ("_local_scalar", "nonzero", "masked_select"))


def _scatters_scalar(target, index, value):
    """Before 2.15, torch copies the scalar to the device."""
    indices = index if isinstance(index, tuple) else (index,)
    return not torch.is_tensor(value) and any(map(torch.is_tensor, indices))


def _get_caller():
    frame = sys._getframe()
    while any(part in frame.f_code.co_filename for part in FORWARDING_FILES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@contextlib.contextmanager
def trace_ops(batch_sizes):
    trace = OpTrace()

    class KernelMode(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            caller = _get_caller()
            leaves = tree_leaves((args, kwargs))
            trace.ops.append((caller, str(func), [getattr(x, "shape", x) for x in leaves]))
            if _is_sync(str(func), args, batch_sizes):
                trace.syncs.add(caller)
            return func(*args, **(kwargs or {}))

    class HostCopyMode(TorchFunctionMode):
        """On the CPU these calls reach no kernel."""

        def __torch_function__(self, func, types, args=(), kwargs=None):
            is_copy = func.__name__ in ("cpu", "numpy", "tolist", "__array__")
            if is_copy or (func.__name__ == "__setitem__" and _scatters_scalar(*args)):
                trace.syncs.add(_get_caller())
            return func(*args, **(kwargs or {}))

    with KernelMode(), HostCopyMode():
        yield trace
