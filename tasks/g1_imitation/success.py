"""The success test: the whole motion from its first frame, with no reset to hide a fall."""

from typing import cast

import numpy as np
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.tasks.tracking.mdp import MotionCommand, MotionCommandCfg
from mjlab.utils.lab_api.math import matrix_from_quat
from torch import Tensor

from .._acrobatics import Trace, is_standing, read_stance, remove_pushes, slice_last

HOLD_SECONDS = 1.5  # On the last frame, which is assumed to be a stand.
INVERTED_DEGREES = 135


def make_success_test(cfg: ManagerBasedRlEnvCfg) -> dict[str, object]:
    """Return a test with one case, as long as the motion plus `HOLD_SECONDS`."""
    with np.load(cast(MotionCommandCfg, cfg.commands["motion"]).motion_file) as motion:
        seconds = len(motion["joint_pos"]) * cfg.sim.mujoco.timestep * cfg.decimation
    case = {"seconds": seconds + HOLD_SECONDS, "drive": _hold_last_frame, "criteria": CRITERIA}
    cases = {"motion": case}
    return {"pass_rate": 0.9, "prepare": _prepare_cfg, "record": _record_step, "cases": cases}


def _prepare_cfg(cfg: ManagerBasedRlEnvCfg) -> None:
    remove_pushes(cfg)
    cfg.terminations = {"time_out": cfg.terminations["time_out"]}
    command = cast(MotionCommandCfg, cfg.commands["motion"])
    command.sampling_mode = "start"
    command.velocity_range = {}


def _hold_last_frame(env: ManagerBasedRlEnv, time: float) -> None:
    """Stay on the last frame, after which mjlab would teleport the robot to the first."""
    command = cast(MotionCommand, env.command_manager.get_term("motion"))
    command.time_steps.clamp_(max=command.motion.time_step_total - 2)


def _record_step(env: ManagerBasedRlEnv) -> Trace:
    command = cast(MotionCommand, env.command_manager.get_term("motion"))
    # The reference bodies' displacement since frame 0, less the anchor's horizontal displacement.
    moved = command.motion.body_pos_w[command.time_steps] - command.motion.body_pos_w[0]
    moved[..., :2] -= moved[:, command.motion_anchor_body_index, None, :2].clone()
    upright = matrix_from_quat(command.body_quat_w[:, 0])[:, 2, 2]
    return read_stance(env) | {
        "hands_down": env.scene["hands"].data.found > 0,
        "trunk_down": (env.scene["trunk"].data.found > 0).any(1),
        "error": (command.body_pos_relative_w - command.robot_body_pos_w).norm(dim=-1).mean(1),
        "error_if_still": moved.norm(dim=-1).mean(1),
        "reference_tilt": upright.clamp(-1, 1).acos().rad2deg(),
    }


def _exceeds_tracking_error(trace: Trace) -> Tensor:
    """The limit is half the error of staying in the first pose, and at least 5 cm."""
    return trace["error"].mean(0) > (trace["error_if_still"].mean(0) / 2).clamp(min=0.05)


def _misses_inversion(trace: Trace) -> Tensor:
    on_hands = trace["hands_down"].any(-1) & ~trace["feet_down"].any(-1)
    inverts = ((trace["tilt"] > INVERTED_DEGREES) & on_hands).any(0)
    return (trace["reference_tilt"] > INVERTED_DEGREES).any(0) & ~inverts


def _misses_landing(trace: Trace) -> Tensor:
    """After an inversion, only the hands may touch the ground until both feet do."""
    inverted = (trace["tilt"] > INVERTED_DEGREES).cumsum(0) > 0
    landed = (inverted & trace["feet_down"].all(-1)).cumsum(0) > 0
    body_contact = trace["body_down"] & ~trace["hands_down"].any(-1)
    return inverted[-1] & (~landed[-1] | (inverted & ~landed & body_contact).any(0))


CRITERIA = {
    "strays from the motion": _exceeds_tracking_error,
    "is never upside down on its hands": _misses_inversion,
    "hits the ground with its head or trunk": lambda t: t["trunk_down"].any(0),
    "does not land on both feet": _misses_landing,
    "does not hold a stand": lambda t: ~is_standing(slice_last(t, 1), min_height=0.65, max_tilt=20),
}
