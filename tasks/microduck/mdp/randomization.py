"""Domain randomization and pushes. Nothing accumulates across resets.

No event requests recomputed model constants. mjlab would recompute them for every env on almost
every step, and those that these events would change only scale the softness of constraints.
"""

import math

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.envs.mdp import dr
from mjlab.managers.event_manager import EventTermCfg, requires_model_fields
from mjlab.managers.scene_entity_config import SceneEntityCfg
from mjlab.utils.lab_api.math import matrix_from_quat, quat_from_angle_axis
from torch import Tensor

from ..robot.links import SIDES
from .curriculum import Stages, get_env_cfg, make_stages
from .masks import EnvSelection, assign_where, to_mask
from .robot_state import get_robot_state, get_stage
from .shaping import sample_uniform


def make_randomization_events() -> dict[str, EventTermCfg]:
    """Return the events that every skill starts from."""
    return {
        "sole_friction": EventTermCfg(
            func=dr.geom_friction,
            mode="startup",
            params={
                "asset_cfg": SceneEntityCfg("robot", geom_names=("left_sole_.*", "right_sole_.*")),
                "operation": "abs",
                "ranges": (0.7, 1.3),
                "shared_random": True,
            },
        ),
        "sole_shape": EventTermCfg(
            func=randomize_sole_shape,
            mode="startup",
            params={"shift": 0.002, "inset": (-0.001, 0.003), "heel_rise": (-0.0009, 0.0006)},
        ),
        "trunk_mass": EventTermCfg(
            func=randomize_trunk_mass, mode="startup", params={"spread": 0.05}
        ),
        "encoder_bias": EventTermCfg(
            func=dr.encoder_bias, mode="startup", params={"bias_range": (-0.015, 0.015)}
        ),
        "imu_mounting": EventTermCfg(
            func=randomize_imu_mounting, mode="startup", params={"degrees": 6.0}
        ),
        "battery": EventTermCfg(
            func=randomize_battery, mode="startup", params={"volts": (6.5, 8.2), "sag": (0.0, 0.2)}
        ),
        "centres_of_mass": EventTermCfg(func=randomize_centers_of_mass, mode="reset"),
        "servos": EventTermCfg(func=randomize_servos, mode="reset", params={"spread": 0.1}),
        "push": EventTermCfg(func=push_robot, mode="interval", interval_range_s=(3.0, 6.0)),
    }


def make_randomization_stages() -> dict[str, Stages]:
    """Return the stages of the ranges that those events use."""
    return {
        # Beyond 15 mm the center of mass can leave the support polygon.
        "trunk_com": make_stages(0.003, {500: 0.005, 1000: 0.010, 1500: 0.015}),
        "head_com": make_stages(0.003, {500: 0.005, 1000: 0.010}),
        "push_speed": make_stages(0.0, {500: 0.08, 1000: 0.3}),
    }


@requires_model_fields("geom_pos")
def randomize_sole_shape(
    env: ManagerBasedRlEnv,
    env_ids: None,
    shift: float,
    inset: tuple[float, float],
    heel_rise: tuple[float, float],
) -> None:
    """Move the sole's capsules, to cover how a mesh or a real sole differs from them.

    In meters: the sole moves forward or back by up to `shift`, each long capsule moves toward the
    other by `inset`, and the heel moves up by `heel_rise`. A `robot_xml` model is left as it is.
    """
    if get_env_cfg(env).robot_xml:
        return
    like = get_robot_state(env).start_yaw
    forward = sample_uniform(like, -shift, shift)
    rise = sample_uniform(like, *heel_rise)
    positions = get_robot_state(env).model.geom_pos
    for side, outward in zip(SIDES, (1, -1), strict=True):
        for part, direction in (("inner", outward), ("outer", -outward), ("heel", 0)):
            geom = env.sim.mj_model.geom(f"robot/{side}_sole_{part}").id
            lateral = direction * sample_uniform(like, *inset)
            # The sole is canted by 5°, so a lateral move within it has a vertical component.
            vertical = rise if part == "heel" else outward * lateral * math.tan(math.radians(5))
            offset = torch.stack((forward, lateral, vertical), dim=1)
            positions[:, geom] = env.sim.get_default_field("geom_pos")[geom] + offset


