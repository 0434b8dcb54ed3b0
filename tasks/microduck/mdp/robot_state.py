"""Quantities that terms read, each computed once per step however many terms use it."""

from functools import cached_property
from typing import Self, cast

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.event_manager import EventTermCfg
from mjlab.sim.sim_data import WarpBridge
from torch import Tensor

from ..robot.links import SIDES
from ..robot.poses import CROWN, HEAD, HOME, LEGS
from ..robot.servo import VoltageServo
from .contacts import Contacts
from .curriculum import StageValues, get_env_cfg
from .frames import Frames
from .masks import EnvSelection, assign_where, to_mask
from .shaping import wrap_angle
from .terrain_height import TerrainHeight


def get_robot_state(env: ManagerBasedRlEnv) -> "RobotState":
    """Return the env's RobotState, with its trackers up to date."""
    state: RobotState = env.event_manager.get_term_cfg("duck").func
    state.update_trackers()
    return state


def get_stage(env: ManagerBasedRlEnv, name: str) -> Tensor:
    """Return the current value of `env.stages[name]` as a 0-d tensor."""
    return get_robot_state(env).stages.by_name[name]


class Tracker:
    """State that accumulates through an episode. Its buffers are only ever updated in place."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        self.env = env
        self._buffers: list[Tensor] = []

    @classmethod
    def get(cls, env: ManagerBasedRlEnv) -> Self:
        """Return the env's tracker of this class."""
        return cast(Self, get_robot_state(env).trackers[cls])

    def create_buffer(self, *shape: int, dtype: torch.dtype = torch.float) -> Tensor:
        """Return an [envs, *shape] buffer that is zeroed at each reset."""
        buffer = torch.zeros(self.env.num_envs, *shape, dtype=dtype, device=self.env.device)
        self._buffers.append(buffer)
        return buffer

    def update(self, state: "RobotState") -> None:
        """Advance by one control step."""
        raise NotImplementedError

    def reset(self, state: "RobotState", mask: Tensor) -> None:
        """Start the episodes of `mask`. Of their state, only `qpos` and `qvel` are valid yet."""
        for buffer in self._buffers:
            assign_where(mask, buffer, 0)


