"""Builds an mjlab env on native physics, after verifying that the task can run on it."""

import contextlib
import copy
import importlib.util
import io
from typing import cast
from unittest import mock

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, manager_based_rl_env

from orchestrator.worker.compat import NATIVE_PHYSICS_ERROR
from orchestrator.worker.native.errors import UnsupportedTaskError
from orchestrator.worker.native.simulation import NativeSimulation

ELAPSED_SECONDS = 1e9
"""Long enough to trigger every interval event."""


def make_env(env_cfg: ManagerBasedRlEnvCfg) -> ManagerBasedRlEnv:
    """Return the task's env on the CPU, or raise `UnsupportedTaskError`."""
    if NATIVE_PHYSICS_ERROR:
        raise UnsupportedTaskError(NATIVE_PHYSICS_ERROR)
    if importlib.util.find_spec("mjbatch") is None:
        raise UnsupportedTaskError("mjbatch is not installed (pip install 'mjlab-queue[cpu]')")
    fields_read = _probe_task(env_cfg)
    env = _build_env(env_cfg)
    cast(NativeSimulation, env.sim).data_proxy.bind(fields_read)
    return env


def _build_env(env_cfg: ManagerBasedRlEnvCfg) -> ManagerBasedRlEnv:
    # The env takes no simulation as an argument, so the class is patched during construction.
    with mock.patch.object(manager_based_rl_env, "Simulation", NativeSimulation):
        return ManagerBasedRlEnv(env_cfg, device="cpu")


def _probe_task(env_cfg: ManagerBasedRlEnvCfg) -> list[str]:
    """Run every term once in a small temporary env, and return the data fields that they read."""
    cfg = copy.deepcopy(env_cfg)
    cfg.scene.num_envs = min(cfg.scene.num_envs, 2)
    cfg.auto_reset = True
    cfg.recorders = {}
    cfg.sim.nan_guard.enabled = False
    for reward in filter(None, cfg.rewards.values()):
        reward.weight = reward.weight or 1.0  # A curriculum may enable it later.
    with contextlib.redirect_stdout(io.StringIO()), contextlib.closing(_build_env(cfg)) as env:
        env.reset()
        env.step(torch.zeros(env.action_space.shape))
        if "interval" in env.event_manager.available_modes:
            env.event_manager.apply(mode="interval", dt=ELAPSED_SECONDS)
        env.reset()
        return cast(NativeSimulation, env.sim).data_proxy.bound
