"""Bring the beak to just above the ground, pointing down, then return to the stand.

No lowered pose is defined. The mouth's attraction to the ground, the contact penalty and the beak
direction reward are in equilibrium with the mouth hovering at ground level.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.event_manager import EventTermCfg
from torch import Tensor

from ..mdp import rewards
from ..mdp.commands import NEVER, Command, CommandCfg, get_command_term
from ..mdp.curriculum import make_stages
from ..mdp.masks import EnvSelection, assign_where, to_mask
from ..mdp.robot_state import get_robot_state
from ..mdp.shaping import gaussian, sample_uniform
from ..mdp.trackers import MotionTracker
from ..robot.runtime import PICK_END_PHASE, PICK_PERIOD
from ..success import tricks
from .base import SMOOTHNESS_STAGES, add_reward, make_base_cfg, terminate_on_fall
from .env_cfg import DuckEnvCfg

# Phases. The rise ends before PICK_END_PHASE, so that the gait takes over a standing robot.
_DESCENT_END = 0.27
_RISE_START = 0.42
_RISE_END = 0.65
_STANDING_MOUTH_HEIGHT = 0.22
_LOWERED_MOUTH_HEIGHT = 0.013


class PhaseCommand(Command):
    """The cosine and sine of the cycle's phase. The setpoint is the phase at the reset."""

    size = 3

    def __init__(self, cfg: CommandCfg, env: ManagerBasedRlEnv) -> None:
        super().__init__(cfg, env)
        self.phase = torch.zeros(self.num_envs, device=self.device)
        self.up_gate = torch.zeros_like(self.phase)
        self.down_gate = torch.zeros_like(self.phase)

    def encode_setpoint(self) -> Tensor:
        cycles = self._env.episode_length_buf * (self._env.step_dt / PICK_PERIOD)
        self.phase.copy_((self.setpoint[:, 0] + cycles) % 1)
        self.up_gate.copy_(((self.phase - _RISE_START) / (_RISE_END - _RISE_START)).clamp(0, 1))
        self.down_gate.copy_((self.phase / _DESCENT_END).clamp(max=1) - self.up_gate)
        angle = self.phase * math.tau
        return torch.stack((angle.cos(), angle.sin(), torch.zeros_like(angle)), dim=1)


@dataclass(kw_only=True)
class PhaseCommandCfg(CommandCfg):
    resampling_time_range: tuple[float, float] = NEVER
    limits: tuple[float, ...] = (0.5,)
    term_class = PhaseCommand
    mirror_map = (1, 2, 3)


@dataclass(kw_only=True)
class GroundPickEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker,)
    manifest_fields = {
        "description": "Lowers its beak to the ground and stands again.",
        "kind": "episodic",
        "slot": "ground_pick",
        "duration_s": PICK_PERIOD * PICK_END_PHASE,
    }
    manifest_command = {
        "encoding": "phase",
        "period_s": PICK_PERIOD,
        "end_phase": PICK_END_PHASE,
        "twist": "cosine and sine of the phase, then zero",
    }

    def success_test(self) -> Mapping[str, object]:
        return tricks.make_groundpick_test(self)


def make_env_cfg() -> GroundPickEnvCfg:
    """Return the config of Duck-GroundPick-Flat."""
    cfg = make_base_cfg(GroundPickEnvCfg, episode_length_s=20.0)
    cfg.commands["twist"] = PhaseCommandCfg()
    cfg.events["payload"] = EventTermCfg(func=ApplyPayload, mode="step", params={"kg": (0.0, 0.04)})
    cfg.stages["push_speed"] = make_stages(0, {500: 0.08, 1000: 0.15})
    terminate_on_fall(cfg, degrees=70.0)

    add_reward(cfg, "mouth_broad", 1.5, reward_mouth_height, width=0.08)
    add_reward(cfg, "mouth_near", 1.5, reward_mouth_height, width=0.03)
    add_reward(cfg, "mouth_at_ground", 2.0, reward_lowered_mouth, width=0.01)
    add_reward(cfg, "mouth_error", -40.0, penalize_mouth_error)  # At -10 it nods without crouching.
    # Without it, the mouth stops 4 cm up, where the Gaussian of `mouth_at_ground` has no gradient.
    add_reward(cfg, "mouth_gap", -120.0, penalize_lowered_mouth_gap)
    add_reward(cfg, "beak_down", 2.0, reward_beak_direction)
    add_reward(cfg, "head_on_ground", -6.0, rewards.penalize_head_contact)
    add_reward(cfg, "feet_down", 2.0, reward_foot_contacts)
    add_reward(cfg, "foot_tilt", -2.0, rewards.penalize_foot_tilt)
    add_reward(cfg, "return_legs", 1.5, reward_return_legs)
    add_reward(cfg, "return_head", 1.5, reward_return_head)
    add_reward(cfg, "return_upright", 1.5, reward_return_upright)
    add_reward(cfg, "return_beak", -2.0, penalize_return_beak_pitch)
    add_reward(cfg, "alive", 1.0, rewards.reward_alive)
    add_reward(cfg, "head_action_rate", -0.2, rewards.penalize_head_action_rate, SMOOTHNESS_STAGES)
    add_reward(cfg, "torque", -0.005, rewards.penalize_torque)
    cfg.rewards["action_rate"].weight = -0.25
    return cfg


