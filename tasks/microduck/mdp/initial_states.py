"""The states that episodes start from, each just above the local terrain."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.event_manager import EventTermCfg
from numpy.random import Generator
from torch import Tensor

from ..robot.links import SIDES
from ..robot.poses import CROUCH, HIP_PITCHES, HOME, PERCH, SIT, TUCK, Pose, interpolate_sit_path
from .curriculum import get_env_cfg
from .masks import EnvSelection, assign_where, to_mask
from .robot_state import RobotState, get_robot_state
from .shaping import rotate_2d, sample_uniform

_SAMPLE_COUNT = 512  # Per kind. Position and yaw are sampled again at every reset.


@dataclass
class InitialState:
    joints: np.ndarray
    pitch: float = 0.0
    """Degrees forward."""
    roll: float = 0.0
    twist: float = 0.0
    """Degrees about the trunk's own z axis, which roll a supine robot onto its side."""
    pitch_rate: float = 0.0


def _sample_pose(rng: Generator, pose: Pose, noise: float, fraction: float = 1.0) -> np.ndarray:
    """Return joints `fraction` of the way from home to `pose`, with uniform noise."""
    return np.add(HOME, fraction * np.subtract(pose, HOME)) + rng.uniform(-noise, noise, len(pose))


def _sample_crouched(rng: Generator) -> InitialState:
    depth = rng.uniform(0.35, 1)
    pitch = 55 * depth + rng.uniform(-10, 10)
    return InitialState(_sample_pose(rng, CROUCH, 0.12, depth), pitch, rng.uniform(-8, 8))


def _sample_sitting_down(rng: Generator) -> InitialState:
    pose, _ = interpolate_sit_path(rng.uniform(0.2, 0.95))
    return InitialState(_sample_pose(rng, pose, 0.05), *rng.uniform(-4, 4, 2))


def _sample_mid_roll(rng: Generator) -> InitialState:
    joints = _sample_pose(rng, TUCK, 0.14, rng.uniform(0.3, 1))
    return InitialState(joints, rng.uniform(50, 340), pitch_rate=rng.uniform(0, 3))


def _sample_landing(rng: Generator) -> InitialState:
    """The end of a roll: rotating forward over the heels onto flat soles."""
    depth = rng.uniform(0.3, 1)
    hip_flexion = rng.uniform(0, 0.7)
    joints = _sample_pose(rng, PERCH, 0.08, depth)
    joints[HIP_PITCHES] += depth * hip_flexion * np.array([-1, 1])
    pitch = depth * (20 + math.degrees(hip_flexion) - rng.uniform(0, 30))
    return InitialState(joints, 360 + pitch, pitch_rate=depth * rng.uniform(0, 2))


SAMPLERS: dict[str, Callable[[Generator], InitialState]] = {
    "home": lambda rng: InitialState(np.array(HOME)),
    "standing": lambda rng: InitialState(_sample_pose(rng, HOME, 0.05), *rng.uniform(-5, 5, 2)),
    "seated": lambda rng: InitialState(_sample_pose(rng, SIT, 0.1), *rng.uniform(-5, 5, 2)),
    "sitting_down": _sample_sitting_down,
    "crouched": _sample_crouched,
    "face_down": lambda rng: InitialState(_sample_pose(rng, HOME, 0.2), 90),
    "face_up": lambda rng: InitialState(_sample_pose(rng, HOME, 0.2), -90),
    "rolling_over": lambda rng: InitialState(
        _sample_pose(rng, HOME, 0.2), -90, twist=rng.uniform(-90, 90)
    ),
    "mid_roll": _sample_mid_roll,
    "landing": _sample_landing,
}


