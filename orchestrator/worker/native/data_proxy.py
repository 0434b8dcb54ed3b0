"""A proxy for Warp's `Data`, whose arrays native MuJoCo keeps up to date."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import mujoco_warp as mjwarp
import numpy as np
import warp as wp

from orchestrator.worker.native.errors import UnsupportedTaskError

if TYPE_CHECKING:
    from mjbatch import Batch

STATE = (
    *("time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "userdata"),
    *("qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat"),
)
# Computed by every forward pass, with the same meaning and layout in both engines.
DERIVED = (
    *("qacc", "qacc_smooth", "act_dot", "sensordata", "xpos", "xquat", "xmat", "xipos", "ximat"),
    *("xanchor", "xaxis", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat", "cam_xpos"),
    *("cam_xmat", "light_xpos", "light_xdir", "subtree_com", "cdof", "cdof_dot", "cinert", "cvel"),
    *("crb", "M", "ten_length", "ten_velocity", "actuator_length", "actuator_velocity"),
    *("actuator_force", "qfrc_actuator", "qfrc_bias", "qfrc_spring", "qfrc_damper", "qfrc_fluid"),
    *("qfrc_gravcomp", "qfrc_passive", "qfrc_smooth", "qfrc_constraint"),
)
# Computed only when a sensor needs them, as these flags of Warp's model indicate.
DERIVED_FOR_SENSORS = {
    "sensor_rne_postconstraint": ("cacc", "cfrc_int", "cfrc_ext"),
    "sensor_subtree_vel": ("subtree_linvel", "subtree_angmom"),
}
DESCRIPTIONS = {"contact": "contact lists", "nacon": "contact lists", "efc": "constraint rows"}


def share_array(buffer: Callable[..., np.ndarray], name: str, like: wp.array) -> wp.array:
    """View the memory of mjbatch's `bind` or `expand` as a Warp array laid out as `like`."""
    layout = like.numpy()
    memory = buffer(name, np.float32) if layout.dtype == np.float32 else buffer(name)
    memory = memory.reshape(len(memory), *layout.shape[1:]).view(layout.dtype)
    return wp.array(memory, dtype=like.dtype, device="cpu", copy=False)


class DataProxy:
    """Binds a field when it is first read, since each bound field costs a copy per physics step."""

    def __init__(
        self, batch: "Batch", model: mjwarp.Model, layout: mjwarp.Data, refresh: Callable[[], None]
    ) -> None:
        self.nworld: int = batch.num_sims
        self.bound: list[str] = []
        self._batch = batch
        self._layout = layout
        self._refresh = refresh
        self._available = {*STATE, *DERIVED}
        for flag, names in DERIVED_FOR_SENSORS.items():
            if getattr(model, flag):
                self._available.update(names)

    def bind(self, names: Iterable[str]) -> None:
        """Share the fields with mjbatch, and compute their current values."""
        new = [name for name in names if name not in self.bound]
        for name in new:
            setattr(self, name, share_array(self._batch.bind, name, getattr(self._layout, name)))
            self.bound.append(name)
        if new:
            self._refresh()

    def __getattr__(self, name: str) -> wp.array | int:
        if name.startswith("_"):
            raise AttributeError(name)
        field = getattr(self._layout, name)
        if name in self._available:
            self.bind([name])
            return getattr(self, name)
        if isinstance(field, int) or (isinstance(field, wp.array) and name.startswith("flex")):
            return field  # Sizes, and arrays that are empty because flexes are rejected.
        description = DESCRIPTIONS.get(name, f"sim.data.{name}")
        raise UnsupportedTaskError(
            f"the task reads {description}, which native physics does not expose"
        )
