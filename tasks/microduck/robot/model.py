"""The robot, on feet or on rollers, and its ball as mjlab entities."""

import mujoco
import numpy as np
from mjlab.entity import EntityArticulationInfoCfg, EntityCfg

from . import links
from .links import SIDES, Vector, mirror_point
from .poses import HOME, SERVOS
from .servo import VoltageServoCfg
from .shapes import RED, SOLE_CANT, Shape, get_shapes

BALL_RADIUS = 0.035
# Group 0 belongs to the terrain, and viewers hide group 3.
VISUAL_GROUP = 2
COLLISION_GROUP = 3


def make_robot_cfg(rollers: bool) -> EntityCfg:
    """Return the robot entity, built from primitives."""
    return EntityCfg(
        spec_fn=build_roller_spec if rollers else build_walker_spec,
        init_state=EntityCfg.InitialStateCfg(
            pos=(0.0, 0.0, 0.141 if rollers else 0.117),
            joint_pos=dict(zip(SERVOS, HOME, strict=True)),
        ),
        articulation=EntityArticulationInfoCfg(
            actuators=(VoltageServoCfg(target_names_expr=SERVOS),),
            soft_joint_pos_limit_factor=0.9,
        ),
    )


def make_ball_cfg() -> EntityCfg:
    """Return the ball entity of BallKick."""
    init_state = EntityCfg.InitialStateCfg(pos=(0.3, 0.0, BALL_RADIUS))
    return EntityCfg(spec_fn=build_ball_spec, init_state=init_state)


def build_walker_spec() -> mujoco.MjSpec:
    """Build the robot on feet."""
    return _SpecBuilder().build_robot(rollers=False)


def build_roller_spec() -> mujoco.MjSpec:
    """Build the robot on rollers."""
    return _SpecBuilder().build_robot(rollers=True)


def build_ball_spec() -> mujoco.MjSpec:
    """Build a hollow ball of 15 g."""
    spec = mujoco.MjSpec()
    ball = spec.worldbody.add_body(name="ball")
    ball.add_freejoint()
    ball.add_geom(
        name="ball",
        size=(BALL_RADIUS, 0, 0),
        mass=0.015,
        typeinertia=mujoco.mjtGeomInertia.mjINERTIA_SHELL,
        friction=(0.5, 0.005, 0.0001),
        rgba=RED,
        group=VISUAL_GROUP,
    )
    return spec


def add_sensors(spec: mujoco.MjSpec) -> None:
    """Add the sensors that mjlab's velocity terms expect."""
    sensor = mujoco.mjtSensor
    for name, sensor_type, object_type, object_name in (
        ("imu_ang_vel", sensor.mjSENS_GYRO, mujoco.mjtObj.mjOBJ_SITE, "imu"),
        ("imu_lin_vel", sensor.mjSENS_VELOCIMETER, mujoco.mjtObj.mjOBJ_SITE, "imu"),
        ("root_angmom", sensor.mjSENS_SUBTREEANGMOM, mujoco.mjtObj.mjOBJ_BODY, "trunk"),
    ):
        spec.add_sensor(name=name, type=sensor_type, objtype=object_type, objname=object_name)


class _SpecBuilder:
    """Converts points in the trunk frame to MJCF offsets. No body is rotated in the zero pose."""

    def __init__(self) -> None:
        self.spec = mujoco.MjSpec()
        self.spec.compiler.degree = False
        self.origins: dict[str, Vector] = {"trunk": (0, 0, 0)}

    def build_robot(self, rollers: bool) -> mujoco.MjSpec:
        self.spec.worldbody.add_body(name="trunk").add_freejoint(name="root")
        self._set_inertial("trunk", links.TRUNK)
        # This order gives the joints the runtime's order.
        self._add_chain(links.get_leg_links("left", rollers))
        self._add_chain(links.NECK_AND_HEAD)
        self._add_chain(links.get_leg_links("right", rollers))
        if rollers:
            for side in SIDES:
                for wheel in links.get_wheel_links(side):
                    self._add_link(wheel, f"{side}_foot").armature = 1e-4

        foot = (-30.53, 50.4, -129) if rollers else (-30.53, 51.03, -105.32)
        cant = 0 if rollers else SOLE_CANT[0]
        self._add_site("left_foot", "left_foot", foot, (cant, 0, 0))
        self._add_site("right_foot", "right_foot", mirror_point(foot), (-cant, 0, 0))
        self._add_site("imu", "trunk", (-29.8, 17.55, 31), (0, 0, 0))
        self._add_site("mouth_tip", "head", (86.9, -0.1, 107.62), (0, 0.5, 0))
        for shape in get_shapes(rollers):
            self._add_shape(shape)
        add_sensors(self.spec)
        return self.spec

    def _get_offset(self, link_name: str, point: Vector) -> np.ndarray:
        return np.subtract(point, self.origins[link_name]) / 1000

    def _add_chain(self, chain: tuple[links.Link, ...]) -> None:
        parent = "trunk"
        for link in chain:
            self._add_link(link, parent)
            parent = link.name

    def _add_link(self, link: links.Link, parent: str) -> mujoco.MjsJoint:
        hinge = link.hinge
        self.origins[link.name] = hinge.anchor
        position = self._get_offset(parent, hinge.anchor)
        body = self.spec.body(parent).add_body(name=link.name, pos=position)
        self._set_inertial(link.name, link.inertial)
        return body.add_joint(name=hinge.name, axis=hinge.axis, range=hinge.range_radians)

    def _set_inertial(self, link_name: str, inertial: links.Inertial) -> None:
        body = self.spec.body(link_name)
        body.explicitinertial = True
        body.mass = inertial.grams / 1000
        body.ipos = self._get_offset(link_name, inertial.center)
        body.fullinertia = np.array([*inertial.moments, *inertial.products]) * 1e-7

    def _add_site(self, name: str, link_name: str, point: Vector, euler: Vector) -> None:
        self.spec.body(link_name).add_site(
            name=name, pos=self._get_offset(link_name, point), quat=_to_quaternion(euler), group=4
        )

    def _add_shape(self, shape: Shape) -> None:
        geom = self.spec.body(shape.link).add_geom(
            name=shape.name,
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.geom_type.upper()}"),
            pos=self._get_offset(shape.link, shape.center),
            quat=_to_quaternion(shape.euler),
            size=np.array([*shape.size, 0, 0][:3]) / 1000,
            group=VISUAL_GROUP if shape.color else COLLISION_GROUP,
        )
        if shape.color:
            geom.rgba = shape.color
            geom.contype = geom.conaffinity = 0
        elif shape.link.endswith(("foot", "wheel")):
            geom.priority = 1  # Its friction then applies even when it is below the terrain's.


def _to_quaternion(euler_degrees: Vector) -> np.ndarray:
    quaternion = np.empty(4)
    mujoco.mju_euler2Quat(quaternion, np.radians(euler_degrees), "xyz")
    return quaternion