class ResetToInitialState:
    """Reset event. The states are computed once on the CPU, so a reset only selects one."""

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRlEnv) -> None:
        self._placer = _GroundPlacer(env.sim.mj_model)
        self._device = env.device
        self._table = torch.cat([self._build_table(kind) for kind in get_env_cfg(env).starts])
        self._pinned_table: Tensor | None = None
        circle = [(math.cos(i * math.tau / 8), math.sin(i * math.tau / 8)) for i in range(8)]
        self._footprint = torch.tensor([(0.0, 0.0), *circle], device=env.device)

    def pin(self, kind: str | None) -> None:
        """Start only from `kind`, which need not be in `env.starts`. None unpins."""
        self._pinned_table = self._build_table(kind) if kind else None

    def __call__(self, env: ManagerBasedRlEnv, env_ids: EnvSelection, spread: float) -> None:
        state = get_robot_state(env)
        rows = self._sample_rows(state)
        pitch, pitch_rate, radius = rows[:, :3].unbind(1)
        qpos = rows[:, 3:]
        yaw = sample_uniform(pitch, -math.pi, math.pi)
        xy = env.scene.env_origins[:, :2] + sample_uniform(qpos[:, :2], -spread, spread)
        qpos[:, :2] = xy + rotate_2d(qpos[:, :2], yaw)
        # A yaw multiplies the quaternion's (w, z) and (x, y) pairs as complex numbers.
        qpos[:, 3:7:3] = rotate_2d(qpos[:, 3:7:3], yaw / 2)
        qpos[:, 4:6] = rotate_2d(qpos[:, 4:6], yaw / 2)
        qpos[:, 2] += sample_uniform(yaw, 0.0, 0.004)
        if not state.terrain.is_flat:
            points = qpos[:, None, :2] + radius[:, None, None] * self._footprint
            qpos[:, 2] += state.terrain.get_height(points).amax(1)

        mask = to_mask(env, env_ids)
        assign_where(mask, state.data.qpos[:, : qpos.shape[1]], qpos)
        assign_where(mask, state.data.qvel[:, 4], pitch_rate)
        assign_where(mask, state.start_xy, xy)
        assign_where(mask, state.start_yaw, yaw)
        assign_where(mask, state.start_pitch, pitch)

    def _sample_rows(self, state: RobotState) -> Tensor:
        index = torch.randint(_SAMPLE_COUNT, state.start_yaw.shape, device=self._device)
        if self._pinned_table is not None:
            return self._pinned_table.index_select(0, index)
        edges = state.stages.start_weights.cumsum(0)
        draw = sample_uniform(state.start_yaw, 0, 1) * edges[-1]
        kind = (draw[:, None] >= edges[:-1]).sum(1)
        return self._table.index_select(0, kind * _SAMPLE_COUNT + index)

    def _build_table(self, kind: str) -> Tensor:
        if kind not in SAMPLERS:
            raise ValueError(f"env.starts: unknown kind {kind!r}; expected one of {list(SAMPLERS)}")
        rng = np.random.default_rng(0)  # Fixed, so that only the env's seed decides an episode.
        rows = [self._placer.build_row(SAMPLERS[kind](rng)) for _ in range(_SAMPLE_COUNT)]
        return torch.tensor(np.array(rows), dtype=torch.float, device=self._device)


class _GroundPlacer:
    """Translates a pose so that its lowest point is at z = 0 and its feet are at the origin."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        is_robot = model.body_rootid == model.body("robot/trunk").id
        self.geoms = np.flatnonzero(is_robot[model.geom_bodyid] & (model.geom_contype > 0))
        servo_joints = model.actuator_trnid[:, 0]
        self.servo_qpos = model.jnt_qposadr[servo_joints]
        self.joint_limits = model.jnt_range[servo_joints].T
        self.qpos_size = 6 + int(is_robot[model.jnt_bodyid].sum())
        self.foot_sites = [model.site(f"robot/{side}_foot").id for side in SIDES]
        # Each primitive as a box with rounded edges, which covers spheres and capsules too.
        size = model.geom_size[self.geoms]
        geom_type = model.geom_type[self.geoms]
        is_sphere = geom_type == mujoco.mjtGeom.mjGEOM_SPHERE
        is_rounded = is_sphere | (geom_type == mujoco.mjtGeom.mjGEOM_CAPSULE)
        self.radius = np.where(is_rounded, size[:, 0], 0)
        self.half_size = np.where(is_rounded[:, None], size[:, 1:2] * (0, 0, 1), size)
        self.mesh_vertices = {}
        for index in np.flatnonzero(geom_type == mujoco.mjtGeom.mjGEOM_MESH):
            mesh = model.mesh(model.geom_dataid[self.geoms[index]])
            self.mesh_vertices[index] = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]

    def build_row(self, initial: InitialState) -> np.ndarray:
        """Return pitch, pitch rate, the radius of the footprint, and then `qpos`."""
        qpos = self.data.qpos
        qpos[:3] = 0
        euler = np.radians([initial.pitch, initial.roll, initial.twist])
        mujoco.mju_euler2Quat(qpos[3:7], euler, "yxz")
        qpos[self.servo_qpos] = initial.joints.clip(*self.joint_limits)
        mujoco.mj_kinematics(self.model, self.data)
        centers = self.data.geom_xpos[self.geoms]
        local_up = self.data.geom_xmat[self.geoms, 6:]
        depth = (np.abs(local_up) * self.half_size).sum(1) + self.radius
        for index, vertices in self.mesh_vertices.items():
            depth[index] = -(vertices @ local_up[index]).min()
        lowest = centers[:, 2] - depth
        near_ground = centers[lowest < lowest.min() + 0.03, :2]
        radius = np.hypot(*near_ground.T).max() + 0.035
        qpos[:2] = -self.data.site_xpos[self.foot_sites, :2].mean(0)
        qpos[2] = -lowest.min()
        header = (math.radians(initial.pitch), initial.pitch_rate, radius)
        return np.concatenate([header, qpos[: self.qpos_size]])
