"""The three command blocks of the observation: `twist`, `head` and `body`."""

from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.command_manager import CommandTerm, CommandTermCfg
from torch import Tensor

from .masks import EnvSelection, assign_where, to_mask
from .robot_state import get_stage
from .shaping import sample_uniform

NEVER = (1e9, 1e9)
"""A `resampling_time_range` for a command that is sampled only at a reset."""

# An input that a skill ignores gets a little noise, where the runtime may send a value there.
TWIST_NOISE = (0.01, 0.01, 0.05)
BODY_NOISE = (0.005, 0.005, 0.005, 0.05, 0.05, 0.05)
HEAD_RANGE = (1.10, 1.10, 1.40, 0.31)


class Command(CommandTerm):
    """Samples a `setpoint`, and passes it through the runtime's filter to the policy."""

    cfg: "CommandCfg"
    size: ClassVar[int | None] = None
    """Of the observed command, if it differs from the setpoint's."""

    def __init__(self, cfg: "CommandCfg", env: ManagerBasedRlEnv) -> None:
        super().__init__(cfg, env)
        self.limits = torch.tensor(cfg.limits, device=self.device)
        self.setpoint = torch.zeros(self.num_envs, len(cfg.limits), device=self.device)
        self._command = self.setpoint.new_zeros(self.num_envs, self.size or len(cfg.limits))
        self._is_pinned = False

    @property
    def command(self) -> Tensor:
        return self._command

    def pin(self, *values: float | Tensor) -> None:
        """Fix the setpoint at `values`, padded with zeros, until `unpin`."""
        self._is_pinned = True
        self.setpoint.zero_()
        for index, value in enumerate(values):
            self.setpoint[:, index] = value

    def unpin(self) -> None:
        """Resume sampling."""
        self._is_pinned = False

    def sample_setpoint(self) -> Tensor:
        """Return a new setpoint for every env."""
        setpoint = sample_uniform(self.setpoint) * self.limits
        if self.cfg.share_stage:
            setpoint *= get_stage(self._env, self.cfg.share_stage)
        return setpoint

    def encode_setpoint(self) -> Tensor:
        """Return the unfiltered command for the current setpoint."""
        return self.setpoint

    def reset(self, env_ids: EnvSelection) -> dict[str, float]:
        mask = to_mask(self._env, env_ids)
        self._resample_command(mask)
        assign_where(mask, self._command, 0.0)
        return {}

    def compute(self, dt: float | Tensor, env_ids: Tensor | None = None) -> None:
        if env_ids is None and self.cfg.resampling_time_range != NEVER:
            self.time_left -= dt
            self._resample_command(self.time_left <= 0)
        self._update_command(env_ids)

    def _resample_command(self, mask: Tensor) -> None:
        duration = sample_uniform(self.time_left, *self.cfg.resampling_time_range)
        assign_where(mask, self.time_left, duration)
        if not self._is_pinned:
            assign_where(mask, self.setpoint, self.sample_setpoint())

    def _update_command(self, env_ids: Tensor | None) -> None:
        command = self.encode_setpoint()
        if self.cfg.filter_weight < 1:
            command = self._command.lerp(command, self.cfg.filter_weight)
        if self.cfg.rate_limit is not None:
            max_change = self.cfg.rate_limit * self._env.step_dt
            previous = self._command[:, :1]
            first = command[:, :1].clamp(previous - max_change, previous + max_change)
            command = torch.cat((first, command[:, 1:]), dim=1)
        if env_ids is None:
            self._command.copy_(command)
        else:
            assign_where(to_mask(self._env, env_ids), self._command, command)

    def _update_metrics(self) -> None:
        """No metrics: mjlab would synchronize with the GPU to read each at every reset."""


@dataclass(kw_only=True)
class CommandCfg(CommandTermCfg):
    resampling_time_range: tuple[float, float] = (2.0, 5.0)
    limits: tuple[float, ...]
    """Each element is sampled within plus or minus its limit."""
    share_stage: str = ""
    """The entry of `env.stages` that gives the fraction of `limits` in use."""
    filter_weight: float = 1.0
    """Weight of the new value in the runtime's low-pass filter. 1 disables it."""
    rate_limit: float | None = None
    """Largest change of the first element per second."""

    term_class: ClassVar[type[Command]] = Command
    mirror_map: ClassVar[tuple[int, ...] | None] = None
    """Replaces the default of symmetry.py for this command."""

    def build(self, env: ManagerBasedRlEnv) -> Command:
        return self.term_class(self, env)


class HeadCommand(Command):
    """Mostly small or zero, as an operator's commands are."""

    def sample_setpoint(self) -> Tensor:
        bucket = sample_uniform(self.setpoint[:, :1], 0, 1)
        magnitude = torch.where(bucket < 0.85, 0.65, 1.0) * (bucket > 0.35)
        return super().sample_setpoint() * magnitude


@dataclass(kw_only=True)
class HeadCommandCfg(CommandCfg):
    limits: tuple[float, ...] = HEAD_RANGE
    share_stage: str = "head_range"
    term_class = HeadCommand


def get_command_term(env: ManagerBasedRlEnv, name: str) -> Command:
    """Return the command term `name` with its duck type."""
    return cast(Command, env.command_manager.get_term(name))


def make_zero_command_cfg(size: int) -> CommandCfg:
    """Return the config of a command that is always zero."""
    return CommandCfg(limits=(0.0,) * size, resampling_time_range=NEVER)
