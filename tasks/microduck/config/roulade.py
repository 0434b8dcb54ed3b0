"""One forward roll over the top of the head, ending on the feet, with no reference motion.

Rewarding a fast full turn teaches a violent flip. So rotation counts only in contact with the
ground, only beyond the largest angle so far, and only up to a capped rate.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.observation_manager import ObservationTermCfg
from torch import Tensor

from ..mdp import rewards
from ..mdp.curriculum import make_stages
from ..mdp.masks import assign_where
from ..mdp.robot_state import RobotState, Tracker, get_robot_state
from ..mdp.shaping import gaussian, rms, smoothstep
from ..mdp.trackers import MotionTracker
from ..robot.poses import STAND_HEIGHT
from ..success import tricks
from .base import add_reward, make_base_cfg, randomize_firmware_gain
from .env_cfg import DuckEnvCfg


class RollTracker(Tracker):
    """Angles are in degrees."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.angle = self.create_buffer()
        self.frontier = self.create_buffer()
        """The largest angle so far."""
        self.frontier_rate = self.create_buffer()
        """In rad/s."""
        self.has_pivoted = self.create_buffer(dtype=torch.bool)
        """Whether the roll has gone over the crown."""
        self.landing_gate = self.create_buffer()

    def update(self, state: RobotState) -> None:
        dt = self.env.step_dt
        straightness = smoothstep(state.gravity[:, 1].abs(), math.sin(math.radians(60)), 0.5)
        rate = state.angular_velocity[:, 1].rad2deg()
        # Backward rotation always counts, or it would be free in the air or on the side.
        self.angle += rate * dt * torch.where(rate > 0, straightness * state.any_contact, 1.0)
        advance = (self.angle.clamp(max=360) - self.frontier).clamp(min=0)
        self.frontier += advance
        self.frontier_rate.copy_(advance.deg2rad() / dt)
        self.has_pivoted |= state.crown_contact & (self.angle > 20) & (self.angle < 170)
        self.landing_gate.copy_(self.has_pivoted * smoothstep(self.frontier, 260, 330))

    def reset(self, state: RobotState, mask: Tensor) -> None:
        """A start in mid-roll counts as having pivoted, and earns nothing for its angle."""
        angle = state.start_pitch.rad2deg()
        assign_where(mask, self.angle, angle)
        assign_where(mask, self.frontier, angle.clamp(0, 360))
        assign_where(mask, self.has_pivoted, angle > 45)


@dataclass(kw_only=True)
class RouladeEnvCfg(DuckEnvCfg):
    paid_rate: float = 5.0
    """Rotation above this many rad/s earns nothing, then or later."""
    overspeed_rate: float = 7.0
    """Rotation above this many rad/s is penalized."""

    trackers = (MotionTracker, RollTracker)
    manifest_fields = {
        "description": "Rolls forward over its head and lands on its feet.",
        "kind": "episodic",
        "duration_s": tricks.ROLL_SECONDS - tricks.STAND_SECONDS_AFTER_ROLL,
        "chain": False,
    }

    def success_test(self) -> Mapping[str, object]:
        return tricks.make_roulade_test(self)


def make_env_cfg() -> RouladeEnvCfg:
    """Return the config of Duck-Roulade-Flat."""
    cfg = make_base_cfg(RouladeEnvCfg, episode_length_s=5.0)
    randomize_firmware_gain(cfg)
    del cfg.events["push"], cfg.stages["push_speed"]
    cfg.starts = {
        "standing": make_stages(0.4, {3000: 0.5, 6000: 0.7}),
        "mid_roll": make_stages(0.45, {3000: 0.35, 6000: 0.2}),
        "landing": make_stages(0.15, {6000: 0.1}),
    }
    cfg.observations["critic"].terms["roll"] = ObservationTermCfg(func=observe_roll)

    add_reward(cfg, "progress", 20.0, reward_progress)  # At 8, the roll stalls.
    add_reward(cfg, "overspeed", -0.5, penalize_overspeed, make_stages(0.2, {3000: 0.5, 5000: 1}))
    add_reward(cfg, "head_pivot", 0.5, reward_head_pivot)
    add_reward(cfg, "rise", 0.75, reward_rise)
    add_reward(cfg, "landing_composite", 3.0, reward_landing_pose)
    add_reward(cfg, "landing_upright", 0.75, reward_landing_upright)
    add_reward(cfg, "soles_down", 2.0, reward_flat_soles)  # Without it, the roll ends seated.
    add_reward(cfg, "landing_height", 1.0, reward_landing_height)
    add_reward(cfg, "landing_stand", 2.0, reward_landing_stand)
    # Without it, the head stays tucked under the chest.
    add_reward(cfg, "landing_head", 3.0, reward_landing_head)
    add_reward(cfg, "landing_shortfall", -5.0, penalize_landing_shortfall)
    add_reward(cfg, "twisting", -0.1, penalize_off_axis_rotation, make_stages(0.2, {1500: 1}))
    add_reward(cfg, "veering", -0.5, penalize_lateral_motion)
    add_reward(cfg, "heading", -1.0, penalize_heading_error, make_stages(0, {3000: 1}))

    # The default damping would penalize the roll itself.
    cfg.rewards["trunk_rates"].weight = -0.002
    cfg.rewards["angular_momentum"].weight = -0.001
    cfg.rewards["self_contact"].weight = -0.1
    cfg.weight_stages["action_rate"] = make_stages(0.2, {1500: 0.5, 3000: 1})
    late = make_stages(0, {2500: 0.5, 3500: 1})
    add_reward(cfg, "impact", -0.005, rewards.penalize_impact, late)
    add_reward(cfg, "arrival_damping", -0.05, rewards.penalize_standing_trunk_rates, late)
    add_reward(cfg, "torque_rate", -0.001, rewards.penalize_torque_rate, late)
    return cfg


