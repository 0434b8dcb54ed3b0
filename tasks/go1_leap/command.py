"""The leap's command term, which also sets the initial state and tracks the leap's phase.

Every episode faces along the world's x axis. No observation depends on the heading.
"""

from dataclasses import dataclass
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers import CommandTerm, CommandTermCfg
from mjlab.utils.lab_api.math import sample_uniform
from torch import Tensor

from .._acrobatics import read_stance

FEET = ("FR", "FL", "RR", "RL")
GRAVITY = 9.81
STAND_HEIGHT = 0.278
MIN_FLIGHT_RISE = 0.05


@dataclass(kw_only=True)
class LeapCommandCfg(CommandTermCfg):
    resampling_time_range: tuple[float, float] = (1e9, 1e9)
    heights: tuple[float, float] = (0.15, 0.3)
    """Range of the trunk's rise above `STAND_HEIGHT`, in metres."""
    distances: tuple[float, float] = (0.2, 0.6)
    """Range of the feet's displacement from take-off to landing, in metres."""
    flying_starts: float = 0.3
    """Fraction of episodes that start in flight, so that the landing is learned first."""

    def build(self, env: ManagerBasedRlEnv) -> "LeapCommand":
        return LeapCommand(self, env)


class LeapCommand(CommandTerm):
    cfg: LeapCommandCfg

    def __init__(self, cfg: LeapCommandCfg, env: ManagerBasedRlEnv) -> None:
        super().__init__(cfg, env)
        self.robot = env.scene["robot"]
        self._site_ids = self.robot.find_sites(FEET, preserve_order=True)[0]
        self._low, self._high = torch.tensor((cfg.heights, cfg.distances), device=self.device).T
        self._forward = torch.tensor((1.0, 0.0), device=self.device)
        self._command = torch.zeros(self.num_envs, 2, device=self.device)
        self._take_off_positions = self._command.new_zeros(self.num_envs, 4, 2)
        self._landing_positions = torch.zeros_like(self._take_off_positions)
        self.flown = self._command.new_zeros(self.num_envs, dtype=torch.bool)
        self.landed = self.flown.new_zeros(self.num_envs, 4)
        self.max_rise = self._command.new_zeros(self.num_envs)
        self.launch_score = torch.zeros_like(self.max_rise)
        self.launch_score_gain = torch.zeros_like(self.max_rise)
        # Not derived from `episode_length_buf`, which is randomised when training starts.
        self.ground_seconds = torch.zeros_like(self.max_rise)

    @property
    def command(self) -> Tensor:
        return self._command

    def compute_errors(self) -> Tensor:
        """Return the height and distance errors. A run-up does not count as distance."""
        displacement = (self._landing_positions - self._take_off_positions).mean(1)
        distance_error = (displacement - self._command[:, 1:] * self._forward).norm(dim=1)
        return torch.stack(((self.max_rise - self._command[:, 0]).abs(), distance_error), dim=1)

    def get_foot_positions(self) -> Tensor:
        """Return the feet's world x and y as [envs, 4, 2]."""
        return self.robot.data.site_pos_w[:, self._site_ids, :2]

    def get_target_offset(self) -> Tensor:
        """Return the world x and y from the trunk to the landing target."""
        target = self._env.scene.env_origins[:, :2] + self._command[:, 1:] * self._forward
        return target - self.robot.data.root_link_pos_w[:, :2]

    def _resample_command(self, env_ids: Tensor) -> None:
        count = len(env_ids)
        self._command[env_ids] = sample_uniform(self._low, self._high, (count, 2), self.device)
        height, distance = self._command[env_ids].unbind(1)
        flying = torch.rand_like(height) < self.cfg.flying_starts
        # The phase is -1 at take-off, 0 at the apex and 1 at landing.
        phase = torch.where(flying, sample_uniform(-0.8, 0.8, count, self.device), -1.0)
        rise_seconds = (2 * height / GRAVITY).sqrt()
        state = self.robot.data.default_root_state[env_ids]
        state[:, :2] = self._env.scene.env_origins[env_ids, :2]
        state[:, 0] += distance * (phase + 1) / 2
        state[:, 2] += height * (1 - phase.square()) + 0.003
        state[:, 7] = flying * distance / (2 * rise_seconds)
        state[:, 9] = flying * -phase * GRAVITY * rise_seconds
        self.robot.write_root_state_to_sim(state, env_ids)
        joints = self.robot.data.default_joint_pos[env_ids]
        self.robot.write_joint_position_to_sim(joints, env_ids=env_ids)
        self.flown[env_ids] = flying
        self.landed[env_ids] = False
        self.max_rise[env_ids] = height * (flying & (phase > 0))
        self.launch_score[env_ids] = 0.0
        self.ground_seconds[env_ids] = 0.0
        self._take_off_positions[env_ids] = self._env.scene.env_origins[env_ids, None, :2]

    def _update_command(self, env_ids: Tensor | None = None) -> None:
        stance = read_stance(self._env)
        feet = self.get_foot_positions()
        # Until the first step after a reset, the sensors hold the previous episode's values.
        stepped = self._env.episode_length_buf > 0
        down = stance["feet_down"] & stepped[:, None]
        rise = stance["height"] - STAND_HEIGHT
        before_flight = (down & ~self.flown[:, None])[..., None]
        self._take_off_positions = torch.where(before_flight, feet, self._take_off_positions)
        self._landing_positions = torch.where(self.landed[..., None], self._landing_positions, feet)
        self.landed |= down & self.flown[:, None]
        self.flown |= stepped & ~down.any(1) & (rise > MIN_FLIGHT_RISE)
        self.ground_seconds += self._env.step_dt * (stepped & ~self.flown)
        in_flight = self.flown & ~self.landed.any(1)
        self.max_rise = torch.where(in_flight, self.max_rise.maximum(rise), self.max_rise)
        best = self.launch_score.maximum(self._compute_launch_score(rise) * ~self.flown)
        self.launch_score_gain = best - self.launch_score
        self.launch_score = best

    def _compute_launch_score(self, rise: Tensor) -> Tensor:
        """Return 0 at rest, and 1 at the ballistic velocity for the command from this `rise`."""
        height, distance = self._command.unbind(1)
        upward = (2 * GRAVITY * (height - rise).clamp(min=0.02)).sqrt()
        forward = distance / (2 * (2 * height / GRAVITY).sqrt())
        target = torch.stack((forward, 0 * forward, upward), dim=1)
        return 1 - (self.robot.data.root_link_lin_vel_w - target).norm(dim=1) / target.norm(dim=1)

    def _update_metrics(self) -> None:
        """Log no metrics: the success test measures the leap independently."""


def get_leap(env: ManagerBasedRlEnv) -> LeapCommand:
    """Return the env's command term `leap`."""
    return cast(LeapCommand, env.command_manager.get_term("leap"))
