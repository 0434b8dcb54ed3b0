"""Forward kinematics, from poses to the arrays that mjlab's tracking task reads."""

import mujoco
import numpy as np
from mjlab.entity import EntityCfg

from orchestrator.manifest.skill import compute_digest

_PLANE_HEIGHT = 100.0


class Skeleton:
    def __init__(self, entity_cfg: EntityCfg) -> None:
        spec = entity_cfg.build().spec
        # Every collider is below this plane, so one collision pass gives the depth of each.
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, _PLANE_HEIGHT), contype=-1
        )
        self.model = model = spec.compile()
        self.data = mujoco.MjData(model)
        self.joint_names = [model.joint(index).name for index in range(1, model.njnt)]
        self.limits = np.where(model.jnt_limited[1:, None], model.jnt_range[1:], (-np.inf, np.inf))
        shape = (model.body_pos, model.body_quat, model.jnt_axis, model.jnt_range, model.geom_size)
        self.fingerprint = compute_digest([values.tolist() for values in shape])

    def compute_min_heights(self, qpos: np.ndarray) -> np.ndarray:
        """Return the height of the lowest collider point in each frame."""
        heights = np.empty(len(qpos))
        for frame, pose in enumerate(qpos):
            self.data.qpos[:] = pose
            mujoco.mj_kinematics(self.model, self.data)
            mujoco.mj_collision(self.model, self.data)
            heights[frame] = _PLANE_HEIGHT + self.data.contact.dist.min(initial=0)
        return heights

    def compute_tracking_arrays(self, qpos: np.ndarray, rate: float) -> dict[str, np.ndarray]:
        """Return the arrays of mjlab's npz format, with velocities by central differences."""
        data = self.data
        rows = []
        for frame, pose in enumerate(qpos):
            before = max(frame - 1, 0)
            after = min(frame + 1, len(qpos) - 1)
            seconds = (after - before) / rate
            mujoco.mj_differentiatePos(self.model, data.qvel, seconds, qpos[before], qpos[after])
            data.qpos[:] = pose
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
                stage(self.model, data)
            angular, linear = np.hsplit(data.cvel[1:], 2)  # About the robot's centre of mass.
            row = {
                "joint_pos": pose[7:],
                "joint_vel": data.qvel[6:],
                "body_pos_w": data.xpos[1:],
                "body_quat_w": data.xquat[1:],
                "body_lin_vel_w": linear + np.cross(angular, data.xpos[1:] - data.subtree_com[1]),
                "body_ang_vel_w": angular,
            }
            rows.append({name: values.astype(np.float32) for name, values in row.items()})
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
