"""Generate two synthetic G1 motions from keyframes, as CSVs in mjlab's format at 30 fps.

They are purely kinematic: balance and torque limits are not considered.
Usage: python motions/make_motions.py
"""

from pathlib import Path

import mujoco
import numpy as np
from mjlab.asset_zoo.robots import get_g1_robot_cfg
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation
from scipy.special import softmax

FPS = 30
Pose = dict[str, float]
"""Radians by joint, for both sides unless one is named, and the pelvis's `roll` and `pitch`."""

STAND: Pose = {"hip_pitch": -0.312, "knee": 0.669, "ankle_pitch": -0.363}
STAND |= {"shoulder_pitch": 0.2, "shoulder_roll": 0.2, "elbow": 0.6}
ARMS_UP: Pose = {"shoulder_pitch": -2.8, "shoulder_roll": 0.45, "elbow": 1.45}
STAR = ARMS_UP | {"hip_pitch": -0.1, "knee": 0.2, "ankle_pitch": -0.1, "hip_roll": 0.75}
READY = STAND | ARMS_UP | {"hip_roll": 0.25, "ankle_roll": -0.23}
SQUAT = STAND | {"pitch": 0.35, "hip_pitch": -1.3, "knee": 1.6, "ankle_pitch": -0.65}
SQUAT |= {"shoulder_pitch": -1.5, "elbow": 1.3}
ARMS_OUT = STAND | {"shoulder_pitch": 0.0, "shoulder_roll": 1.5, "elbow": 1.3}

CARTWHEEL: dict[float, Pose] = {
    0.0: STAND,
    0.2: STAND,
    0.9: READY,
    1.3: STAR | {"roll": -0.7, "left_knee": 0.7, "left_hip_pitch": -0.4, "waist_roll": -0.2},
    1.6: STAR | {"roll": -1.75, "left_hip_roll": 1.6, "left_knee": 0.6, "waist_roll": -0.45},
    2.0: STAR | {"roll": -np.pi},
    2.4: STAR | {"roll": -4.53, "right_hip_roll": 1.6, "right_knee": 0.6, "waist_roll": 0.45},
    2.7: STAR | {"roll": -5.58, "right_knee": 0.7, "right_hip_pitch": -0.4, "waist_roll": 0.2},
    3.1: READY | {"roll": -2 * np.pi},
    3.8: STAND | {"roll": -2 * np.pi},
    4.2: STAND | {"roll": -2 * np.pi},
}
SQUAT_AND_STRETCH: dict[float, Pose] = {
    0.0: STAND,
    0.3: STAND,
    1.4: SQUAT,
    1.8: SQUAT,
    2.9: ARMS_OUT,
    3.2: ARMS_OUT,
    4.0: STAND,
    5.0: STAND,
}


def get_angle(pose: Pose, joint: str) -> float:
    """Look up `joint`. Roll and yaw angles are mirrored for the right side."""
    name = joint.removesuffix("_joint")
    value = pose.get(name, pose.get(name.removeprefix("left_").removeprefix("right_"), 0.0))
    return -value if name.startswith("right_") and name.endswith(("roll", "yaw")) else value


def interpolate_frames(keyframes: dict[float, Pose]) -> np.ndarray:
    """Return the CSV rows, with the root placed so that the lowest point rests without sliding."""
    model = get_g1_robot_cfg().build().spec.compile()
    names = ["roll", "pitch", *(model.joint(index).name for index in range(1, model.njnt))]
    key_angles = [[get_angle(pose, name) for name in names] for pose in keyframes.values()]
    times = np.arange(round(max(keyframes) * FPS) + 1) / FPS
    angles = PchipInterpolator(list(keyframes), key_angles)(times)
    quats = Rotation.from_euler("xy", angles[:, :2]).as_quat()
    poses = np.hstack([np.roll(quats, 1, axis=1), angles[:, 2:]])
    points = np.array([_compute_lowest_points(model, pose) for pose in poses])
    # A softmin over the heights keeps the root continuous when the support point changes.
    weights = softmax(-points[..., 2] / 0.02, axis=1)[..., None]
    slips = np.diff(points[..., :2], axis=0, prepend=points[:1, :, :2])
    root = np.column_stack([-(slips * weights).sum(1).cumsum(0), -points[..., 2].min(1)])
    return np.hstack([root, quats, angles[:, 2:]])


def _compute_lowest_points(model: mujoco.MjModel, pose: np.ndarray) -> np.ndarray:
    """Return the lowest point at both ends of each collider, all capsules or spheres on the G1."""
    data = mujoco.MjData(model)
    data.qpos[:] = 0, 0, 0, *pose
    mujoco.mj_kinematics(model, data)
    geoms = np.flatnonzero(model.geom_contype)
    half_axes = data.geom_xmat[geoms].reshape(-1, 3, 3)[:, :, 2] * model.geom_size[geoms, 1:2]
    midpoints = data.geom_xpos[geoms] - model.geom_size[geoms, :1] * (0, 0, 1)
    return np.concatenate([midpoints + half_axes, midpoints - half_axes])


MOTIONS = {"cartwheel.csv": CARTWHEEL, "squat_and_stretch.csv": SQUAT_AND_STRETCH}

if __name__ == "__main__":
    for file, keyframes in MOTIONS.items():
        rows = interpolate_frames(keyframes).round(4) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
        np.savetxt(Path(__file__).with_name(file), rows, "%g", ",")
