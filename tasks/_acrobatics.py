"""Ground contact sensors and standing criteria, shared by the three acrobatic tasks."""

from typing import Literal

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.sensor import ContactMatch, ContactSensorCfg, RayCastSensorCfg
from torch import Tensor

Trace = dict[str, Tensor]
"""Recorded values as [steps, envs, ...], and `time` as [steps]."""

G1_FEET = ("left_ankle_roll_link", "right_ankle_roll_link")


def add_ground_sensor(
    cfg: ManagerBasedRlEnvCfg, name: str, mode: Literal["geom", "body", "subtree"], *patterns: str
) -> None:
    """Add a sensor that counts contacts with the terrain and ignores self-collisions."""
    robot = ContactMatch(mode=mode, pattern=patterns, entity="robot")
    terrain = ContactMatch(mode="body", pattern="terrain")
    sensor = ContactSensorCfg(
        name=name, primary=robot, secondary=terrain, fields=("found",), reduce="none"
    )
    cfg.scene.sensors += (sensor,)


def remove_locomotion_terms(cfg: ManagerBasedRlEnvCfg, keep_rewards: tuple[str, ...]) -> None:
    """Reduce a velocity task to its robot, observations, randomisation and `keep_rewards`."""
    cfg.commands = {}
    cfg.curriculum = {}
    cfg.rewards = {name: cfg.rewards[name] for name in keep_rewards}
    del cfg.terminations["fell_over"], cfg.events["reset_base"], cfg.events["reset_robot_joints"]
    cfg.scene.sensors = tuple(s for s in cfg.scene.sensors if not isinstance(s, RayCastSensorCfg))
    for group in cfg.observations.values():
        for name in ("command", "foot_height"):
            group.terms.pop(name, None)


def remove_pushes(cfg: ManagerBasedRlEnvCfg) -> None:
    """Remove the event `push_robot`, if the task has it."""
    cfg.events.pop("push_robot", None)


def read_stance(env: ManagerBasedRlEnv) -> Trace:
    """Return the root height, the tilt in degrees and the contacts of `feet` and `whole`."""
    robot = env.scene["robot"].data
    foot_contacts = env.scene["feet"].data.found
    return {
        "height": robot.root_link_pos_w[:, 2],
        "tilt": (-robot.projected_gravity_b[:, 2]).clamp(-1, 1).acos().rad2deg(),
        "feet_down": foot_contacts > 0,
        "body_down": env.scene["whole"].data.found[:, 0] > foot_contacts.sum(1),
    }


def slice_last(trace: Trace, seconds: float) -> Trace:
    """Return the last `seconds` of `trace`."""
    selected = trace["time"] > trace["time"][-1] - seconds + 1e-4
    return {name: values[selected] for name, values in trace.items()}


def is_on_feet_only(trace: Trace) -> Tensor:
    """Require no body contact, and all feet down in 80 % of the steps, which allows balancing."""
    return (trace["feet_down"].all(-1).float().mean(0) >= 0.8) & ~trace["body_down"].any(0)


def is_standing(trace: Trace, min_height: float, max_tilt: float) -> Tensor:
    """Require `is_on_feet_only`, and both limits in every step."""
    is_upright = (trace["height"] > min_height) & (trace["tilt"] < max_tilt)
    return is_on_feet_only(trace) & is_upright.all(0)


def compute_gaussian(error: Tensor, width: float) -> Tensor:
    """Return 1 at zero `error`, and 1/e at `width`."""
    return torch.exp(-(error / width).square())


def compute_pose_error(env: ManagerBasedRlEnv) -> Tensor:
    """Return the RMS distance of the joints from the default pose."""
    robot = env.scene["robot"].data
    return (robot.joint_pos - robot.default_joint_pos).square().mean(1).sqrt()
