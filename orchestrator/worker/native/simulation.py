"""mjlab's `Simulation` on mjbatch. Warp still computes ray casts and cameras."""

import copy
import os

import mujoco
import mujoco_warp as mjwarp
import torch
from mjlab.sim import Simulation
from mjlab.sim.sim_data import WarpBridge
from mjlab.utils.nan_guard import NanGuard

from orchestrator.worker.native.data_proxy import STATE, DataProxy
from orchestrator.worker.native.divergence import disable_log_file, step_and_mark_divergence
from orchestrator.worker.native.errors import UnsupportedTaskError
from orchestrator.worker.native.midphase import Midphase
from orchestrator.worker.native.model_proxy import ModelFields, ModelProxy

SPARSE_FROM_DOFS = 30
"""Sparse Jacobians are faster from this size, and with elliptic cones. MuJoCo's default is 60."""


def get_thread_count() -> int:
    """Return the number of CPUs that this process may use, capped by `OMP_NUM_THREADS`."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(cap)) if cap.isdigit() and int(cap) > 0 else cpus


class NativeSimulation(Simulation):
    """Overrides each method of `Simulation` that would run Warp's physics."""

    def _init_with_variants(self, *_: object) -> None:
        raise UnsupportedTaskError("the task has per-env meshes, which native physics cannot load")

    def _finish_init(self) -> None:
        from mjbatch import Batch  # Optional, so not needed to import this package.

        model = self._make_batch_model()
        self._midphase = Midphase(model)
        self.batch = Batch(model, self.num_envs, get_thread_count())
        self._fields = ModelFields(self.batch, self._wp_model)
        layout = mjwarp.make_data(self._mj_model, nworld=1, nconmax=1, njmax=1)
        self.data_proxy = DataProxy(self.batch, self._wp_model, layout, refresh=self.forward)
        self.data_proxy.bind([*STATE, "qacc", "sensordata"])

        self._wp_data = self.data_proxy
        self._data_bridge = WarpBridge(self.data_proxy)
        self._model_bridge = WarpBridge(self.wp_model, nworld=self.num_envs)
        self._sensor_context = None
        self.use_cuda_graph = False
        self.create_graph()
        self.nan_guard = NanGuard(self.cfg.nan_guard, self.num_envs, self._mj_model)

    def _make_batch_model(self) -> mujoco.MjModel:
        # Absent from mjlab 1.3, which also imports this module.
        from mjlab.viewer.model_sync import disable_model_sameframe_shortcuts

        model = copy.copy(self._mj_model)
        if model.nflex:
            raise UnsupportedTaskError("the task has flexes, which native physics does not expose")
        if model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_SLEEP:
            raise UnsupportedTaskError("the task lets bodies sleep, which native physics cannot")
        # Otherwise a diverged env is silently reset to the origin.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
        # Warp solves to a tolerance that float32 can reach; a tighter one only costs time.
        model.opt.tolerance = self._wp_model.opt.tolerance.numpy()[0]
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # One solve, as on Warp.
        elliptic = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC
        if self.cfg.mujoco.jacobian == "auto" and (elliptic or model.nv >= SPARSE_FROM_DOFS):
            model.opt.jacobian = mujoco.mjtJacobian.mjJAC_SPARSE
        disable_model_sameframe_shortcuts(model)
        return model

    @property
    def wp_model(self) -> mjwarp.Model:
        return ModelProxy(self._wp_model, self._fields)

    def expand_model_fields(self, fields: tuple[str, ...]) -> None:
        if unknown := [name for name in fields if not hasattr(self._mj_model, name)]:
            raise ValueError(f"Fields not found in model: {unknown}")
        for name in fields:
            self._fields.expand(name)
        self._expanded_fields.update(fields)
        self._model_bridge.clear_cache()
        if fields and self._sensor_context is not None:
            self._sensor_context.recreate(self._mj_model, self._expanded_fields)

    def recompute_constants(self, level: object = None) -> None:
        """Recompute every constant of the envs that changed, whatever `level` requests."""
        self._fields.propagate_writes()
        stale = self._fields.find_stale_envs()
        if not stale.any():
            return
        with disable_log_file():
            self.batch.set_const(stale)
        self._fields.mark_constants_current()
        # `set_const` enables the same-frame shortcuts, which would ignore a later offset.
        for kind in ("body", "geom", "site"):
            self.batch.expand(f"{kind}_sameframe")[stale] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE

    def step(self) -> None:
        self._fields.propagate_writes()
        with self.nan_guard.watch(self.data), disable_log_file():
            step_and_mark_divergence(self.batch)

    def forward(self) -> None:
        self._fields.propagate_writes()
        self._midphase.disable_where_unsafe(self.batch, self._fields.per_env)
        with disable_log_file():
            self.batch.forward()

    def reset(self, env_ids: torch.Tensor | None = None) -> None:
        mask = torch.zeros(self.num_envs, dtype=torch.bool)
        mask[slice(None) if env_ids is None else env_ids] = True
        self._fields.propagate_writes()
        # A reset applies pending writes, such as a push, to the new state, so reset twice.
        with disable_log_file():
            self.batch.reset(mask.numpy())
            self.batch.reset(mask.numpy())

    def sense(self) -> None:
        with self._fields.pause_watching():
            super().sense()
