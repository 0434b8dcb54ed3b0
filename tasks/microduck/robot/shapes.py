"""Collision and visual primitives, in millimeters in the trunk frame with every joint at zero."""

from dataclasses import dataclass, replace

from .links import SIDES, WHEEL_RADIUS, Vector, get_wheel_links, mirror_point

Color = tuple[float, float, float, float]
YELLOW: Color = (1.0, 0.84, 0.16, 1.0)
GOLD: Color = (0.96, 0.7, 0.1, 1.0)
ORANGE: Color = (1.0, 0.42, 0.05, 1.0)
WHITE: Color = (0.97, 0.97, 0.97, 1.0)
BLACK: Color = (0.06, 0.06, 0.07, 1.0)
RED: Color = (0.85, 0.12, 0.2, 1.0)

SOLE_CANT: Vector = (5, 0, 0)
"""Rotation of the left sole that makes it level in the home pose."""
_ALONG_X = (0, 90, 0)
_ALONG_Y = (90, 0, 0)


@dataclass(frozen=True)
class Shape:
    name: str
    link: str
    geom_type: str
    center: Vector
    size: tuple[float, ...]
    """Half extents, as in MJCF."""
    color: Color | None = None
    """A shape with a color is visual only; one without is for collision only."""
    euler: Vector = (0, 0, 0)
    """Degrees about x, y and z."""


_CENTER = (
    Shape("battery", "trunk", "box", (-33.7, 0, -7.9), (9.3, 18.2, 35.1)),
    Shape("crown", "head", "box", (52, 0, 146.5), (40.5, 22, 6), euler=(0, -5.5, 0)),
    Shape("face", "head", "box", (55, 0, 118), (31.5, 44, 13.5), euler=(0, -2.5, 0)),
    Shape("upper_nape", "head", "capsule", (0, 0, 122), (26, 6), euler=_ALONG_Y),
    Shape("lower_nape", "head", "capsule", (-16.5, 0, 109), (12, 17), euler=_ALONG_Y),
    Shape("belly", "trunk", "ellipsoid", (-7, 0, 4), (50, 41, 41), YELLOW),
    Shape("tail", "trunk", "ellipsoid", (-48, 0, 25), (22, 17, 8), YELLOW, (0, 45, 0)),
    Shape("throat", "neck", "capsule", (27, 0, 64), (14, 28), YELLOW),
    Shape("skull", "head", "ellipsoid", (20, 0, 125), (49, 43, 30), YELLOW),
    Shape("upper_bill", "head", "ellipsoid", (58, 0, 116), (34, 29, 8), ORANGE),
    Shape("lower_bill", "head", "ellipsoid", (56, 0, 107), (31, 25, 5), ORANGE),
)
_LEFT = (
    Shape("left_shin", "left_shin", "capsule", (-30.5, 36.8, -58.3), (7, 22)),
    Shape(
        "left_hip_side", "left_hip", "capsule", (13.6, 33.2, -17.5), (8.8, 9.1), None, (90, 76.7, 0)
    ),
    Shape("left_hip_front", "left_hip", "capsule", (22.8, 24.2, -17.5), (8.8, 7), euler=_ALONG_Y),
    Shape("left_eye", "head", "sphere", (45, 24, 134), (11,), WHITE),
    Shape("left_pupil", "head", "sphere", (49, 28, 135.5), (6.5,), BLACK),
    Shape("left_wing", "left_thigh", "ellipsoid", (-14, 49, -24), (33, 15, 21), GOLD, (0, -30, 0)),
    Shape("left_shank", "left_shin", "capsule", (-30.5, 46, -63), (8, 23), ORANGE),
)
# The heel is 0.9 mm above the other two capsules, so the foot rocks backward as Pollen's mesh does.
_LEFT_FOOT = (
    Shape(
        "left_sole_inner", "left_foot", "capsule", (-19.25, 37.3, -99), (7.5, 15.25), None, _ALONG_X
    ),
    Shape(
        "left_sole_outer",
        "left_foot",
        "capsule",
        (-19.25, 63.4, -96.7),
        (7.5, 15.25),
        None,
        _ALONG_X,
    ),
    Shape(
        "left_sole_heel",
        "left_foot",
        "capsule",
        (-43, 50.35, -96.95),
        (7.5, 13.1),
        None,
        (95, 0, 0),
    ),
    Shape(
        "left_web", "left_foot", "ellipsoid", (-23, 50.35, -98.3), (30, 23, 7), ORANGE, SOLE_CANT
    ),
)
_LEFT_SKATE = (Shape("left_boot", "left_foot", "ellipsoid", (-23.5, 50.3, -99), (44, 14, 11), RED),)


def get_shapes(rollers: bool) -> list[Shape]:
    """Return every shape of the robot, on feet or on rollers."""
    left = (*_LEFT, *(_LEFT_SKATE if rollers else _LEFT_FOOT))
    shapes = [*_CENTER, *left, *map(_mirror_shape, left)]
    if not rollers:
        return shapes
    radius = WHEEL_RADIUS * 1000
    for side in SIDES:
        for wheel in get_wheel_links(side):
            name = wheel.name
            axle = wheel.hinge.anchor
            # A sphere touches the ground at one point, as the narrow tire does.
            shapes.append(Shape(name, name, "sphere", axle, (radius,)))
            shapes.append(
                Shape(f"{name}_tire", name, "cylinder", axle, (radius, 3.9), WHITE, _ALONG_Y)
            )
    return shapes


def _mirror_shape(shape: Shape) -> Shape:
    x, y, z = shape.euler
    return replace(
        shape,
        name=shape.name.replace("left", "right"),
        link=shape.link.replace("left", "right"),
        center=mirror_point(shape.center),
        euler=(-x, y, -z),
    )
