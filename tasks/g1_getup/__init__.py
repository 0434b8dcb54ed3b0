"""`G1-GetUp`: stand up from lying on the back, the front or either side."""

from functools import partial

from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.managers import EventTermCfg, RewardTermCfg
from mjlab.tasks.registry import register_mjlab_task
from mjlab.tasks.velocity.config.g1.env_cfgs import unitree_g1_flat_env_cfg
from mjlab.tasks.velocity.config.g1.rl_cfg import unitree_g1_ppo_runner_cfg
from torch import Tensor

from .. import _acrobatics as shared
from .._acrobatics import slice_last
from .initial_states import GRAVITY_BY_POSE, LyingReset

LYING_HEIGHT = 0.1
STANDING_HEIGHT = 0.76
CRITERIA = {
    "does not start lying down": lambda t: t["height"][0] > 0.3,
    "is under 0.7 m in the last 2 s": lambda t: (slice_last(t, 2)["height"] < 0.7).any(0),
    "leans over 20°": lambda t: (slice_last(t, 2)["tilt"] > 20).any(0),
    "is not on its feet alone": lambda t: ~shared.is_on_feet_only(slice_last(t, 2)),
}


def make_env_cfg() -> ManagerBasedRlEnvCfg:
    """Success ends no episode, or the policy would stay below the goal to keep its reward."""
    cfg = unitree_g1_flat_env_cfg()
    # Lying still would maximise the velocity-tracking rewards for a zero command.
    shared.remove_locomotion_terms(cfg, ("action_rate_l2", "dof_pos_limits", "self_collisions"))
    cfg.episode_length_s = 8.0
    cfg.sim.nconmax = 100  # A lying robot has many more contacts.
    cfg.sim.njmax = 600
    shared.add_ground_sensor(cfg, "feet", "body", *shared.G1_FEET)
    shared.add_ground_sensor(cfg, "whole", "subtree", "pelvis")
    cfg.events["lie_down"] = EventTermCfg(func=LyingReset, mode="reset")
    cfg.rewards["action_rate_l2"].weight = -0.03
    cfg.rewards["self_collisions"].weight = -0.1  # The limbs of a lying robot rest on each other.
    cfg.rewards["height"] = RewardTermCfg(func=_reward_height, weight=10.0)  # 5 learns a crouch.
    cfg.rewards["upright"] = RewardTermCfg(func=_reward_upright, weight=2.0)
    cfg.rewards["stand"] = RewardTermCfg(func=_reward_stand, weight=2.0)
    cfg.viewer.body_name = "pelvis"
    cfg.viewer.distance = 2.6
    cfg.viewer.elevation = -15.0
    cfg.success_test = _make_success_test  # type: ignore[attr-defined]
    return cfg


def _reward_height(env: ManagerBasedRlEnv) -> Tensor:
    height = env.scene["robot"].data.root_link_pos_w[:, 2]
    return ((height - LYING_HEIGHT) / (STANDING_HEIGHT - LYING_HEIGHT)).clamp(0, 1)


def _reward_upright(env: ManagerBasedRlEnv) -> Tensor:
    return -env.scene["robot"].data.projected_gravity_b[:, 2]


def _reward_stand(env: ManagerBasedRlEnv) -> Tensor:
    """Reward a stand near the default pose, from which a walking policy can take over."""
    stance = shared.read_stance(env)
    is_up = (stance["height"] > 0.6) & stance["feet_down"].all(1) & ~stance["body_down"]
    return is_up * shared.compute_gaussian(shared.compute_pose_error(env), 0.5)


def _fix_start_pose(pose: str, env: ManagerBasedRlEnv) -> None:
    env.event_manager.get_term_cfg("lie_down").func.fixed_pose = pose


def _make_success_test() -> dict[str, object]:
    cases = {
        pose: {"seconds": 8, "start": partial(_fix_start_pose, pose), "criteria": CRITERIA}
        for pose in GRAVITY_BY_POSE
    }
    hooks = {"prepare": shared.remove_pushes, "record": shared.read_stance}
    return {"pass_rate": 0.9, "cases": cases, **hooks}


_agent = unitree_g1_ppo_runner_cfg()
_agent.experiment_name = "g1_getup"
_agent.max_iterations = 2500
register_mjlab_task("G1-GetUp", make_env_cfg(), make_env_cfg(), _agent)
