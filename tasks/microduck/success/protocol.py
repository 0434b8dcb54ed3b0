"""Assembles a success test: how the env is prepared, what is recorded and how a case starts."""

from collections.abc import Callable, Mapping
from typing import cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..config.env_cfg import DuckEnvCfg
from ..mdp.actions import FilteredJointPositionAction
from ..mdp.commands import get_command_term
from ..mdp.curriculum import make_stages
from ..mdp.robot_state import get_robot_state
from ..robot.poses import SIT

Trace = dict[str, Tensor]
"""Recorded values as [steps, envs, ...], and `time` as [steps]."""
Criteria = dict[str, Callable[[Trace], Tensor]]
"""By the name of a failure, a function that is true for the episodes that fail in that way."""
Case = Mapping[str, object]
SuccessTest = Mapping[str, object]

_RANDOMIZATION_STAGES = ("trunk_com", "head_com", "wheel_friction")


def make_test(
    cfg: DuckEnvCfg,
    cases: dict[str, Case],
    record_extra: Callable[[ManagerBasedRlEnv], Trace] = lambda env: {},
) -> SuccessTest:
    """Return a success test with the pass rate of the config's terrain."""
    is_rough = cfg.scene.terrain is not None and cfg.scene.terrain.terrain_type == "generator"
    return {
        "pass_rate": 0.8 if is_rough else 0.9,
        "prepare": _prepare_cfg,
        "record": lambda env: _record_state(env) | record_extra(env),
        "cases": cases,
    }


def make_case(
    seconds: float,
    criteria: Criteria,
    start: str = "home",
    twist: tuple[float, ...] | Callable[[float], tuple[float, ...]] = (),
    disturb: Callable[[ManagerBasedRlEnv, float], None] = lambda env, time: None,
) -> Case:
    """`twist` is constant or a function of time. `disturb` runs before each step, with the time."""

    def start_case(env: ManagerBasedRlEnv) -> None:
        env.event_manager.get_term_cfg("start").func.pin(start)
        for name in ("head", "body"):
            get_command_term(env, name).pin()

    def drive_case(env: ManagerBasedRlEnv, time: float) -> None:
        get_command_term(env, "twist").pin(*(twist(time) if callable(twist) else twist))
        disturb(env, time)

    case = {"seconds": seconds, "start": start_case, "drive": drive_case, "criteria": criteria}
    if start in ("seated", "face_down", "face_up"):
        case["settle"] = 0.7  # Otherwise the policy could use the initial drop to bounce up.
    if start == "seated":
        case["hold"] = _compute_sit_action
    return case


def _compute_sit_action(env: ManagerBasedRlEnv) -> Tensor:
    action = cast(FilteredJointPositionAction, env.action_manager.get_term("joint_pos"))
    return action.compute_action(torch.tensor(SIT, device=env.device))


def _prepare_cfg(cfg: DuckEnvCfg) -> None:
    """Use the final randomization and every terrain level, without random pushes."""
    cfg.events.pop("push", None)
    for name in _RANDOMIZATION_STAGES & cfg.stages.keys():
        cfg.stages[name] = make_stages(max(cfg.stages[name])[1])
    # Episodes continue after a fall, so that the criteria can name it.
    for name in ("fell", "stayed_down", "not_seated", "left_tile"):
        cfg.terminations.pop(name, None)
    cfg.curriculum.pop("terrain_level", None)
    if cfg.scene.terrain is not None:
        cfg.scene.terrain.max_init_terrain_level = None


def _record_state(env: ManagerBasedRlEnv) -> Trace:
    state = get_robot_state(env)
    return {
        "xy": state.position[:, :2],
        "height": state.height,
        "yaw": state.yaw,
        "tilt": state.tilt,
        "gravity": state.gravity,
        "velocity": state.velocity,
        "angular_velocity": state.angular_velocity,
        "joints": state.joint_positions,
        "sin_beak_pitch": state.sin_beak_pitch,
        "foot_contacts": state.foot_contacts,
        "head_contact": state.head_contact,
        "body_contact": state.body_contact,
    }
