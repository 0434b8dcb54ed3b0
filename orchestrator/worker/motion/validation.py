"""Plausibility checks that `allow` can disable. The limits tolerate retargeting errors."""

from collections.abc import Container

import numpy as np
from scipy.signal import fftconvolve

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.motion.clip import TO_WXYZ, TO_XYZW, MotionClip
from orchestrator.worker.motion.kinematics import Skeleton

MAX_JOINT_LIMIT_EXCESS = 0.1  # rad
MAX_GROUND_PENETRATION = 0.08  # m
MAX_ROOT_SPEED = 10.0  # m/s
MAX_ROOT_ANGULAR_SPEED = 30.0  # rad/s
MAX_JOINT_SPEED = 40.0  # rad/s
REPEAT_TOLERANCE = 0.002  # Mean squared difference, as a fraction of the clip's variance.


def validate_clip(clip: MotionClip, skeleton: Skeleton, allowed: Container[str]) -> None:
    """Raise a `ConfigError` that lists each failed check whose name is not in `allowed`."""
    results = {"quaternion_order": _check_quaternion_order(clip, skeleton)}
    # A wrong order is reported alone, since it makes the other checks fail too.
    if not results["quaternion_order"] or "quaternion_order" in allowed:
        results["repeats"] = _check_repeats(clip)
        results["joint_limits"] = _check_joint_limits(clip, skeleton)
        results["ground"] = _check_ground(clip, skeleton)
        results["jumps"] = _check_jumps(clip, skeleton)
    if errors := {name: text for name, text in results.items() if text and name not in allowed}:
        hint = f"if that is intended, add 'allow: [{', '.join(errors)}]' to the motion"
        raise ConfigError("; ".join([*errors.values(), hint]))


def _check_quaternion_order(clip: MotionClip, skeleton: Skeleton) -> str | None:
    """Fail if the other order makes the robot both more upright and closer to the ground."""
    given = clip.qpos[:: max(1, len(clip.qpos) // 200)]
    other = given.copy()
    other[:, 3:7] = given[:, 3:7][:, TO_XYZW if clip.line_numbers else TO_WXYZ]
    upright = [1 - 2 * np.square(qpos[:, 4:6]).sum(1).mean() for qpos in (given, other)]
    clearance = [np.abs(skeleton.compute_min_heights(qpos)).mean() for qpos in (given, other)]
    if upright[1] <= upright[0] or clearance[0] <= max(0.05, 2 * clearance[1]):
        return None
    actual, expected = ("wxyz", "xyzw") if clip.line_numbers else ("xyzw", "wxyz")
    return f"the quaternions seem to be {actual}; expected {expected}"


def _check_joint_limits(clip: MotionClip, skeleton: Skeleton) -> str | None:
    excess = np.abs(clip.joint_positions - clip.joint_positions.clip(*skeleton.limits.T))
    if excess.max() <= MAX_JOINT_LIMIT_EXCESS:
        return None
    frame, joint = np.unravel_index(excess.argmax(), excess.shape)
    low, high = skeleton.limits[joint]
    return (
        f"{skeleton.joint_names[joint]} is {clip.joint_positions[frame, joint]:.3g} at "
        f"{clip.format_location(frame)}, outside its range of {low:.3g} to {high:.3g} rad"
    )


def _check_ground(clip: MotionClip, skeleton: Skeleton) -> str | None:
    depths = -skeleton.compute_min_heights(clip.qpos)
    if depths.max() <= MAX_GROUND_PENETRATION:
        return None
    location = clip.format_location(depths.argmax())
    return f"the robot penetrates the ground by {depths.max():.2f} m at {location}"


def _check_jumps(clip: MotionClip, skeleton: Skeleton) -> str | None:
    translations = np.linalg.norm(np.diff(clip.qpos[:, :3], axis=0), axis=1)
    angles = (clip.root_rotations[1:] * clip.root_rotations[:-1].inv()).magnitude()
    deltas = np.column_stack([translations, angles, np.abs(np.diff(clip.joint_positions, axis=0))])
    joint_limits = [MAX_JOINT_SPEED] * len(skeleton.joint_names)
    ratios = deltas * clip.fps / [MAX_ROOT_SPEED, MAX_ROOT_ANGULAR_SPEED, *joint_limits]
    if ratios.max() <= 1:
        return None
    frame, column = np.unravel_index(ratios.argmax(), ratios.shape)
    name = ["the root", "the root", *skeleton.joint_names][column]
    delta = f"{deltas[frame, column]:.2g} {'rad' if column else 'm'}"
    return f"{name} jumps by {delta} at {clip.format_location(frame + 1)}"


def _check_repeats(clip: MotionClip) -> str | None:
    """Autocorrelate the joint positions only, since the root may advance between repeats."""
    joints = clip.joint_positions - clip.joint_positions.mean(0)
    count = len(joints)
    energy = np.square(joints).sum(1)
    if energy.mean() < 1e-6:
        return None
    correlation = fftconvolve(joints, joints[::-1], axes=0).sum(1)[count - 1 :]
    overlap_energy = (energy.cumsum() + energy[::-1].cumsum())[::-1]
    difference = (overlap_energy - 2 * correlation) / np.arange(count, 0, -1) / energy.mean()
    has_moved = np.maximum.accumulate(difference) > 0.5
    lags = np.flatnonzero((has_moved & (difference < REPEAT_TOLERANCE))[: count // 2 + 2])
    if not len(lags):
        return None
    return f"the motion repeats after {lags[0] / clip.fps:.1f} of its {count / clip.fps:.1f} s"
