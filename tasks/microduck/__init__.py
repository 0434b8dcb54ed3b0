"""The 14 MicroDuck tasks, `Duck-<Family>-<Flat|Rough>`.

The robot is the work of Pollen Robotics, and the servo model that of Rhoban.
"""

from collections.abc import Callable
from copy import deepcopy
from importlib.metadata import version

from mjlab.tasks.registry import register_mjlab_task

from .config import (
    ballkick,
    groundpick,
    rollers,
    roulade,
    sitstand,
    standup,
    swizzle,
    velocity,
    velstand,
)
from .config.agent import DuckRunner, make_agent_cfg
from .config.env_cfg import DuckEnvCfg
from .config.rough import add_rough_terrain


def _register_family(
    family: str,
    make_env_cfg: Callable[[], DuckEnvCfg],
    iterations: int,
    *,
    rough: bool = False,
    locomotion: bool = False,
    entropy_coef: float = 0.01,
) -> None:
    cfgs = {"Flat": make_env_cfg()}
    if rough:
        cfgs["Rough"] = add_rough_terrain(make_env_cfg(), locomotion)
    for terrain, cfg in cfgs.items():
        agent = make_agent_cfg(f"duck_{family}_{terrain}".lower(), iterations, entropy_coef)
        register_mjlab_task(f"Duck-{family}-{terrain}", cfg, _make_play_cfg(cfg), agent, DuckRunner)


def _make_play_cfg(training_cfg: DuckEnvCfg) -> DuckEnvCfg:
    """The last stage of every curriculum, without noise or pushes."""
    cfg = deepcopy(training_cfg)
    cfg.curriculum_scale = 0.0
    cfg.observations["actor"].enable_corruption = False
    cfg.events.pop("push", None)
    return cfg


if tuple(map(int, version("mjlab").split(".")[:2])) < (1, 6):
    raise ImportError(f"the Duck tasks need mjlab 1.6 or newer, and this is {version('mjlab')}")

_register_family("Velocity", velocity.make_env_cfg, 25_000, rough=True, locomotion=True)
_register_family("Rollers", rollers.make_env_cfg, 25_000, entropy_coef=0.03)
_register_family("Swizzle", swizzle.make_env_cfg, 25_000, entropy_coef=0.03)
_register_family("VelStand", velstand.make_env_cfg, 10_000, rough=True, locomotion=True)
_register_family("GroundPick", groundpick.make_env_cfg, 10_000, rough=True)
_register_family("StandUp", standup.make_env_cfg, 7_500, rough=True)
_register_family("SitStand", sitstand.make_env_cfg, 7_500, rough=True)
_register_family("Roulade", roulade.make_env_cfg, 7_500)
_register_family("BallKick", ballkick.make_env_cfg, 5_000)
