"""The get-up's initial states, sampled by dropping the robot and simulating until it rests."""

import math

import mujoco
import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers import EventTermCfg
from mjlab.utils.lab_api.math import quat_from_euler_xyz, quat_mul
from torch import Tensor

GRAVITY_BY_POSE = {  # In the pelvis frame.
    "back": (-1, 0, 0),
    "front": (1, 0, 0),
    "left side": (0, 1, 0),
    "right side": (0, -1, 0),
}
# With straight limbs, the robot would roll off its side.
_SIDE_POSE_JOINTS = {"hip_pitch": -0.7, "knee": 1.2, "shoulder_pitch": -0.9, "elbow": 1.0}
_SAMPLE_COUNT = 16
_MAX_DROPS = 200


class LyingReset:
    """A reset event that selects a resting state and rotates it to a random heading."""

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRlEnv) -> None:
        joints = env.scene["robot"].data.default_joint_pos[0].cpu().numpy()
        states = [_sample_states(env.sim.mj_model, joints, pose) for pose in GRAVITY_BY_POSE]
        self.states = torch.tensor(np.array(states), dtype=torch.float, device=env.device)
        self.fixed_pose: str | None = None

    def __call__(self, env: ManagerBasedRlEnv, env_ids: Tensor) -> None:
        pose_ids = torch.randint_like(env_ids, len(GRAVITY_BY_POSE))
        if self.fixed_pose:
            pose_ids[:] = list(GRAVITY_BY_POSE).index(self.fixed_pose)
        qpos = self.states[pose_ids, torch.randint_like(env_ids, _SAMPLE_COUNT)]
        yaw = math.tau * torch.rand_like(qpos[:, 0])
        qpos[:, :2] = env.scene.env_origins[env_ids, :2]
        qpos[:, 3:7] = quat_mul(quat_from_euler_xyz(0 * yaw, 0 * yaw, yaw), qpos[:, 3:7])
        env.scene["robot"].write_root_link_pose_to_sim(qpos[:, :7], env_ids)
        env.scene["robot"].write_joint_position_to_sim(qpos[:, 7:], env_ids=env_ids)


def _sample_states(model: mujoco.MjModel, default: np.ndarray, pose: str) -> list[np.ndarray]:
    """Discard each drop that ends in another pose, or with the robot still moving."""
    down = GRAVITY_BY_POSE[pose]
    joints = default.copy()
    if pose.endswith("side"):
        for part, angle in _SIDE_POSE_JOINTS.items():
            joints[[part in model.joint(index).name for index in range(1, model.njnt)]] = angle
    data = mujoco.MjData(model)
    rng = np.random.default_rng(0)
    states = []
    for _ in range(_MAX_DROPS):
        mujoco.mj_resetData(model, data)
        data.qpos[:3] = 0, 0, 0.3
        mujoco.mju_axisAngle2Quat(data.qpos[3:7], np.cross(down, (0, 0, -1.0)), math.pi / 2)
        data.qpos[7:] = (joints + rng.uniform(-0.2, 0.2, len(joints))).clip(*model.jnt_range[1:].T)
        data.ctrl[:] = data.qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]]
        mujoco.mj_step(model, data, round(1.5 / model.opt.timestep))
        gravity = -data.xmat[model.jnt_bodyid[0], 6:]
        if gravity @ down > 0.8 and np.abs(data.qvel[:6]).max() < 0.1:
            states.append(data.qpos.copy())
        if len(states) == _SAMPLE_COUNT:
            return states
    raise ValueError(f"only {len(states)} of {_MAX_DROPS} drops came to rest in the pose '{pose}'")