class ApplyPayload:
    """Step event: the picked object's weight acts on the mouth from the start of the rise."""

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRlEnv) -> None:
        self._env = env
        self._mass_range = cfg.params["kg"]
        self._weight = torch.zeros(env.num_envs, 3, device=env.device)

    def __call__(self, env: ManagerBasedRlEnv, env_ids: None, kg: tuple[float, float]) -> None:
        state = get_robot_state(env)
        data = state.data
        force = self._weight * (_get_phase_command(env).phase >= _RISE_START)[:, None]
        arm = data.site_xpos[:, state.mouth_id] - data.xipos[:, state.head_id]
        data.xfrc_applied[:, state.head_id] = torch.cat((force, arm.cross(force, dim=1)), dim=1)

    def reset(self, env_ids: EnvSelection) -> None:
        weight = -9.81 * sample_uniform(self._weight[:, 2], *self._mass_range)
        assign_where(to_mask(self._env, env_ids), self._weight[:, 2], weight)


def _get_phase_command(env: ManagerBasedRlEnv) -> PhaseCommand:
    return cast(PhaseCommand, get_command_term(env, "twist"))


def penalize_mouth_error(env: ManagerBasedRlEnv) -> Tensor:
    """The mouth's distance from its moving target height."""
    descent = _get_phase_command(env).down_gate * (_STANDING_MOUTH_HEIGHT - _LOWERED_MOUTH_HEIGHT)
    return (get_robot_state(env).mouth_height - (_STANDING_MOUTH_HEIGHT - descent)).abs()


def reward_mouth_height(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the mouth's height error."""
    return gaussian(penalize_mouth_error(env), width)


def reward_lowered_mouth(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the mouth's height error, between the descent and the rise."""
    return reward_mouth_height(env, width) * (_get_phase_command(env).down_gate > 0.999)


def penalize_lowered_mouth_gap(env: ManagerBasedRlEnv) -> Tensor:
    """Capped, so that falling over is no escape from it."""
    gap = (get_robot_state(env).mouth_height - _LOWERED_MOUTH_HEIGHT).clamp(0, 0.06)
    return gap * (_get_phase_command(env).down_gate > 0.999)


def reward_beak_direction(env: ManagerBasedRlEnv) -> Tensor:
    """The beak's downward component, while lowering."""
    return get_robot_state(env).sin_beak_pitch * _get_phase_command(env).down_gate


def reward_foot_contacts(env: ManagerBasedRlEnv) -> Tensor:
    """The fraction of the feet in contact."""
    return get_robot_state(env).foot_contacts.float().mean(1)


def reward_return_legs(env: ManagerBasedRlEnv) -> Tensor:
    """The leg pose reward, from the rise on."""
    return rewards.reward_leg_pose(env, 0.3) * _get_phase_command(env).up_gate


def reward_return_head(env: ManagerBasedRlEnv) -> Tensor:
    """The head pose reward, from the rise on."""
    return rewards.reward_head_pose(env, 0.15) * _get_phase_command(env).up_gate


def reward_return_upright(env: ManagerBasedRlEnv) -> Tensor:
    """Uprightness, from the rise on."""
    return rewards.compute_uprightness(get_robot_state(env), 0.4) * _get_phase_command(env).up_gate


def penalize_return_beak_pitch(env: ManagerBasedRlEnv) -> Tensor:
    """The sine of the beak's pitch, from the rise on."""
    return get_robot_state(env).sin_beak_pitch.abs() * _get_phase_command(env).up_gate
