"""The servos in the runtime's order, and the poses and heights that tasks refer to."""

import numpy as np

Pose = tuple[float, ...]

_LEG = ("hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle")
SERVOS = (
    *(f"left_{joint}" for joint in _LEG),
    *("neck_pitch", "head_pitch", "head_yaw", "head_roll"),
    *(f"right_{joint}" for joint in _LEG),
)
LEFT_LEG = slice(0, 5)
HEAD = slice(5, 9)
RIGHT_LEG = slice(9, 14)
LEGS = (*range(0, 5), *range(9, 14))
HIP_ROLLS = slice(1, 11, 9)  # An index list would be copied to the GPU on each use.
HIP_PITCHES = slice(2, 12, 9)
KNEES = (SERVOS.index("left_knee"), SERVOS.index("right_knee"))


def _make_symmetric_pose(
    left_leg: Pose, neck_pitch: float = 0.3491, head_pitch: float = 0.3491
) -> Pose:
    return (*left_leg, neck_pitch, head_pitch, 0.0, 0.0, *(-angle for angle in left_leg))


_FOLDED_LEG = (0.0, -0.0873, -1.15, 1.25, 1.05)
HOME = _make_symmetric_pose((0.0, -0.0873, -0.4579, -0.0049, 0.4530))
SIT = _make_symmetric_pose((0.0, 0.0, -0.4079, 1.35, 0.0))
PERCH = _make_symmetric_pose((0.0, 0.0, -0.4079, 1.35, 1.4))
"""The sit with the toes turned down. Leaning forward by 20°, it rests on flat soles."""
CROUCH = _make_symmetric_pose(_FOLDED_LEG)
TUCK = _make_symmetric_pose(_FOLDED_LEG, neck_pitch=-1.0, head_pitch=1.0)

# Heights of the trunk's origin, with the soft servos sagging under the robot's weight.
STAND_HEIGHT = 0.115
SIT_HEIGHT = 0.060

SIT_PATH = (
    (0.0, HOME, STAND_HEIGHT),
    (0.45, _make_symmetric_pose((0.0, -0.05, -0.78, 0.75, 1.52), -1.3, 0.9), 0.085),
    (0.62, _make_symmetric_pose((0.0, 0.0, -0.78, 1.26, 1.4), -1.1, 0.85), 0.069),
    (0.8, _make_symmetric_pose((0.0, 0.0, -0.5, 1.45, 0.5), -0.9, 0.8), 0.062),
    (1.0, SIT, SIT_HEIGHT),
)
"""Keyframes of (fraction, pose, trunk height) between the stand and the sit. The trunk stays
upright, and the head moves forward as a counterweight while the feet roll over the heels."""

FALLEN_DEGREES = 40.0
# These must be easy to reach, or the policy stays in a crouch just below FALLEN_DEGREES.
RECOVERED_DEGREES = 25.0
RECOVERED_HEIGHT = 0.09

CROWN = (-0.479, 0.0, 0.878)
"""Direction of the top of the head, in the frame of the `mouth_tip` site."""


def interpolate_sit_path(fraction: float) -> tuple[Pose, float]:
    """Return the pose and trunk height at `fraction` of SIT_PATH."""
    fractions, poses, heights = (np.array(column) for column in zip(*SIT_PATH, strict=True))
    pose = tuple(np.interp(fraction, fractions, angles) for angles in poses.T)
    return pose, np.interp(fraction, fractions, heights)
