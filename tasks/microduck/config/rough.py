"""Rough terrain for any skill, scaled to feet that lift 1 to 2 cm.

It is made of few boxes: every geom costs time in every env, and height fields collide
differently in MuJoCo and MuJoCo Warp.
"""

import math
from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.curriculum_manager import CurriculumTermCfg
from mjlab.managers.termination_manager import TerminationTermCfg
from mjlab.tasks.velocity.mdp import terrain_edge_reached
from mjlab.terrains import TerrainEntityCfg
from mjlab.terrains.terrain_generator import (
    SubTerrainCfg,
    TerrainGeneratorCfg,
    TerrainGeometry,
    TerrainOutput,
)
from torch import Tensor

from ..mdp.masks import EnvSelection, assign_where, to_mask
from ..mdp.robot_state import get_robot_state
from .base import Cfg, enlarge_solver

_THICKNESS = 0.5
_PLATFORM_WIDTH = 1.0
_COLORS = ((0.36, 0.5, 0.4), (0.29, 0.42, 0.35), (0.44, 0.56, 0.43))


def add_rough_terrain(cfg: Cfg, locomotion: bool) -> Cfg:
    """A `locomotion` skill gets a terrain curriculum; any other starts anywhere on any tile."""
    generator = TerrainGeneratorCfg(
        size=(8.0, 8.0),
        num_rows=5,
        border_width=5.0,
        curriculum=True,
        sub_terrains={
            "flat": Tile(proportion=0.25),
            "stairs": Stairs(proportion=0.25, roughness=(0.003, 0.015)),
            "grid": Grid(proportion=0.30, roughness=(0.003, 0.010)),
            "slope": Ridge(proportion=0.20, roughness=(0.03, 0.10)),
        },
    )
    cfg.scene.terrain = TerrainEntityCfg(
        terrain_type="generator",
        terrain_generator=generator,
        max_init_terrain_level=2 if locomotion else None,
    )
    enlarge_solver(cfg)
    if locomotion:
        cfg.curriculum["terrain_level"] = CurriculumTermCfg(func=update_terrain_levels)
        cfg.terminations["left_tile"] = TerminationTermCfg(func=terrain_edge_reached, time_out=True)
    else:
        cfg.events["start"].params["spread"] = 3.0
    return cfg


def update_terrain_levels(env: ManagerBasedRlEnv, env_ids: EnvSelection) -> Tensor:
    """Promote after walking well clear of the platform, and demote after a fall."""
    terrain = env.scene.terrain
    assert terrain is not None and terrain.terrain_origins is not None
    state = get_robot_state(env)
    distance = (state.data.qpos[:, :2] - state.start_xy).norm(dim=1)
    fell = env.termination_manager.terminated
    promoted = env.termination_manager.time_outs & ~fell & (distance > _PLATFORM_WIDTH)
    levels = (terrain.terrain_levels + promoted.long() - fell.long()).clamp(min=0)
    # As in mjlab, an env that passes the last level moves to a random one.
    level_count = len(terrain.terrain_origins)
    levels = torch.where(levels < level_count, levels, torch.randint_like(levels, level_count))
    mask = to_mask(env, env_ids)
    assign_where(mask, terrain.terrain_levels, levels)
    assign_where(
        mask, env.scene.env_origins, terrain.terrain_origins[levels, terrain.terrain_types]
    )
    return terrain.terrain_levels.float().mean()


@dataclass
class Box:
    """Given by its top face, from the tile's center."""

    center: tuple[float, float]
    size: tuple[float, float]
    height: float = 0.0
    gradient: float = 0.0
    """Along y."""


@dataclass
class Tile(SubTerrainCfg):
    roughness: tuple[float, float] = (0.0, 0.0)
    """In the easiest and the hardest row."""

    def generate_boxes(self, roughness: float, rng: np.random.Generator) -> list[Box]:
        """Return the boxes of one tile."""
        return [Box((0, 0), self.size)]

    def function(
        self, difficulty: float, spec: mujoco.MjSpec, rng: np.random.Generator
    ) -> TerrainOutput:
        boxes = self.generate_boxes(float(np.interp(difficulty, (0, 1), self.roughness)), rng)
        tile_center = np.array([*self.size, 0]) / 2
        geometries = []
        for index, box in enumerate(boxes):
            angle = math.atan(box.gradient)
            normal = np.array([0, -math.sin(angle), math.cos(angle)])
            geom = spec.body("terrain").add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                size=np.array([box.size[0], box.size[1] / math.cos(angle), _THICKNESS]) / 2,
                pos=tile_center + np.array([*box.center, box.height]) - normal * _THICKNESS / 2,
                quat=(math.cos(angle / 2), math.sin(angle / 2), 0, 0),
                rgba=(*_COLORS[index % len(_COLORS)], 1),
                # Soft, because hard contacts with box edges make the simulation diverge.
                solref=(0.04, 1),
                solimp=(0.85, 0.95, 0.001, 0.5, 2),
            )
            geometries.append(TerrainGeometry(geom=geom))
        top = max(box.height for box in boxes)
        return TerrainOutput(origin=tile_center + np.array([0, 0, top]), geometries=geometries)


@dataclass
class Stairs(Tile):
    """A pyramid of stacked squares. Roughness is the height of a step."""

    def generate_boxes(self, roughness: float, rng: np.random.Generator) -> list[Box]:
        widths = np.arange(_PLATFORM_WIDTH, min(self.size) - 1.5, 2 * 0.15)[::-1]
        steps = [Box((0, 0), (w, w), roughness * (i + 1)) for i, w in enumerate(widths)]
        return [Box((0, 0), self.size), *steps]


@dataclass
class Grid(Tile):
    """Cells of about 0.45 m, up to `roughness` high, where strips along x and y cross."""

    def generate_boxes(self, roughness: float, rng: np.random.Generator) -> list[Box]:
        def split_into_strips(length: float) -> list[tuple[float, float]]:
            count = round(length / 0.45)
            return [(length * ((i + 0.5) / count - 0.5), length / count) for i in range(count)]

        # The two directions share no height: coinciding tops would double every contact.
        length, width = self.size
        step = roughness / 5
        across = [
            Box((x, 0), (w, width), step * rng.choice((0, 2, 4)))
            for x, w in split_into_strips(length)
        ]
        along = [
            Box((0, y), (length, w), step * rng.choice((1, 3, 5)))
            for y, w in split_into_strips(width)[::2]
        ]
        return across + along


@dataclass
class Ridge(Tile):
    """A ramp up, a platform and a ramp down. Roughness is the gradient."""

    def generate_boxes(self, roughness: float, rng: np.random.Generator) -> list[Box]:
        length = self.size[0]
        run = (self.size[1] - _PLATFORM_WIDTH) / 2
        top = roughness * run
        y = (_PLATFORM_WIDTH + run) / 2
        ramps = [Box((0, side * y), (length, run), top / 2, -side * roughness) for side in (-1, 1)]
        return [Box((0, 0), (length, _PLATFORM_WIDTH), top), *ramps]
