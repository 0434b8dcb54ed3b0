"""An mjlab recorder term that records each env's first episode and ignores the later ones."""

import math
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.envs.types import VecEnvObs
from mjlab.managers.recorder_manager import RecorderManager, RecorderTerm
from torch import Tensor

from orchestrator.worker.evaluation.metrics import NOT_FINITE, Episode

RECORDER_NAME = "evaluation"


class EpisodeRecorder(RecorderTerm):
    def start_batch(self, scored: Tensor) -> None:
        """Start recording the envs selected by the mask `scored`."""
        self.running = scored.clone()
        self._returns = torch.zeros(self.num_envs, dtype=torch.float64)
        self._lengths = torch.zeros(self.num_envs, dtype=torch.long)
        self._diverged = torch.zeros_like(scored)
        self._terminated = torch.zeros_like(scored)
        self._terminations: dict[int, list[str]] = {}
        self._metrics: dict[int, dict[str, float]] = {}

    def reset_metrics(self) -> None:
        """Discard the metrics accumulated during the settling phase."""
        self._env.metrics_manager.reset(torch.arange(self.num_envs))
        for values in _get_command_metrics(self._env).values():
            values[:] = 0

    def step_env(self, actions: Tensor) -> VecEnvObs:
        """Run one scored step. A non-finite action or `qpos` ends that env's episode."""
        qpos = self._env.sim.data.qpos  # type: ignore[attr-defined]
        finite = actions.isfinite().all(1) & qpos.isfinite().all(1)
        for index in (self.running & ~finite).nonzero().flatten().tolist():
            self._diverged[index] = True
            self._end_episode(index, [])
        was_running = self.running.clone()
        observations, rewards, *_ = self._env.step(actions.nan_to_num(0, 0, 0))
        self._returns += torch.where(was_running, rewards, 0)
        self._lengths += was_running
        return observations

    def record_pre_reset(self, env_ids: Tensor) -> None:
        """End the episodes of `env_ids` before the reset clears their metrics."""
        manager = self._env.termination_manager
        self._terminated |= self.running & manager.terminated
        for index in env_ids[self.running[env_ids]].tolist():
            fired = [name for name in manager.active_terms if manager.get_term(name)[index]]
            self._end_episode(index, fired)

    def finish_batch(self, timeouts: list[str], failures: dict[str, Tensor]) -> dict[int, Episode]:
        """Return the episodes by env index. Those still running end with the `timeouts` terms."""
        for index in self.running.nonzero().flatten().tolist():
            self._end_episode(index, timeouts)
        episodes = {}
        for index, terminations in sorted(self._terminations.items()):
            diverged = bool(self._diverged[index])
            names = [NOT_FINITE] if diverged else []
            names += [f"ends early by {name}" for name in terminations if name not in timeouts]
            names += [name for name, failed in failures.items() if failed[index]]
            measures = self._get_measures(index)
            if diverged:  # It would otherwise look like a low return without a termination.
                measures = dict.fromkeys(measures, math.nan)
            terminated = diverged or bool(self._terminated[index])
            episodes[index] = Episode(measures, list(dict.fromkeys(names)), terminated)
        return episodes

    def _get_measures(self, index: int) -> dict[str, float]:
        measures = {"return": self._returns[index].item()}
        measures["episode_length"] = float(self._lengths[index])
        for name in self._env.termination_manager.active_terms:
            measures[f"termination/{name}"] = float(name in self._terminations[index])
        return measures | self._metrics[index]

    def _end_episode(self, index: int, terminations: list[str]) -> None:
        self.running[index] = False
        self._terminations[index] = terminations
        logged = self._env.metrics_manager.reset(torch.tensor([index]))
        metrics = {name.removeprefix("Episode_Metrics/"): value for name, value in logged.items()}
        for name, values in _get_command_metrics(self._env).items():
            metrics[name] = values[index].float().mean()
        self._metrics[index] = {f"metric/{name}": float(value) for name, value in metrics.items()}


def get_recorder(env: ManagerBasedRlEnv) -> EpisodeRecorder:
    """Return the term `RECORDER_NAME`. mjlab 1.3 has no `RecorderManager.get_term`."""
    return cast(RecorderManager, env.recorder_manager).cfg[RECORDER_NAME].func


def list_measure_names(env: ManagerBasedRlEnv) -> list[str]:
    """Return the keys of `Episode.measures` for this env."""
    terminations = [f"termination/{name}" for name in env.termination_manager.active_terms]
    metrics = [*env.metrics_manager.active_terms, *_get_command_metrics(env)]
    return ["return", "episode_length", *terminations, *(f"metric/{name}" for name in metrics)]


def _get_command_metrics(env: ManagerBasedRlEnv) -> dict[str, Tensor]:
    return {
        f"{command}/{name}": values
        for command in env.command_manager.active_terms
        if (term := env.command_manager.get_term(command))
        for name, values in term.metrics.items()
    }