def observe_roll(env: ManagerBasedRlEnv) -> Tensor:
    """The roll's angle, frontier and pivot flag, and the heading error."""
    roll = RollTracker.get(env)
    yaw = get_robot_state(env).yaw_from_start
    return torch.stack((roll.angle / 360, roll.frontier / 360, roll.has_pivoted, yaw), dim=1)


def reward_progress(env: ManagerBasedRlEnv) -> Tensor:
    """In turns per second."""
    max_rate = cast(RouladeEnvCfg, env.cfg).paid_rate
    return RollTracker.get(env).frontier_rate.clamp(max=max_rate) / math.tau


def penalize_overspeed(env: ManagerBasedRlEnv) -> Tensor:
    """The squared pitch rate in excess of `overspeed_rate`."""
    limit = cast(RouladeEnvCfg, env.cfg).overspeed_rate
    return (get_robot_state(env).angular_velocity[:, 1].abs() - limit).clamp(min=0).square()


def reward_head_pivot(env: ManagerBasedRlEnv) -> Tensor:
    """Only while the frontier advances, or rocking on the head would earn it indefinitely."""
    state = get_robot_state(env)
    roll = RollTracker.get(env)
    is_pivoting = state.head_contact & (roll.angle > 30) & (roll.angle < 240)
    return is_pivoting * (roll.frontier_rate / 2).clamp(max=1) * (0.3 + 0.7 * state.crown_contact)


def reward_rise(env: ManagerBasedRlEnv) -> Tensor:
    """Signed, so that bouncing sums to zero."""
    state = get_robot_state(env)
    roll = RollTracker.get(env)
    past_half = roll.has_pivoted * smoothstep(roll.frontier, 180, 260)
    return state.velocity[:, 2] * (state.height < 0.125) * past_half


def _get_landing_gate(env: ManagerBasedRlEnv) -> Tensor:
    return RollTracker.get(env).landing_gate


def reward_landing_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The pose score against the stand, after the roll."""
    state = get_robot_state(env)
    score = rewards.compute_pose_score(state, state.height - STAND_HEIGHT, state.leg_error)
    return _get_landing_gate(env) * score


def reward_landing_upright(env: ManagerBasedRlEnv) -> Tensor:
    """cos(tilt), after the roll."""
    return _get_landing_gate(env) * get_robot_state(env).cos_tilt.clamp(min=0)


def reward_flat_soles(env: ManagerBasedRlEnv) -> Tensor:
    """Zero for a robot that lies with its soles flat."""
    state = get_robot_state(env)
    flatness = (state.cos_foot_tilt.mean(1) + 1).square() / 4
    upright_gate = smoothstep(state.cos_tilt, 0.2, 0.6) * ~state.head_contact
    return _get_landing_gate(env) * flatness * upright_gate


def reward_landing_height(env: ManagerBasedRlEnv) -> Tensor:
    """A Gaussian of the error from the standing height, after the roll."""
    return _get_landing_gate(env) * rewards.reward_stand_height(env, 0.04)


def reward_landing_stand(env: ManagerBasedRlEnv) -> Tensor:
    """A sharp score of tilt and height on both feet, after the roll."""
    state = get_robot_state(env)
    score = rewards.compute_uprightness(state, 0.3) * gaussian(state.height - STAND_HEIGHT, 0.015)
    return _get_landing_gate(env) * score * state.double_support


def reward_landing_head(env: ManagerBasedRlEnv) -> Tensor:
    """Linear in the head's error, so that it has a gradient all the way from the tuck."""
    state = get_robot_state(env)
    score = (1 - (rms(state.head_error) + state.sin_beak_pitch.abs() / 2) / 1.5).clamp(min=0)
    return _get_landing_gate(env) * rewards.compute_standing_gate(state) * score


def penalize_landing_shortfall(env: ManagerBasedRlEnv) -> Tensor:
    """The trunk's distance below the standing height, after the roll."""
    return _get_landing_gate(env) * (STAND_HEIGHT - get_robot_state(env).height).clamp(min=0)


def penalize_off_axis_rotation(env: ManagerBasedRlEnv) -> Tensor:
    """The squared roll and yaw rates."""
    return get_robot_state(env).angular_velocity[:, ::2].square().sum(1)


def penalize_lateral_motion(env: ManagerBasedRlEnv) -> Tensor:
    """Moving sideways, or rolling over a shoulder."""
    state = get_robot_state(env)
    return state.local_velocity[:, 1].square() + state.gravity[:, 1].square()


def penalize_heading_error(env: ManagerBasedRlEnv) -> Tensor:
    """The angle from the initial heading, capped."""
    return get_robot_state(env).yaw_from_start.abs().clamp(max=1.5)