class RobotState:
    """A step event, since mjlab runs those between the rewards and the observations.

    Properties may be views of the simulation's buffers: copy any that you keep.
    """

    def __init__(self, cfg: EventTermCfg, env: ManagerBasedRlEnv) -> None:
        self.env = env
        self.data = cast(WarpBridge, env.sim.data)
        self.model = cast(WarpBridge, env.sim.model)
        self.robot = env.scene["robot"]
        self.servo: VoltageServo = self.robot.actuators[0]
        model = env.sim.mj_model
        self.terrain = TerrainHeight(model, env.device)
        self.contacts = Contacts(env)
        self.stages = StageValues(env)
        self._frames = Frames(model, env.device)
        self.trunk_id = model.body("robot/trunk").id
        self.head_id = model.body("robot/head").id
        self.mouth_id = model.site("robot/mouth_tip").id
        self.foot_ids = self._to_tensor([model.site(f"robot/{side}_foot").id for side in SIDES])
        wheels = [name for name in self.robot.joint_names if "wheel" in name]
        wheel_dofs = [int(model.joint(f"robot/{name}").dofadr[0]) for name in wheels]
        self.wheel_dofs = self._to_tensor(wheel_dofs).long()
        self.home = self._to_tensor(HOME)
        self.leg_ids = self._to_tensor(LEGS)
        self._crown = self._to_tensor(CROWN)
        self.soft_limits = self.robot.data.soft_joint_pos_limits[0, self.servo.target_ids]
        self.hard_limits = self.robot.data.joint_pos_limits[0, self.servo.target_ids]
        self.imu_mounting = torch.eye(3, device=env.device).repeat(env.num_envs, 1, 1)
        # Written by the `start` event.
        self.start_xy = torch.zeros(env.num_envs, 2, device=env.device)
        self.start_yaw = torch.zeros(env.num_envs, device=env.device)
        self.start_pitch = torch.zeros(env.num_envs, device=env.device)
        self.trackers = {cls: cls(env) for cls in get_env_cfg(env).trackers}
        self._trackers_are_stale = False

    def _to_tensor(self, values: object) -> Tensor:
        return torch.tensor(values, device=self.env.device)

    def __call__(self, env: ManagerBasedRlEnv, env_ids: None) -> None:
        """Keep values from before this step's pushes and resets out of the observations."""
        self.update_trackers()
        self.invalidate_cache()

    def begin_step(self) -> None:
        """Have the first read after the physics steps update the trackers."""
        self._trackers_are_stale = True

    def update_trackers(self) -> None:
        """Advance the trackers, at most once per control step."""
        if self._trackers_are_stale:
            self._trackers_are_stale = False
            self.invalidate_cache()
            for tracker in self.trackers.values():
                tracker.update(self)

    def reset(self, env_ids: EnvSelection) -> None:
        """Reset the trackers. mjlab calls this after the reset events."""
        mask = to_mask(self.env, env_ids)
        self.invalidate_cache()
        for tracker in self.trackers.values():
            tracker.reset(self, mask)
        self.invalidate_cache()

    def invalidate_cache(self) -> None:
        """Discard every cached property."""
        for name in _CACHED_PROPERTIES.intersection(vars(self)):
            delattr(self, name)

    def get_command(self, name: str) -> Tensor:
        """Return a command as the policy observes it."""
        return cast(Tensor, self.env.command_manager.get_command(name))

    def to_trunk_frame(self, vector: Tensor) -> Tensor:
        """Rotate an [envs, 3] world vector into the trunk frame."""
        return (vector.unsqueeze(-1) * self.rotation).sum(1)

    def get_height_above_terrain(self, points: Tensor) -> Tensor:
        """Return the height of [..., 3] world points above the terrain under them."""
        if self.terrain.is_flat:
            return points[..., 2]
        return points[..., 2] - self.terrain.get_height(points[..., :2])

    @cached_property
    def _rotations(self) -> Tensor:
        return self._frames.compute_rotations(self.data.xquat)

    # The trunk. The robot is the scene's first entity, so its free joint comes first.

    @cached_property
    def position(self) -> Tensor:
        return self.data.qpos[:, :3]

    @cached_property
    def velocity(self) -> Tensor:
        """In the world frame."""
        return self.data.qvel[:, :3]

    @cached_property
    def local_velocity(self) -> Tensor:
        return self.to_trunk_frame(self.velocity)

    @cached_property
    def angular_velocity(self) -> Tensor:
        """In the trunk frame."""
        return self.data.qvel[:, 3:6]

    @cached_property
    def rotation(self) -> Tensor:
        return self._rotations[:, 0]

    @cached_property
    def gravity(self) -> Tensor:
        """Unit vector in the trunk frame; x is the sine of the forward pitch."""
        return -self.rotation[:, 2]

    @cached_property
    def cos_tilt(self) -> Tensor:
        return self.rotation[:, 2, 2]

    @cached_property
    def tilt(self) -> Tensor:
        """In degrees from upright."""
        return self.cos_tilt.clamp(-1, 1).acos().rad2deg()

    @cached_property
    def yaw(self) -> Tensor:
        """From the lateral axis, so that it stays continuous through a forward roll."""
        return torch.atan2(-self.rotation[:, 0, 1], self.rotation[:, 1, 1])

    @cached_property
    def yaw_from_start(self) -> Tensor:
        return wrap_angle(self.yaw - self.start_yaw)

    @cached_property
    def height(self) -> Tensor:
        return self.get_height_above_terrain(self.position)

    # Joints.

    @cached_property
    def joint_positions(self) -> Tensor:
        return self.data.qpos.index_select(1, self.servo.qpos_ids)

    @cached_property
    def joint_velocities(self) -> Tensor:
        return self.data.qvel.index_select(1, self.servo.dof_ids)

    @cached_property
    def leg_velocities(self) -> Tensor:
        return self.joint_velocities.index_select(1, self.leg_ids)

    @cached_property
    def wheel_velocities(self) -> Tensor:
        return self.data.qvel.index_select(1, self.wheel_dofs)

    @cached_property
    def joint_offsets(self) -> Tensor:
        """From the home pose."""
        return self.joint_positions - self.home

    @cached_property
    def leg_error(self) -> Tensor:
        return self.joint_offsets.index_select(1, self.leg_ids)

    @cached_property
    def head_error(self) -> Tensor:
        """From the head command, which is zero in skills that take none."""
        return self.joint_offsets[:, HEAD] - self.get_command("head")

    # Feet (left, right), head and contacts.

    @cached_property
    def foot_positions(self) -> Tensor:
        return self.data.site_xpos.index_select(1, self.foot_ids)

    @cached_property
    def foot_rotations(self) -> Tensor:
        return self._rotations[:, 2:]

    @cached_property
    def foot_heights(self) -> Tensor:
        return self.get_height_above_terrain(self.foot_positions)

    @cached_property
    def foot_lift(self) -> Tensor:
        """Height of the higher foot above the lower."""
        return (self.foot_heights[:, 0] - self.foot_heights[:, 1]).abs()

    @cached_property
    def foot_gap(self) -> Tensor:
        return self.to_trunk_frame(self.foot_positions[:, 0] - self.foot_positions[:, 1])[:, 1]

    @cached_property
    def cos_foot_tilt(self) -> Tensor:
        return self.foot_rotations[..., 2, 2]

    @cached_property
    def mouth_height(self) -> Tensor:
        return self.get_height_above_terrain(self.data.site_xpos[:, self.mouth_id])

    @cached_property
    def sin_beak_pitch(self) -> Tensor:
        """1 when the beak points straight down, -1 straight up."""
        return -self._rotations[:, 1, 2, 0]

    @cached_property
    def foot_contacts(self) -> Tensor:
        return self.contacts.get_counts("feet") > 0

    @cached_property
    def single_support(self) -> Tensor:
        return self.foot_contacts[:, 0] ^ self.foot_contacts[:, 1]

    @cached_property
    def double_support(self) -> Tensor:
        return self.foot_contacts.all(1)

    @cached_property
    def head_contact(self) -> Tensor:
        return self.contacts.get_counts("head")[:, 0] > 0

    @cached_property
    def crown_contact(self) -> Tensor:
        """Whether the head touches the terrain with its top facing down."""
        crown_z = (self._rotations[:, 1, 2] * self._crown).sum(1)
        return self.head_contact & (crown_z < -0.3)

    @cached_property
    def body_contact(self) -> Tensor:
        """Whether anything but the feet touches the terrain."""
        return self.contacts.get_counts("whole")[:, 0] > self.contacts.get_counts("feet").sum(1)

    @cached_property
    def any_contact(self) -> Tensor:
        return self.contacts.get_counts("whole")[:, 0] > 0

    # The ball, if there is one, is the scene's last entity.

    @cached_property
    def ball_position(self) -> Tensor:
        return self.data.qpos[:, -7:-4]

    @cached_property
    def ball_velocity(self) -> Tensor:
        return self.data.qvel[:, -6:-3]


_CACHED_PROPERTIES = {
    name for name, member in vars(RobotState).items() if isinstance(member, cached_property)
}
