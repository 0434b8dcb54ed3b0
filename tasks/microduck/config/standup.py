"""Rise from sitting or lying at the first attempt, then stand and follow the commands."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..mdp import rewards
from ..mdp.commands import BODY_NOISE, Command, CommandCfg
from ..mdp.curriculum import make_stages
from ..mdp.robot_state import get_robot_state, get_stage
from ..mdp.shaping import gaussian, sample_uniform, smoothstep
from ..mdp.trackers import MotionTracker
from ..robot.poses import STAND_HEIGHT
from ..success import postures
from .base import add_head_tracking, add_reward, make_base_cfg, randomize_firmware_gain
from .env_cfg import DuckEnvCfg


class BodyPoseCommand(Command):
    """Height, roll and pitch are tracked; x, y and yaw are noise."""

    cfg: "BodyPoseCommandCfg"

    def sample_setpoint(self) -> Tensor:
        env = self._env
        pose = super().sample_setpoint()
        lower = get_stage(env, "body_lower")
        height_range = lower + get_stage(env, "body_higher")
        pose[:, 2] = sample_uniform(pose[:, 2], 0, 1) * height_range - lower
        pose[:, 3:5] = sample_uniform(pose[:, 3:5]) * get_stage(env, "body_degrees").deg2rad()
        return pose * (sample_uniform(pose[:, :1], 0, 1) >= self.cfg.zero_share)


@dataclass(kw_only=True)
class BodyPoseCommandCfg(CommandCfg):
    limits: tuple[float, ...] = BODY_NOISE
    zero_share: float = 0.3
    """Fraction of commands that are exactly zero."""
    term_class = BodyPoseCommand


@dataclass(kw_only=True)
class StandUpEnvCfg(DuckEnvCfg):
    trackers = (MotionTracker,)
    manifest_fields = {
        "description": "Gets up from sitting or lying, then holds the commanded stand.",
        "kind": "perpetual",
        "slot": "stand",
    }
    manifest_command = {"body": "height in m, roll and pitch in rad, as offsets from the stand"}

    def success_test(self) -> Mapping[str, object]:
        return postures.make_standup_test(self)


def make_env_cfg() -> StandUpEnvCfg:
    """Return the config of Duck-StandUp-Flat."""
    cfg = make_base_cfg(StandUpEnvCfg, episode_length_s=6.0)
    randomize_firmware_gain(cfg)
    cfg.starts = {
        "standing": make_stages(0.05),
        "seated": make_stages(0.15),
        "sitting_down": make_stages(0.10),
        "crouched": make_stages(0.15, {1500: 0.05}),
        "face_down": make_stages(0.25),
        # A reverse curriculum: nothing else rewards turning from the back onto the side.
        "rolling_over": make_stages(0.20, {600: 0.15, 1500: 0.10}),
        "face_up": make_stages(0.10, {600: 0.15, 1500: 0.30}),
    }
    add_head_tracking(cfg, weight=0.75, func=reward_upright_head_pose)
    cfg.commands["body"] = BodyPoseCommandCfg()
    cfg.stages["body_lower"] = make_stages(0.005, {2500: 0.010, 3000: 0.018, 4000: 0.040})
    cfg.stages["body_higher"] = make_stages(0.005, {3000: 0.008, 4000: 0.010})  # The legs' limit.
    cfg.stages["body_degrees"] = make_stages(3, {2500: 8, 3000: 12, 4000: 15})

    # The sharp terms fade as body tracking comes in, since they conflict with it.
    fade_out = make_stages(1, {3000: 0.6, 4000: 0.3})
    add_reward(cfg, "height_broad", 1.0, rewards.reward_stand_height, width=0.04)
    add_reward(cfg, "height_sharp", 1.0, rewards.reward_stand_height, fade_out, width=0.015)
    add_reward(cfg, "height_linear", -7.5, penalize_height_error)
    add_reward(cfg, "head_height", 1.25, reward_head_height)
    add_reward(cfg, "righted", 1.0, reward_cos_tilt)
    add_reward(cfg, "leg_pose", 1.25, reward_upright_leg_pose)
    add_reward(cfg, "composite", 2.5, reward_standing_pose, fade_out)
    add_reward(cfg, "on_soles", 2.0, reward_standing_on_soles, fade_out)
    body_stages = make_stages(0, {2500: 0.4, 3000: 0.75, 4000: 1})
    add_reward(cfg, "body_tracking", 4.0, reward_body_pose, body_stages)
    head_stages = make_stages(0.3, {1500: 0.6, 3000: 1})
    add_reward(cfg, "head_bias", -3.0, rewards.penalize_standing_head_bias, head_stages)

    # Damping starts after the rise has been discovered, or the policy freezes on its back.
    late = make_stages(0, {3000: 0.5, 4000: 1})
    overspeed_stages = make_stages(0.1, {1500: 0.25, 3000: 0.5, 4000: 1})
    add_reward(cfg, "overspeed", -0.2, penalize_overspeed, overspeed_stages, limit=4.0)
    add_reward(cfg, "impact", -0.005, rewards.penalize_impact, late)
    add_reward(cfg, "arrival_damping", -0.05, rewards.penalize_standing_trunk_rates, late)
    add_reward(cfg, "torque_rate", -0.001, rewards.penalize_torque_rate, late)
    cfg.weight_stages["trunk_rates"] = make_stages(0.1, {3000: 0.5, 4000: 1})
    cfg.weight_stages["self_contact"] = make_stages(0.1, {3000: 0.5, 4000: 1})
    cfg.weight_stages["action_rate"] = make_stages(0.2, {3000: 0.5, 4000: 1})
    return cfg


def penalize_height_error(env: ManagerBasedRlEnv) -> Tensor:
    """The trunk's distance from its target height."""
    return (get_robot_state(env).height - STAND_HEIGHT).abs()


