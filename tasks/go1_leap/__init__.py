"""`Go1-Leap`: jump to a commanded height and distance, and stand at the target."""

from dataclasses import dataclass, replace

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.managers import ObservationTermCfg, RewardTermCfg, TerminationTermCfg
from mjlab.tasks.registry import register_mjlab_task
from mjlab.tasks.velocity.config.go1.env_cfgs import unitree_go1_flat_env_cfg
from mjlab.tasks.velocity.config.go1.rl_cfg import unitree_go1_ppo_runner_cfg
from mjlab.utils.lab_api.math import quat_apply_inverse
from mjlab.utils.noise import UniformNoiseCfg
from torch import Tensor

from .. import _acrobatics as shared
from .._acrobatics import compute_gaussian
from .command import FEET, LeapCommandCfg, get_leap
from .success import make_success_test


@dataclass(kw_only=True)
class LeapEnvCfg(ManagerBasedRlEnvCfg):
    success_test = make_success_test


def make_env_cfg() -> LeapEnvCfg:
    """Derive the leap from mjlab's flat Go1 velocity task."""
    cfg = LeapEnvCfg(**vars(unitree_go1_flat_env_cfg()))
    shared.remove_locomotion_terms(cfg, ("action_rate_l2", "dof_pos_limits"))
    shared.remove_pushes(cfg)
    cfg.episode_length_s = 2.0
    cfg.events["foot_friction_slide"].params["ranges"] = (0.7, 1.5)  # The take-off needs friction.
    shared.add_ground_sensor(cfg, "feet", "geom", *(f"{foot}_foot_collision" for foot in FEET))
    shared.add_ground_sensor(cfg, "whole", "subtree", "trunk")
    cfg.commands["leap"] = LeapCommandCfg()
    actor = cfg.observations["actor"].terms
    critic = cfg.observations["critic"].terms
    # The stock noise of 0.5 m/s would hide the differences between take-off velocities.
    noise = UniformNoiseCfg(n_min=-0.1, n_max=0.1)
    actor["base_lin_vel"] = replace(actor["base_lin_vel"], noise=noise)
    for terms in (actor, critic):
        terms["leap"] = ObservationTermCfg(mdp.generated_commands, {"command_name": "leap"})
        terms["progress"] = ObservationTermCfg(func=_observe_progress)
    critic["score"] = ObservationTermCfg(func=_observe_score)

    cfg.terminations["crashed"] = TerminationTermCfg(func=_has_crashed)
    cfg.terminations["stayed_down"] = TerminationTermCfg(_is_take_off_late, {"seconds": 1.0})
    cfg.rewards["action_rate_l2"].weight = -0.01
    cfg.rewards["take_off"] = RewardTermCfg(func=_reward_take_off, weight=4.0)
    cfg.rewards["outcome"] = RewardTermCfg(func=_reward_outcome, weight=10.0)
    cfg.rewards["failure"] = RewardTermCfg(func=mdp.is_terminated, weight=-25.0)
    cfg.viewer.distance = 1.8
    return cfg


def _observe_progress(env: ManagerBasedRlEnv) -> Tensor:
    """Return the offset to the target, the height and the phase. A robot needs an estimator."""
    leap = get_leap(env)
    height = leap.robot.data.root_link_pos_w[:, 2:]
    offset_w = torch.cat((leap.get_target_offset(), 0 * height), dim=1)
    offset_b = quat_apply_inverse(leap.robot.data.root_link_quat_w, offset_w)
    return torch.cat((offset_b, height, leap.flown[:, None], leap.landed.any(1)[:, None]), dim=1)


def _observe_score(env: ManagerBasedRlEnv) -> Tensor:
    leap = get_leap(env)
    on_ground = torch.stack((leap.launch_score, leap.ground_seconds), dim=1) * ~leap.flown[:, None]
    return torch.cat((leap.compute_errors() * leap.flown[:, None], on_ground), dim=1)


def _has_crashed(env: ManagerBasedRlEnv) -> Tensor:
    stance = shared.read_stance(env)
    return stance["body_down"] | (stance["tilt"] > 70)


def _is_take_off_late(env: ManagerBasedRlEnv, seconds: float) -> Tensor:
    return get_leap(env).ground_seconds > seconds


def _reward_take_off(env: ManagerBasedRlEnv) -> Tensor:
    """Optional shaping: reward each improvement on the episode's best launch score once."""
    return get_leap(env).launch_score_gain / env.step_dt


def _reward_outcome(env: ManagerBasedRlEnv) -> Tensor:
    """Multiply height, distance and stand, so that missing any one of them earns nothing."""
    leap = get_leap(env)
    stance = shared.read_stance(env)
    errors = leap.compute_errors()
    coarse = (1 - errors / leap.command).clamp(min=0).prod(1)
    fine = compute_gaussian(errors.norm(dim=1), 0.06)
    stand = stance["feet_down"].float().mean(1) * ~stance["body_down"]
    stand *= compute_gaussian(stance["tilt"], 30)
    stand *= compute_gaussian(shared.compute_pose_error(env), 0.6)
    on_target = (1 + compute_gaussian(leap.get_target_offset().norm(dim=1), 0.12)) / 2
    return leap.landed.all(1) * (coarse + fine) / 2 * stand * on_target


_agent = unitree_go1_ppo_runner_cfg()
_agent.experiment_name = "go1_leap"
_agent.max_iterations = 3000
register_mjlab_task("Go1-Leap", make_env_cfg(), make_env_cfg(), _agent)
