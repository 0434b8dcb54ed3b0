"""Values that change in stages during training."""

from typing import TYPE_CHECKING, cast

import torch
from mjlab.envs import ManagerBasedRlEnv

if TYPE_CHECKING:
    from ..config.env_cfg import DuckEnvCfg

STEPS_PER_ITERATION = 24

Stages = tuple[tuple[int, float], ...]
"""Pairs of an iteration and the value from that iteration on."""


def make_stages(initial: float, later: dict[int, float] | None = None) -> Stages:
    """Return stages that start at `initial` and change at the iterations in `later`."""
    return tuple((start, float(value)) for start, value in ({0: initial} | (later or {})).items())


def get_env_cfg(env: ManagerBasedRlEnv) -> "DuckEnvCfg":
    """Return the env's config with its duck type."""
    return cast("DuckEnvCfg", env.cfg)


class StageValues:
    """The current `stages` and `starts` as device tensors. They begin at the last stage."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        self._cfg = cfg = get_env_cfg(env)
        self._host_values: list[float] = []
        self._values = torch.zeros(len(cfg.stages) + len(cfg.starts), device=env.device)
        self.by_name = dict(zip(cfg.stages, self._values, strict=False))
        self.start_weights = self._values[len(cfg.stages) :]
        self.update((cfg.last_curriculum_iteration() + 1) * STEPS_PER_ITERATION)

    def update(self, step: int) -> None:
        """Set the values of env step `step`. Copies to the device only when a stage begins."""
        cfg = self._cfg
        start_weights = [cfg.get_stage_value(stages, step) for stages in cfg.starts.values()]
        if sum(start_weights) <= 0:
            raise ValueError(f"every weight in env.starts is zero at step {step}: {cfg.starts}")
        values = [cfg.get_stage_value(stages, step) for stages in cfg.stages.values()]
        values += start_weights
        if values != self._host_values:
            self._host_values = values
            self._values.copy_(torch.tensor(values))


def apply_stages(env: ManagerBasedRlEnv, env_ids: object) -> dict[str, float]:
    """Curriculum term. It edits the reward manager's copy, so the config keeps full weights."""
    cfg = get_env_cfg(env)
    step = env.common_step_counter
    env.event_manager.get_term_cfg("duck").func.stages.update(step)
    weights = {}
    for name, stages in cfg.weight_stages.items():
        if cfg.rewards.get(name):
            weights[name] = cfg.rewards[name].weight * cfg.get_stage_value(stages, step)
            env.reward_manager.get_term_cfg(name).weight = weights[name]
    return weights
