"""`G1-Imitation`: mjlab's tracking task with wider termination limits and a success test."""

from dataclasses import dataclass

from mjlab.envs import ManagerBasedRlEnvCfg
from mjlab.tasks.registry import register_mjlab_task
from mjlab.tasks.tracking.config.g1.env_cfgs import unitree_g1_flat_tracking_env_cfg
from mjlab.tasks.tracking.config.g1.rl_cfg import unitree_g1_tracking_ppo_runner_cfg
from mjlab.tasks.tracking.rl import MotionTrackingOnPolicyRunner

from .._acrobatics import G1_FEET, add_ground_sensor
from .action import ImitationActionCfg
from .success import make_success_test


@dataclass(kw_only=True)
class ImitationEnvCfg(ManagerBasedRlEnvCfg):
    success_test = make_success_test


def make_env_cfg(play: bool = False) -> ImitationEnvCfg:
    """Return the config without a motion file, which the skill's `motion` supplies."""
    cfg = ImitationEnvCfg(**vars(unitree_g1_flat_tracking_env_cfg(play=play)))
    # The stock 0.25 m terminates a cartwheel in mid-air, in training and in play.
    for name in ("anchor_pos", "ee_body_pos"):
        cfg.terminations[name].params["threshold"] = 0.5
    cfg.actions["joint_pos"] = ImitationActionCfg(**vars(cfg.actions["joint_pos"]))
    cfg.sim.nconmax = 100  # The success test continues after a fall, with many more contacts.
    cfg.sim.njmax = 600
    cfg.viewer.body_name = "pelvis"
    cfg.viewer.azimuth = 160.0  # A front view, for a sideways motion.
    add_ground_sensor(cfg, "feet", "body", *G1_FEET)
    add_ground_sensor(cfg, "whole", "subtree", "pelvis")
    add_ground_sensor(cfg, "hands", "subtree", "left_wrist_pitch_link", "right_wrist_pitch_link")
    add_ground_sensor(cfg, "trunk", "body", "pelvis", "torso_link")  # The torso includes the head.
    return cfg


_agent = unitree_g1_tracking_ppo_runner_cfg()
_agent.experiment_name = "g1_imitation"
_agent.max_iterations = 20_000
register_mjlab_task(
    "G1-Imitation", make_env_cfg(), make_env_cfg(play=True), _agent, MotionTrackingOnPolicyRunner
)
