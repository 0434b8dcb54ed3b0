"""The config that every skill starts from, and the functions with which a skill extends it."""

from collections.abc import Callable
from typing import TypeVar

from mjlab.envs import mdp
from mjlab.managers.curriculum_manager import CurriculumTermCfg
from mjlab.managers.event_manager import EventTermCfg
from mjlab.managers.reward_manager import RewardTermCfg
from mjlab.managers.termination_manager import TerminationTermCfg
from mjlab.scene import SceneCfg
from mjlab.sensor import ContactMatch, ContactSensorCfg
from mjlab.sim import MujocoCfg, SimulationCfg
from mjlab.terrains import TerrainEntityCfg
from mjlab.viewer import ViewerConfig
from torch import Tensor

from ..mdp import rewards, terminations
from ..mdp.actions import FilteredJointPositionActionCfg
from ..mdp.commands import TWIST_NOISE, CommandCfg, HeadCommandCfg, make_zero_command_cfg
from ..mdp.curriculum import Stages, apply_stages, make_stages
from ..mdp.initial_states import ResetToInitialState
from ..mdp.observations import make_observation_groups
from ..mdp.randomization import make_randomization_events, make_randomization_stages
from ..mdp.robot_state import RobotState
from ..robot import runtime
from ..robot.links import SIDES
from ..robot.model import make_robot_cfg
from ..robot.poses import SERVOS
from .env_cfg import DuckEnvCfg

Cfg = TypeVar("Cfg", bound=DuckEnvCfg)

SMOOTHNESS_STAGES = make_stages(0.2, {750: 0.5, 1500: 1.0})
"""At full weight from the start, smoothness penalties teach the policy to stand still."""


def make_base_cfg(cfg_class: type[Cfg], episode_length_s: float) -> Cfg:
    """Return the robot, observations, randomization and regularizers, with no task reward."""
    cfg = cfg_class(
        decimation=4,
        episode_length_s=episode_length_s,
        sim=SimulationCfg(
            nconmax=40,
            njmax=180,
            # Without the flag, Warp and native MuJoCo collide two boxes differently.
            mujoco=MujocoCfg(
                timestep=0.005, iterations=10, ls_iterations=20, disableflags=("nativeccd",)
            ),
        ),
        scene=SceneCfg(
            terrain=TerrainEntityCfg(terrain_type="plane"),
            entities={"robot": make_robot_cfg(cfg_class.on_rollers)},
            sensors=_make_contact_sensors(),
            env_spacing=1.0,
            extent=1.0,
        ),
        observations=make_observation_groups(),
        actions={
            "joint_pos": FilteredJointPositionActionCfg(entity_name="robot", actuator_names=SERVOS)
        },
        commands={
            "twist": CommandCfg(limits=TWIST_NOISE),
            "head": make_zero_command_cfg(4),
            "body": make_zero_command_cfg(6),
        },
        events={
            "duck": EventTermCfg(func=RobotState, mode="step"),
            "start": EventTermCfg(func=ResetToInitialState, mode="reset", params={"spread": 0.5}),
            **make_randomization_events(),
        },
        terminations={
            "time_out": TerminationTermCfg(func=mdp.time_out, time_out=True),
            "nan_state": TerminationTermCfg(func=terminations.has_diverged),
        },
        curriculum={"weights": CurriculumTermCfg(func=apply_stages)},
        stages=make_randomization_stages(),
        starts={"home": make_stages(1)},
        viewer=ViewerConfig(
            origin_type=ViewerConfig.OriginType.ASSET_BODY,
            entity_name="robot",
            body_name="trunk",
            distance=0.6,
            elevation=-23.0,
            azimuth=135.0,
            max_extra_envs=0,
            # Each costs a software renderer several times the rest of the frame.
            enable_shadows=False,
            enable_reflections=False,
            reward_bar_max_terms=32,
        ),
    )
    add_reward(cfg, "action_rate", -0.1, mdp.action_rate_l2, SMOOTHNESS_STAGES)
    add_reward(cfg, "trunk_rates", -0.02, rewards.penalize_trunk_rates)
    add_reward(cfg, "angular_momentum", -0.02, rewards.penalize_angular_momentum)
    add_reward(cfg, "self_contact", -1.0, rewards.penalize_self_contact)
    add_reward(cfg, "joint_limits", -1.0, rewards.penalize_joint_limits)
    return cfg


