"""`env.robot_xml`: adapt an MJCF file of the robot, such as Pollen's, to the tasks."""

from pathlib import Path

import mujoco
import numpy as np

from .links import SIDES, get_all_links, get_leg_links, get_wheel_links
from .model import VISUAL_GROUP, add_sensors
from .poses import SERVOS

_REQUIRED_SITES = ("imu", "mouth_tip", "left_foot", "right_foot")
_MOUTH_JOINT = "mouth"


def load_robot_spec(path: str, rollers: bool) -> mujoco.MjSpec:
    """Load the bodies, joints and geoms at `path`; drop its scene, actuators and sensors."""
    try:
        spec = mujoco.MjSpec.from_file(str(Path(path).expanduser().resolve()))
        model = spec.compile()
    except ValueError as error:
        raise ValueError(f"env.robot_xml={path!r} cannot be loaded: {error}") from None
    _validate_model(model, path, rollers)

    scene = (*spec.worldbody.geoms, *spec.worldbody.lights)
    for element in (*spec.keys, *spec.actuators, *spec.sensors, *scene):
        spec.delete(element)
    spec.option = mujoco.MjSpec().option  # The task's `sim.mujoco` applies instead.
    if mouth := spec.joint(_MOUTH_JOINT):
        _close_mouth(spec, mouth, model.joint(_MOUTH_JOINT).range[0])
    _configure_ground_contacts(spec, rollers)
    _rename_bodies(spec, rollers)
    if all(geom.group != VISUAL_GROUP for geom in spec.geoms):
        for geom in spec.geoms:
            geom.group = VISUAL_GROUP  # Otherwise the GIFs would be empty.
    add_sensors(spec)
    return spec


def _validate_model(model: mujoco.MjModel, path: str, rollers: bool) -> None:
    prefix = f"env.robot_xml={path!r}"
    if model.njnt == 0 or model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE:
        raise ValueError(f"{prefix}: the first joint must be the trunk's free joint")
    joints = [model.joint(index).name for index in range(1, model.njnt)]
    expected = {link.hinge.name for link in get_all_links(rollers)}
    variant = "on rollers" if rollers else "on feet"
    if missing := expected - set(joints):
        raise ValueError(f"{prefix} lacks joints of the robot {variant}: {sorted(missing)}")
    if extra := set(joints) - expected - {_MOUTH_JOINT}:
        raise ValueError(f"{prefix} has joints that the robot {variant} lacks: {sorted(extra)}")
    if tuple(name for name in joints if name in SERVOS) != SERVOS:
        raise ValueError(f"{prefix}: the servo joints must be in the order {list(SERVOS)}")
    sites = {model.site(index).name for index in range(model.nsite)}
    if missing := set(_REQUIRED_SITES) - sites:
        raise ValueError(f"{prefix} lacks the sites {sorted(missing)}")


def _close_mouth(spec: mujoco.MjSpec, mouth: mujoco.MjsJoint, angle: float) -> None:
    """Weld the jaw at `angle`. The 14 actions do not drive it."""
    jaw = mouth.parent
    rotation = np.empty(4)
    mujoco.mju_axisAngle2Quat(rotation, mouth.axis, angle)
    mujoco.mju_mulQuat(jaw.quat, jaw.quat.copy(), rotation)
    spec.delete(mouth)


def _rename_bodies(spec: mujoco.MjSpec, rollers: bool) -> None:
    bodies = {link.name: spec.joint(link.hinge.name).parent for link in get_all_links(rollers)}
    bodies["trunk"] = spec.worldbody.first_body()
    old_names = {body.name: name for name, body in bodies.items()}
    for body in bodies.values():
        body.name = ""  # A new name may still belong to another of these bodies.
    for name, body in bodies.items():
        body.name = name
    for exclude in spec.excludes:
        exclude.bodyname1 = old_names.get(exclude.bodyname1, exclude.bodyname1)
        exclude.bodyname2 = old_names.get(exclude.bodyname2, exclude.bodyname2)


def _configure_ground_contacts(spec: mujoco.MjSpec, rollers: bool) -> None:
    for side in SIDES:
        links = get_wheel_links(side) if rollers else get_leg_links(side, rollers)[-1:]
        bodies = [spec.joint(link.hinge.name).parent for link in links]
        colliders = [geom for body in bodies for geom in body.geoms if geom.contype]
        for index, geom in enumerate(colliders):
            geom.priority = 1
            if not rollers:
                geom.name = f"{side}_sole_{index}"
            elif geom.meshname:
                # A hull of 64 vertices makes a tire a polygon, which barely rolls.
                spec.mesh(geom.meshname).maxhullvert = -1