def reward_head_height(env: ManagerBasedRlEnv) -> Tensor:
    """Every rise begins by lifting the heavy head."""
    state = get_robot_state(env)
    return (state.get_height_above_terrain(state.data.xpos[:, state.head_id]) / 0.23).clamp(max=1)


def reward_cos_tilt(env: ManagerBasedRlEnv) -> Tensor:
    """From -1 upside down to 1 upright."""
    return get_robot_state(env).cos_tilt


def _compute_upright_gate(env: ManagerBasedRlEnv) -> Tensor:
    """Zero while lying, when the limbs must be free to leave the home pose."""
    return smoothstep(get_robot_state(env).cos_tilt, 0.5, 0.9)


def reward_upright_leg_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The leg pose reward, while roughly upright."""
    return rewards.reward_leg_pose(env) * _compute_upright_gate(env)


def reward_upright_head_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The head pose reward, while roughly upright."""
    return rewards.reward_head_pose(env) * _compute_upright_gate(env)


def reward_standing_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The pose score against the stand."""
    state = get_robot_state(env)
    return rewards.compute_pose_score(state, state.height - STAND_HEIGHT, state.leg_error)


def reward_standing_on_soles(env: ManagerBasedRlEnv) -> Tensor:
    """The upright reward, while only the two soles touch the terrain."""
    state = get_robot_state(env)
    on_soles = state.double_support & ~state.body_contact
    return rewards.reward_upright(env) * smoothstep(state.height, 0.08, 0.11) * on_soles


def reward_body_pose(env: ManagerBasedRlEnv) -> Tensor:
    """The mean Gaussian of the height, roll and pitch errors from the body command."""
    state = get_robot_state(env)
    command = state.get_command("body")
    gravity = state.gravity
    height = gaussian(state.height - STAND_HEIGHT - command[:, 2], 0.01)
    roll = gaussian(torch.atan2(-gravity[:, 1], -gravity[:, 2]) - command[:, 3], math.radians(5))
    pitch = gaussian(gravity[:, 0].clamp(-1, 1).asin() - command[:, 4], math.radians(5))
    # A seated trunk is level too, and must not be rewarded for it.
    return (height + roll + pitch) / 3 * (state.double_support & ~state.body_contact)


def penalize_overspeed(env: ManagerBasedRlEnv, limit: float) -> Tensor:
    """The squared angular speed in excess of `limit`."""
    return (get_robot_state(env).angular_velocity.norm(dim=1) - limit).clamp(min=0).square()
