"""The runtime's 61 inputs for the actor, and noise-free, privileged inputs for the critic."""

import torch
from mjlab.envs import ManagerBasedRlEnv, mdp
from mjlab.managers.observation_manager import ObservationGroupCfg, ObservationTermCfg
from mjlab.utils.noise import UniformNoiseCfg
from torch import Tensor

from .robot_state import get_robot_state
from .trackers import MotionTracker


def make_observation_groups() -> dict[str, ObservationGroupCfg]:
    """Return the `actor` and `critic` groups that every skill starts from."""
    actor = {
        "base_ang_vel": _make_imu_term("angular_velocity", noise=0.03),
        "projected_gravity": _make_imu_term("gravity", noise=0.01),
        "joint_pos": ObservationTermCfg(func=observe_encoders, noise=_make_noise(0.001)),
        "joint_vel": ObservationTermCfg(
            func=observe_property,
            params={"name": "joint_velocities"},
            noise=_make_noise(0.25),
            delay_min_lag=1,
            delay_max_lag=1,
        ),
        **_make_noise_free_terms(),
    }
    critic = {
        "base_ang_vel": make_property_term("angular_velocity"),
        "projected_gravity": make_property_term("gravity"),
        "joint_pos": make_property_term("joint_offsets"),
        "joint_vel": make_property_term("joint_velocities"),
        **_make_noise_free_terms(),
        "base_lin_vel": make_property_term("local_velocity"),
        "height": make_property_term("height"),
        "feet": ObservationTermCfg(func=observe_feet),
        "head_bias": ObservationTermCfg(func=observe_head_bias),
    }
    return {
        name: ObservationGroupCfg(
            terms=terms,
            enable_corruption=name == "actor",
            nan_policy="sanitize",
            nan_check_per_term=False,
        )
        for name, terms in (("actor", actor), ("critic", critic))
    }


def make_property_term(name: str) -> ObservationTermCfg:
    """Return a noise-free term for the RobotState property `name`."""
    return ObservationTermCfg(func=observe_property, params={"name": name})


def observe_property(env: ManagerBasedRlEnv, name: str) -> Tensor:
    """The RobotState property `name`."""
    return getattr(get_robot_state(env), name).reshape(env.num_envs, -1)


def observe_imu(env: ManagerBasedRlEnv, name: str) -> Tensor:
    """The vector property `name`, rotated by the IMU's mounting error."""
    state = get_robot_state(env)
    return (state.imu_mounting * getattr(state, name).unsqueeze(1)).sum(2)


def observe_encoders(env: ManagerBasedRlEnv) -> Tensor:
    """Joint offsets from the home pose, with each encoder's bias."""
    state = get_robot_state(env)
    bias = state.robot.data.encoder_bias.index_select(1, state.servo.target_ids)
    return state.joint_offsets + bias


def observe_feet(env: ManagerBasedRlEnv) -> Tensor:
    """Contact, air time, height and force, each for the left and then the right foot."""
    state = get_robot_state(env)
    force = state.contacts.get_forces("feet").norm(dim=-1).log1p()
    air_time = MotionTracker.get(env).air_time.clamp(max=1.0)
    return torch.cat((state.foot_contacts, air_time, state.foot_heights, force), dim=1)


def observe_head_bias(env: ManagerBasedRlEnv) -> Tensor:
    """The moving average of the head error."""
    return MotionTracker.get(env).head_bias


def _make_noise_free_terms() -> dict[str, ObservationTermCfg]:
    commands = {
        name: ObservationTermCfg(func=mdp.generated_commands, params={"command_name": name})
        for name in ("twist", "head", "body")
    }
    return {"actions": ObservationTermCfg(func=mdp.last_action), **commands}


def _make_imu_term(name: str, noise: float) -> ObservationTermCfg:
    return ObservationTermCfg(
        func=observe_imu,
        params={"name": name},
        noise=_make_noise(noise),
        delay_max_lag=1,
        delay_update_period=64,
    )


def _make_noise(amplitude: float) -> UniformNoiseCfg:
    return UniformNoiseCfg(n_min=-amplitude, n_max=amplitude)
