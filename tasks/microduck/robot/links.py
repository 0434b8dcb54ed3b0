"""Masses and joints of the production robot, from Pollen Robotics' microduck_rl (Apache-2.0).

Points are millimeters in the trunk frame (x forward, y left, z up) with every joint at zero.
"""

import math
from dataclasses import dataclass, replace

Vector = tuple[float, float, float]

SIDES = ("left", "right")
WHEEL_RADIUS = 0.015
"""In meters."""


@dataclass(frozen=True)
class Inertial:
    grams: float
    center: Vector
    moments: Vector
    """xx, yy and zz about `center`, in g cm²."""
    products: Vector = (0, 0, 0)
    """xy, xz and yz, with the signs of MJCF's `fullinertia`."""


@dataclass(frozen=True)
class Hinge:
    name: str
    anchor: Vector
    axis: Vector
    range_degrees: tuple[float, float] = (0, 0)
    """Hard limits. (0, 0) is unlimited, as in MJCF."""

    @property
    def range_radians(self) -> tuple[float, float]:
        return math.radians(self.range_degrees[0]), math.radians(self.range_degrees[1])


@dataclass(frozen=True)
class Link:
    name: str
    hinge: Hinge
    inertial: Inertial


TRUNK = Inertial(
    220.155, (-19.9039, -0.0188, 3.5349), (1514.22, 1749.52, 1361.39), (-1.238, -292.12, 0.726)
)

NECK_AND_HEAD = (
    Link(
        "neck",
        Hinge("neck_pitch", (27.1439, 14.5, 32.5), (0, -1, 0), (-90, 60)),
        Inertial(
            48.732, (26.4156, -0.9416, 56.1875), (203.047, 190.747, 49.646), (-2.307, 0.374, 0.762)
        ),
    ),
    Link(
        "head_hinge",
        Hinge("head_pitch", (27.1514, 14.5, 82.5229), (0, 1, 0), (-90, 90)),
        Inertial(6.309, (27.1514, -0.2481, 89.8404), (14.756, 5.586, 12.14), (0, 0, -0.095)),
    ),
    Link(
        "head_swivel",
        Hinge("head_yaw", (27.1514, -0.1, 99.316), (0, 0, 1), (-170, 170)),
        Inertial(
            32.476, (26.7141, -6.2497, 115.3597), (55.229, 45.207, 49.738), (0.693, 0.4, 3.057)
        ),
    ),
    Link(
        "head",  # Includes the closed jaw.
        Hinge("head_roll", (11.1514, -0.1, 115.816), (-1, 0, 0), (-25, 25)),
        Inertial(
            209.074,
            (40.3169, 0.181, 123.7064),
            (1486.52, 2611.89, 3303.08),
            (-22.513, -167.819, -2.243),
        ),
    ),
)

_LEFT_LEG = (
    Link(
        "left_hip_swivel",
        Hinge("left_hip_yaw", (7.1439, 17.5, -5), (0, 0, -1), (-25, 30)),
        Inertial(
            28.088, (9.0876, 17.5032, -21.93), (41.632, 51.013, 30.894), (0.012, -0.506, 0.016)
        ),
    ),
    Link(
        "left_hip",
        Hinge("left_hip_roll", (23.7439, 17.5, -17.5), (1, 0, 0), (-22, 22)),
        Inertial(5.234, (18.3812, 28.8488, -17.4989), (6.18, 5.837, 9.621), (3.245, 0, 0)),
    ),
    Link(
        "left_thigh",
        Hinge("left_hip_pitch", (5.2439, 38.5, -17.5), (0, 1, 0), (-90, 90)),
        Inertial(
            65.082,
            (-16.9269, 54.635, -23.9117),
            (143.578, 260.967, 231.48),
            (6.494, -59.226, -7.791),
        ),
    ),
    Link(
        "left_shin",
        Hinge("left_knee", (-30.5332, 38.5, -39.5), (0, -1, 0), (-90, 90)),
        Inertial(
            24.25, (-30.2331, 47.6103, -70.1362), (63.746, 53.694, 25.013), (0.148, 0.175, 10.714)
        ),
    ),
    Link(
        "left_foot",
        Hinge("left_ankle", (-30.5332, 65, -81.5), (0, 1, 0), (-90, 90)),
        Inertial(
            29.302, (-24.8603, 49.3442, -94.9307), (67.529, 82.558, 116.148), (-0.906, 3.77, 1.004)
        ),
    ),
)

_LEFT_SKATE = Inertial(
    24.092, (-24.93, 49.64, -95.13), (58.75, 90.1, 105.85), (-0.974, 4.218, 2.547)
)


def mirror_point(point: Vector) -> Vector:
    """Reflect `point` in the sagittal plane."""
    return (point[0], -point[1], point[2])


def get_leg_links(side: str, rollers: bool) -> tuple[Link, ...]:
    """Return the links from the hip down. With `rollers`, a skate frame replaces the foot."""
    links = _LEFT_LEG
    if rollers:
        links = (*links[:-1], replace(links[-1], inertial=_LEFT_SKATE))
    return links if side == "left" else tuple(map(_mirror_link, links))


def get_wheel_links(side: str) -> tuple[Link, ...]:
    """Return the front and rear wheel. A positive rate rolls forward on both sides."""
    y = 50.3 if side == "left" else -50.3
    return tuple(
        Link(
            f"{side}_{end}_wheel",
            Hinge(f"passive_{(side[0] + end[0]).upper()}_wheel", (x, y, -114), (0, 1, 0)),
            Inertial(7.13, (x, y, -114), (3.283, 5.884, 3.283)),
        )
        for end, x in (("front", 11.47), ("rear", -58.53))
    )


def get_all_links(rollers: bool) -> list[Link]:
    """Return every link but the trunk."""
    links = list(NECK_AND_HEAD)
    for side in SIDES:
        links += get_leg_links(side, rollers)
        if rollers:
            links += get_wheel_links(side)
    return links


def _mirror_link(link: Link) -> Link:
    """The axis is chosen so that a symmetric pose has right = -left on every joint."""
    hinge = link.hinge
    inertial = link.inertial
    xy, xz, yz = inertial.products
    return Link(
        link.name.replace("left", "right"),
        Hinge(
            hinge.name.replace("left", "right"),
            mirror_point(hinge.anchor),
            mirror_point(hinge.axis),
            (-hinge.range_degrees[1], -hinge.range_degrees[0]),
        ),
        replace(inertial, center=mirror_point(inertial.center), products=(-xy, xz, -yz)),
    )
