"""A proxy for Warp's `Model`: a write to it either reaches native MuJoCo or raises."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import mujoco_warp as mjwarp
import numpy as np
import warp as wp

from orchestrator.worker.native.data_proxy import share_array
from orchestrator.worker.native.errors import UnsupportedTaskError

if TYPE_CHECKING:
    from mjbatch import Batch

# Rewritten often, and no constant is derived from them.
INDEPENDENT_FIELDS = {"dof_frictionloss", "dof_damping", "geom_friction", "geom_rgba"}


class ModelFields:
    """Per-env fields share their memory with mjbatch. The others are watched for writes."""

    def __init__(self, batch: "Batch", model: mjwarp.Model) -> None:
        self.per_env: dict[str, np.ndarray] = {}
        """Every field that the batch holds for each env."""
        self._batch = batch
        self._model = model
        self._shared: set[str] = set()
        self._watched: dict[str, tuple[wp.array, np.ndarray, bytes]] = {}
        self._watching = True
        self._at_last_recompute: dict[str, np.ndarray] = {}

    def expand(self, name: str) -> None:
        """Give each env its own copy of the field."""
        if name in self._shared:
            return
        setattr(self._model, name, self._copy_to_every_env(name, getattr(self._model, name, None)))
        self._shared.add(name)
        self._watched.pop(name, None)

    def watch(self, name: str, field: wp.array) -> None:
        """Snapshot an unexpanded field, to detect later writes."""
        if self._watching and field.size and name not in self._shared and name not in self._watched:
            values = field.numpy()
            self._watched[name] = (field, values, values.tobytes())

    @contextlib.contextmanager
    def pause_watching(self) -> Iterator[None]:
        """Watch no new field during read-only code, to avoid comparing meshes at every step."""
        self._watching = False
        try:
            yield
        finally:
            self._watching = True

    def propagate_writes(self) -> None:
        """Apply each write to an unexpanded field to every env, as Warp does."""
        for name, (field, values, snapshot) in self._watched.items():
            if (current := values.tobytes()) != snapshot:
                self._copy_to_every_env(name, field)
                self._watched[name] = (field, values, current)

    def find_stale_envs(self) -> np.ndarray:
        """Return a mask of the envs whose model has changed since `mark_constants_current`."""
        stale = np.zeros(self._batch.num_sims, dtype=bool)
        for name in self.per_env.keys() - INDEPENDENT_FIELDS:
            changed = self.per_env[name] != self._at_last_recompute.get(name, np.nan)
            stale |= changed.any(axis=tuple(range(1, changed.ndim)))
        return stale

    def mark_constants_current(self) -> None:
        """Snapshot the fields that constants are derived from."""
        names = self.per_env.keys() - INDEPENDENT_FIELDS
        self._at_last_recompute = {name: self.per_env[name].copy() for name in names}

    def _copy_to_every_env(self, name: str, field: wp.array | None) -> wp.array:
        message = f"the task changes sim.model.{name}, which native physics cannot"
        if field is None or not getattr(field, "_is_batched", False):
            raise UnsupportedTaskError(message)
        try:
            shared = share_array(self._batch.expand, name, field)
        except ValueError as error:  # Only Warp has this field.
            raise UnsupportedTaskError(message) from error
        self.per_env[name] = shared.numpy()
        self.per_env[name][:] = field.numpy()
        return shared


class ModelProxy:
    """Watches each array that is read from the model, or from its `opt` or `stat`."""

    _fields: ModelFields

    def __init__(self, struct: object, fields: ModelFields) -> None:
        vars(self).update(_struct=struct, _fields=fields)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._struct, name)
        if name in ("opt", "stat"):
            return ModelProxy(value, self._fields)
        if isinstance(value, wp.array):
            self._fields.watch(name, value)
        return value

    def __setattr__(self, name: str, value: object) -> None:
        raise UnsupportedTaskError(f"the task assigns model.{name}, which native physics cannot")

    def __dir__(self) -> list[str]:
        return dir(self._struct)  # mjlab's bridge looks here for arrays to wrap.
