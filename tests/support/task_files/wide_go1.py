"""A Go1 that differs from the stock one in default pose, history, clock, scales and clips."""

from dataclasses import replace

import torch
from mjlab.managers.observation_manager import ObservationTermCfg
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg, register_mjlab_task

STOCK = "Mjlab-Velocity-Flat-Unitree-Go1"


def compute_phase(env):
    return torch.sin(9 * env.episode_length_buf * env.step_dt).unsqueeze(1)


cfg = load_env_cfg(STOCK)
agent = load_rl_cfg(STOCK)
cfg.scene.entities["robot"].init_state.joint_pos[".*thigh_joint"] = 0.7
cfg.observations["actor"].enable_corruption = False
terms = cfg.observations["actor"].terms
terms["joint_pos"] = replace(terms["joint_pos"], history_length=3)
terms["joint_vel"] = replace(terms["joint_vel"], clip=(-0.5, float("inf")), scale=0.1)
terms["actions"] = replace(terms["actions"], history_length=2)
terms["phase"] = ObservationTermCfg(func=compute_phase)
cfg.actions["joint_pos"].scale = 0.4
cfg.actions["joint_pos"].clip = {".*calf_joint": (-1.8, -1.0)}
agent.clip_actions = 0.1
register_mjlab_task("Test-Wide-Go1", cfg, cfg, agent)