def add_reward(
    cfg: DuckEnvCfg,
    name: str,
    weight: float,
    func: Callable[..., Tensor],
    weight_stages: Stages | None = None,
    **params: float,
) -> None:
    """Add a reward term. `weight_stages` are fractions of `weight`."""
    cfg.rewards[name] = RewardTermCfg(func=func, weight=weight, params=params)
    if weight_stages:
        cfg.weight_stages[name] = weight_stages


def terminate_on_fall(cfg: DuckEnvCfg, degrees: float) -> None:
    """End an episode, with a penalty, when the tilt exceeds `degrees`."""
    cfg.terminations["fell"] = TerminationTermCfg(
        func=terminations.has_fallen, params={"degrees": degrees}
    )
    add_reward(cfg, "fall", -100.0, rewards.penalize_fall)  # Times the 0.02 s step: a cost of 2.


def add_head_tracking(
    cfg: DuckEnvCfg, weight: float, func: Callable[..., Tensor] = rewards.reward_head_pose
) -> None:
    """Sample head commands, and reward following them."""
    cfg.commands["head"] = HeadCommandCfg()
    cfg.stages["head_range"] = make_stages(0.05, {500: 0.15, 1000: 0.35, 1500: 0.65, 2000: 1.0})
    add_reward(cfg, "head_tracking", weight, func)


def randomize_firmware_gain(cfg: DuckEnvCfg) -> None:
    """For a skill whose gain on the robot depends on whether a `stand` policy is loaded."""
    cfg.joint_action.firmware_gains = (runtime.STAND_FIRMWARE_GAIN, runtime.FIRMWARE_GAIN)


def enlarge_solver(cfg: DuckEnvCfg) -> None:
    """For many simultaneous contacts. Dropped ones end in NaN, which distorts learning."""
    cfg.sim.nconmax = 80
    cfg.sim.njmax = 360
    cfg.sim.contact_sensor_maxmatch = 128
    cfg.sim.mujoco.iterations = 30
    cfg.sim.mujoco.ls_iterations = 50


def match_subtrees(*bodies: str) -> ContactMatch:
    """Match each of these bodies of the robot together with its descendants."""
    pattern = bodies[0] if len(bodies) == 1 else bodies
    return ContactMatch(mode="subtree", pattern=pattern, entity="robot")


def make_contact_sensor(
    name: str, primary: ContactMatch, secondary: ContactMatch, with_force: bool = False
) -> ContactSensorCfg:
    """Return a sensor that counts contacts and, with `with_force`, sums their forces."""
    return ContactSensorCfg(
        name=name,
        primary=primary,
        secondary=secondary,
        fields=("found", "force") if with_force else ("found",),
        reduce="netforce" if with_force else "none",
    )


def _make_contact_sensors() -> tuple[ContactSensorCfg, ...]:
    terrain = ContactMatch(mode="body", pattern="terrain")
    robot = match_subtrees("trunk")
    toes = [
        make_contact_sensor(
            f"{side}_toe",
            match_subtrees(f"{side}_foot"),
            ContactMatch("body", f"{side}_hip", "robot"),
        )
        for side in SIDES
    ]
    feet = match_subtrees("left_foot", "right_foot")
    return (
        make_contact_sensor("feet", feet, terrain, with_force=True),
        make_contact_sensor("head", match_subtrees("neck"), terrain, with_force=True),
        make_contact_sensor("whole", robot, terrain),
        make_contact_sensor("self", robot, robot),
        *toes,
    )
