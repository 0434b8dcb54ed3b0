"""Terms that several skills share. A `penalize_` term is never negative; its weight always is."""

import torch
from mjlab.envs import ManagerBasedRlEnv
from torch import Tensor

from ..robot.poses import HEAD, STAND_HEIGHT
from .robot_state import RobotState, get_robot_state
from .shaping import gaussian, rms, smoothstep
from .trackers import MotionTracker

NARROW_UPRIGHT_WIDTH = 0.05**0.5
"""The width at which `reward_upright` loses 9 % to a tilt of 4°."""


def compute_uprightness(state: RobotState, width: float) -> Tensor:
    """Unlike a Gaussian of the sine of the tilt, this is near zero upside down."""
    return torch.exp((state.cos_tilt - 1) / width**2)


def compute_pose_score(
    state: RobotState, height_error: Tensor, leg_error: Tensor, width: float = 0.04
) -> Tensor:
    """A product, so that height, tilt and leg pose cannot be traded against each other."""
    leg_score = gaussian(rms(leg_error), 0.4)
    return gaussian(height_error, width) * compute_uprightness(state, 0.4) * leg_score


def compute_standing_gate(state: RobotState) -> Tensor:
    """1 when the trunk is high and upright, 0 when it is low or tilted."""
    return smoothstep(state.height, 0.09, 0.11) * smoothstep(state.tilt, 45, 20)


def reward_alive(env: ManagerBasedRlEnv) -> Tensor:
    """1 unless this step terminated the episode."""
    return (~env.termination_manager.terminated).float()


def reward_upright(env: ManagerBasedRlEnv, width: float = NARROW_UPRIGHT_WIDTH) -> Tensor:
    """A Gaussian of the sine of the tilt."""
    return torch.exp((get_robot_state(env).cos_tilt.clamp(min=0).square() - 1) / width**2)


def reward_stand_height(env: ManagerBasedRlEnv, width: float) -> Tensor:
    """A Gaussian of the trunk's distance from the standing height."""
    return gaussian(get_robot_state(env).height - STAND_HEIGHT, width)


def reward_leg_pose(env: ManagerBasedRlEnv, width: float = 0.5) -> Tensor:
    """The mean Gaussian of the leg joints' offsets from home."""
    return gaussian(get_robot_state(env).leg_error, width).mean(1)


def reward_head_pose(env: ManagerBasedRlEnv, width: float = 0.5) -> Tensor:
    """The mean Gaussian of the head joints' errors."""
    return gaussian(get_robot_state(env).head_error, width).mean(1)


def penalize_fall(env: ManagerBasedRlEnv) -> Tensor:
    """1 on any termination but a numerical divergence, which is not the policy's fault."""
    terminations = env.termination_manager
    return (terminations.terminated & ~terminations.get_term("nan_state")).float()


def penalize_head_action_rate(env: ManagerBasedRlEnv) -> Tensor:
    """The squared change of the head's actions."""
    return (env.action_manager.action - env.action_manager.prev_action)[:, HEAD].square().sum(1)


def penalize_head_bias(env: ManagerBasedRlEnv) -> Tensor:
    """The averaged head error. It is linear, so it has a gradient where a Gaussian has none."""
    bias = MotionTracker.get(env).head_bias
    # Errors of the neck and head pitch with opposite signs add up in the beak's pitch.
    beak_pitch_bias = (bias[:, 0] - bias[:, 1]).abs()
    return (bias.abs().sum(1) + beak_pitch_bias) / 4


def penalize_standing_head_bias(env: ManagerBasedRlEnv) -> Tensor:
    """The averaged head error, only while standing."""
    return penalize_head_bias(env) * compute_standing_gate(get_robot_state(env))


def penalize_head_contact(env: ManagerBasedRlEnv) -> Tensor:
    """1 while the head or neck touches the terrain."""
    return get_robot_state(env).head_contact.float()


def penalize_trunk_rates(env: ManagerBasedRlEnv) -> Tensor:
    """The squared roll and pitch rates."""
    return get_robot_state(env).angular_velocity[:, :2].square().sum(1)


def penalize_standing_trunk_rates(env: ManagerBasedRlEnv) -> Tensor:
    """The squared roll and pitch rates, only while standing."""
    return penalize_trunk_rates(env) * compute_standing_gate(get_robot_state(env))


def penalize_angular_momentum(env: ManagerBasedRlEnv) -> Tensor:
    """The squared angular momentum of the whole robot."""
    return env.scene["robot/root_angmom"].data.square().sum(1)


def penalize_impact(env: ManagerBasedRlEnv) -> Tensor:
    """The trunk's absolute vertical acceleration."""
    return MotionTracker.get(env).vertical_acceleration.abs()


def penalize_torque(env: ManagerBasedRlEnv) -> Tensor:
    """The squared motor torques."""
    return get_robot_state(env).servo.torque.square().sum(1)


def penalize_torque_rate(env: ManagerBasedRlEnv) -> Tensor:
    """The squared change of the motor torques."""
    return MotionTracker.get(env).torque_change.square().sum(1)


def penalize_self_contact(env: ManagerBasedRlEnv) -> Tensor:
    """1 on any self-contact but toes on hip brackets, which is how the robot sits."""
    get_counts = get_robot_state(env).contacts.get_counts
    allowed = get_counts("left_toe") + get_counts("right_toe")
    return (get_counts("self") > allowed)[:, 0].float()


def penalize_joint_limits(env: ManagerBasedRlEnv) -> Tensor:
    """The joints' travel past their soft limits."""
    state = get_robot_state(env)
    positions = state.joint_positions
    return (positions - positions.clamp(*state.soft_limits.T)).abs().sum(1)


def penalize_target_overshoot(env: ManagerBasedRlEnv) -> Tensor:
    """Targets over 0.3 rad past a hard limit. A soft servo needs some overshoot to make torque."""
    state = get_robot_state(env)
    target = state.robot.data.joint_pos_target.index_select(1, state.servo.target_ids)
    return ((target - target.clamp(*state.hard_limits.T)).abs() - 0.3).clamp(min=0).sum(1)


def penalize_foot_tilt(env: ManagerBasedRlEnv) -> Tensor:
    """The squared sine of the tilt of each foot in contact."""
    state = get_robot_state(env)
    return ((1 - state.cos_foot_tilt.square()).clamp(min=0) * state.foot_contacts).sum(1)
