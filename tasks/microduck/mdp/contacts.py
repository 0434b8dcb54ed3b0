"""Contact sensors, read directly from the simulation.

mjlab caches each sensor's first reading after a physics step. Some readings would then precede the
step's last forward pass and some follow it, so their counts could not be compared.
"""

from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.sensor import ContactSensor
from mjlab.sim.sim_data import WarpBridge
from torch import Tensor


class Contacts:
    def __init__(self, env: ManagerBasedRlEnv) -> None:
        self._data = cast(WarpBridge, env.sim.data)
        self._columns: dict[tuple[str, str], Tensor] = {}
        for name, sensor in env.scene.sensors.items():
            if not isinstance(sensor, ContactSensor):
                continue
            for field in sensor.cfg.fields:
                slots = [
                    env.sim.mj_model.sensor(f"{name}_{primary}_{field}")
                    for primary in sensor.primary_names
                ]
                columns = [int(slot.adr[0]) + i for slot in slots for i in range(slot.dim[0])]
                self._columns[name, field] = torch.tensor(columns, device=env.device)

    def get_counts(self, sensor_name: str) -> Tensor:
        """Return contact counts as [envs, primaries]."""
        return self._data.sensordata.index_select(1, self._columns[sensor_name, "found"])

    def get_forces(self, sensor_name: str) -> Tensor:
        """Return net forces as [envs, primaries, 3]."""
        columns = self._columns[sensor_name, "force"]
        return self._data.sensordata.index_select(1, columns).unflatten(1, (-1, 3))