@requires_model_fields("body_mass", "body_inertia", "body_subtreemass")
def randomize_trunk_mass(env: ManagerBasedRlEnv, env_ids: None, spread: float) -> None:
    """Scale the trunk's mass and inertia by one factor within 1 ± `spread`."""
    state = get_robot_state(env)
    scale = sample_uniform(state.start_yaw, 1 - spread, 1 + spread)
    trunk = state.trunk_id
    added_mass = env.sim.get_default_field("body_mass")[trunk] * (scale - 1)
    for field, body in (("body_mass", trunk), ("body_subtreemass", trunk), ("body_subtreemass", 0)):
        getattr(state.model, field)[:, body] = env.sim.get_default_field(field)[body] + added_mass
    inertia = env.sim.get_default_field("body_inertia")[trunk]
    state.model.body_inertia[:, trunk] = inertia * scale[:, None]


def randomize_imu_mounting(env: ManagerBasedRlEnv, env_ids: None, degrees: float) -> None:
    """Rotate the IMU by up to `degrees` about a random axis."""
    axis = torch.randn(env.num_envs, 3, device=env.device)
    angle = sample_uniform(axis[:, 0], 0.0, math.radians(degrees))
    get_robot_state(env).imu_mounting[:] = matrix_from_quat(quat_from_angle_axis(angle, axis))


def randomize_battery(
    env: ManagerBasedRlEnv, env_ids: None, volts: tuple[float, float], sag: tuple[float, float]
) -> None:
    """Sample the battery voltage, and its sag in volts per N m."""
    servo = get_robot_state(env).servo
    servo.battery_voltage.uniform_(*volts)
    servo.voltage_sag.uniform_(*sag)


@requires_model_fields("body_ipos")
def randomize_centers_of_mass(env: ManagerBasedRlEnv, env_ids: EnvSelection) -> None:
    """Offset the centers of mass of the trunk, neck and head."""
    mask = to_mask(env, env_ids)
    for name, stage in (("trunk", "trunk_com"), ("neck", "head_com"), ("head", "head_com")):
        body = env.sim.mj_model.body(f"robot/{name}").id
        centers = get_robot_state(env).model.body_ipos[:, body]
        offset = sample_uniform(centers) * get_stage(env, stage)
        assign_where(mask, centers, env.sim.get_default_field("body_ipos")[body] + offset)


@requires_model_fields("dof_armature", "dof_frictionloss")
def randomize_servos(env: ManagerBasedRlEnv, env_ids: EnvSelection, spread: float) -> None:
    """Scale each servo's dry friction and armature within 1 ± `spread`."""
    mask = to_mask(env, env_ids)
    servo = get_robot_state(env).servo
    assign_where(mask, servo.friction_scale, 1 + spread * sample_uniform(servo.friction_scale))
    default = env.sim.get_default_field("dof_armature").index_select(0, servo.dof_ids)
    armature = default * (1 + spread * sample_uniform(servo.friction_scale))
    _assign_dofs(mask, get_robot_state(env).model.dof_armature, servo.dof_ids, armature)


@requires_model_fields("dof_frictionloss")
def randomize_wheel_friction(env: ManagerBasedRlEnv, env_ids: EnvSelection) -> None:
    """Sample one bearing friction for all four wheels, up to the stage's value."""
    state = get_robot_state(env)
    # A sixth of the episodes get the upper bound, which is the hardest and also Pollen's value.
    fraction = sample_uniform(state.start_yaw, 0.0, 1.2).clamp(max=1)
    friction = fraction[:, None] * get_stage(env, "wheel_friction")
    _assign_dofs(to_mask(env, env_ids), state.model.dof_frictionloss, state.wheel_dofs, friction)


def push_robot(env: ManagerBasedRlEnv, env_ids: EnvSelection) -> None:
    """Add a random horizontal velocity of up to `push_speed` per axis."""
    velocity = get_robot_state(env).data.qvel[:, :2]
    push = sample_uniform(velocity) * get_stage(env, "push_speed")
    assign_where(to_mask(env, env_ids), velocity, velocity + push)


def _assign_dofs(mask: Tensor, field: Tensor, dof_ids: Tensor, values: Tensor) -> None:
    current = field.index_select(1, dof_ids)
    field.index_copy_(1, dof_ids, torch.where(mask[:, None], values, current))
