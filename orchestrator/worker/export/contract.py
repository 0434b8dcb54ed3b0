"""Builds `contract.json`: what a program must know, besides the ONNX, to run a policy."""

import math
from collections.abc import Sequence
from inspect import isfunction

import torch
from mjlab.envs import ManagerBasedRlEnv, mdp
from mjlab.managers.observation_manager import ObservationTermCfg
from mjlab.managers.scene_entity_config import SceneEntityCfg
from mjlab.rl import MjlabOnPolicyRunner
from torch import Tensor

from orchestrator.state.contract import ActionTerm, Contract, ObservationTerm, Role

Numbers = Tensor | Sequence[float] | float


def describe_contract(runner: MjlabOnPolicyRunner) -> Contract:
    """Describe the inputs and outputs of the runner's policy."""
    env = runner.env.unwrapped
    policy = runner.alg.get_policy()
    groups = [*policy.obs_groups, *getattr(policy, "obs_groups_2d", [])]
    return Contract(
        control_hz=round(1 / env.step_dt, 6),
        observations=[term for group in groups for term in _describe_observations(env, group)],
        actions=describe_actions(env),
        clip_actions=runner.env.clip_actions,
    )


def describe_actions(env: ManagerBasedRlEnv) -> list[ActionTerm]:
    """Return the env's action terms, in the order of the policy's output."""
    return [_describe_action(env, name) for name in env.action_manager.active_terms]


def _describe_observations(env: ManagerBasedRlEnv, group: str) -> list[ObservationTerm]:
    manager = env.observation_manager
    terms = []
    shapes = manager.group_obs_term_dim[group]
    for name, shape in zip(manager.active_terms[group], shapes, strict=True):
        cfg = manager.get_term_cfg(group, name)
        command_cfg = env.cfg.commands.get(cfg.params.get("command_name", ""))
        terms.append(
            ObservationTerm(
                group=group,
                name=name,
                role=_detect_role(env, cfg),
                offset=_get_default_pose(env, cfg),
                size=math.prod(shape),
                history=cfg.history_length,
                scale=_to_floats(1.0 if cfg.scale is None else cfg.scale),
                clip=_to_bounds(cfg.clip) if cfg.clip else None,
                filter_weight=getattr(command_cfg, "filter_weight", None),
                rate_limit=getattr(command_cfg, "rate_limit", None),
            )
        )
    return terms


def _detect_role(env: ManagerBasedRlEnv, cfg: ObservationTermCfg) -> Role:
    if cfg.func is mdp.last_action:
        return "last_action"
    if cfg.func is mdp.generated_commands:
        return "command"
    if not isfunction(cfg.func):  # It may have state, which further calls would change.
        return "reading"
    episode_lengths = env.episode_length_buf
    values = []
    for step_count in (0, 0, 7, 101):
        env.episode_length_buf = torch.full_like(episode_lengths, step_count)
        values.append(cfg.func(env, **cfg.params).nan_to_num())
    env.episode_length_buf = episode_lengths
    is_deterministic, *is_unchanged = (torch.equal(values[0], other) for other in values[1:])
    return "clock" if is_deterministic and not all(is_unchanged) else "reading"


def _get_default_pose(env: ManagerBasedRlEnv, cfg: ObservationTermCfg) -> list[float] | None:
    if cfg.func is not mdp.joint_pos_rel:
        return None
    joints = cfg.params.get("asset_cfg", SceneEntityCfg("robot"))
    return _to_floats(env.scene[joints.name].data.default_joint_pos[0, joints.joint_ids])


def _describe_action(env: ManagerBasedRlEnv, name: str) -> ActionTerm:
    term = env.action_manager.get_term(name)

    def get_per_action(attribute: str, default: float) -> list[float]:
        values = torch.as_tensor(getattr(term, attribute, default), dtype=torch.float32)
        return _to_floats(values.expand(env.num_envs, term.action_dim)[0])

    return ActionTerm(
        name=name,
        kind=type(term).__name__,
        targets=list(getattr(term, "target_names", [])),
        scale=get_per_action("scale", 1.0),
        offset=get_per_action("offset", 0.0),
        clip=list(map(_to_bounds, term._clip[0])) if hasattr(term, "_clip") else None,
        nominal_voltage=getattr(term.cfg, "nominal_voltage", None),
        filter_weights=getattr(term.cfg, "filter_weights", None),
        firmware_gains=getattr(term.cfg, "firmware_gains", None),
    )


def _to_bounds(pair: Numbers) -> list[float | None]:
    return [bound if math.isfinite(bound) else None for bound in _to_floats(pair)]


def _to_floats(values: Numbers) -> list[float]:
    return [float(f"{value:.7g}") for value in torch.as_tensor(values).flatten().tolist()]
