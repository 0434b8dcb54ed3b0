"""From a stand, kick the ball straight ahead with the right foot, then stand again.

The real robot cannot see the ball, so only the critic observes it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.observation_manager import ObservationTermCfg
from mjlab.sensor import ContactMatch
from torch import Tensor

from ..mdp import rewards
from ..mdp.curriculum import make_stages
from ..mdp.masks import EnvSelection, assign_where, to_mask
from ..mdp.robot_state import RobotState, Tracker, get_robot_state
from ..mdp.shaping import gaussian, rotate_2d, sample_uniform
from ..mdp.trackers import MotionTracker
from ..robot.model import BALL_RADIUS, make_ball_cfg
from ..success import tricks
from .base import (
    add_reward,
    make_base_cfg,
    make_contact_sensor,
    match_subtrees,
    randomize_firmware_gain,
    terminate_on_fall,
)
from .env_cfg import DuckEnvCfg


class BallTracker(Tracker):
    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.relative_velocity = self.create_buffer(2)
        """Along and across the initial heading, as fractions of `kick_speed`."""

    def update(self, state: RobotState) -> None:
        velocity = rotate_2d(state.ball_velocity[:, :2], -state.start_yaw)
        self.relative_velocity.copy_(velocity / cast(BallKickEnvCfg, self.env.cfg).kick_speed)


@dataclass(kw_only=True)
class BallKickEnvCfg(DuckEnvCfg):
    kick_speed: float = 0.5
    """The ball's target speed in m/s."""

    trackers = (MotionTracker, BallTracker)
    is_symmetric = False
    manifest_fields = {
        "description": "Kicks a ball that lies in front of its right foot.",
        "kind": "episodic",
        "duration_s": tricks.KICK_SECONDS - tricks.STAND_SECONDS_AFTER_KICK,
        "chain": False,
    }

    def success_test(self) -> Mapping[str, object]:
        return tricks.make_ballkick_test(self, self.kick_speed)


def make_env_cfg() -> BallKickEnvCfg:
    """Return the config of Duck-BallKick-Flat."""
    cfg = make_base_cfg(BallKickEnvCfg, episode_length_s=5.0)
    randomize_firmware_gain(cfg)
    cfg.starts = {"standing": make_stages(1)}
    cfg.scene.entities["ball"] = make_ball_cfg()
    ball = ContactMatch(mode="body", pattern="ball", entity="ball")
    cfg.scene.sensors += (
        make_contact_sensor("ball_on_foot", match_subtrees("right_foot"), ball),
        make_contact_sensor("ball_on_robot", match_subtrees("trunk"), ball),
    )
    cfg.events["place_ball"] = EventTermCfg(
        func=place_ball, mode="reset", params={"ahead": 0.095, "right": 0.042, "spread": 0.02}
    )
    cfg.observations["critic"].terms["ball"] = ObservationTermCfg(func=observe_ball)
    terminate_on_fall(cfg, degrees=70.0)

    add_reward(cfg, "ball_speed", 5.0, reward_ball_speed)
    add_reward(cfg, "ball_astray", -5.0, penalize_ball_error, make_stages(0.4, {1500: 1}))
    # The ball's unknown position skews the speeds upward. Late, so that the kick is learned first.
    add_reward(cfg, "overshoot", -12.0, penalize_ball_overspeed, make_stages(0, {3000: 1}))
    add_reward(cfg, "foot_near_ball", 0.75, reward_foot_near_ball)
    add_reward(cfg, "travel", -10.0, penalize_travel)
    add_reward(cfg, "support_foot", 1.25, reward_support_foot)
    add_reward(cfg, "upright", 1.5, rewards.reward_upright)
    add_reward(cfg, "leg_pose", 1.5, rewards.reward_leg_pose)
    add_reward(cfg, "head_pose", 0.5, rewards.reward_head_pose, width=0.3)
    add_reward(cfg, "head_bias", -3.0, rewards.penalize_head_bias)
    add_reward(cfg, "height", 0.5, rewards.reward_stand_height, width=0.04)
    add_reward(cfg, "stand_after_kick", 1.0, reward_stand_after_kick)
    cfg.rewards["action_rate"].weight = -0.25
    return cfg


def place_ball(
    env: ManagerBasedRlEnv, env_ids: EnvSelection, ahead: float, right: float, spread: float
) -> None:
    """Measured from between the feet, so that a tilted start cannot put a toe inside the ball."""
    state = get_robot_state(env)
    offset = sample_uniform(state.start_xy, -spread, spread)
    offset[:, 0] += ahead
    offset[:, 1] -= right
    pose = env.scene["ball"].data.default_root_state[:, :7].clone()
    pose[:, :2] = state.start_xy + rotate_2d(offset, state.start_yaw)
    assign_where(to_mask(env, env_ids), state.data.qpos[:, -7:], pose)


def observe_ball(env: ManagerBasedRlEnv) -> Tensor:
    """The ball's position and velocity in the trunk frame."""
    state = get_robot_state(env)
    position = state.to_trunk_frame(state.ball_position - state.position)
    return torch.cat((position, state.to_trunk_frame(state.ball_velocity)), dim=1)


def reward_ball_speed(env: ManagerBasedRlEnv) -> Tensor:
    """The ball's forward speed as a fraction of `kick_speed`, up to 1."""
    return BallTracker.get(env).relative_velocity[:, 0].clamp(0, 1)


def penalize_ball_error(env: ManagerBasedRlEnv) -> Tensor:
    """Excess and lateral speed. Capped, so that falling over is no escape from a bad kick."""
    along, across = BallTracker.get(env).relative_velocity.unbind(1)
    return ((along - 1).clamp(min=0) + across.abs()).clamp(max=1.5)


def penalize_ball_overspeed(env: ManagerBasedRlEnv) -> Tensor:
    """The ball's forward speed above 1.1 times `kick_speed`, capped."""
    return (BallTracker.get(env).relative_velocity[:, 0] - 1.1).clamp(0, 0.7)


def reward_foot_near_ball(env: ManagerBasedRlEnv) -> Tensor:
    """A Gaussian of the right foot's distance from the ball."""
    state = get_robot_state(env)
    distance = (state.foot_positions[:, 1] - state.ball_position).norm(dim=1)
    return gaussian(distance - BALL_RADIUS, 0.06)


def penalize_travel(env: ManagerBasedRlEnv) -> Tensor:
    """The trunk's distance from its initial position."""
    state = get_robot_state(env)
    return (state.position[:, :2] - state.start_xy).norm(dim=1)


def reward_support_foot(env: ManagerBasedRlEnv) -> Tensor:
    """1 while the left foot is down."""
    return get_robot_state(env).foot_contacts[:, 0].float()


def reward_stand_after_kick(env: ManagerBasedRlEnv) -> Tensor:
    """The ball speed reward, while both feet are down."""
    return reward_ball_speed(env) * get_robot_state(env).double_support
