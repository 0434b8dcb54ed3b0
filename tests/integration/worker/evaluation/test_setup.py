"""Selecting the physics engine of an evaluation."""

from types import SimpleNamespace

import pytest
from mjlab.tasks.registry import load_env_cfg
from mjlab.terrains import BoxFlatTerrainCfg, HfWaveTerrainCfg, TerrainEntityCfg
from mjlab.terrains.terrain_generator import TerrainGeneratorCfg

from orchestrator.worker.evaluation.setup import select_evaluation_physics


@pytest.mark.parametrize(
    ("ground", "trained_on", "expected"),
    [
        (HfWaveTerrainCfg(amplitude_range=(0.1, 0.1)), "warp", "warp"),
        (HfWaveTerrainCfg(amplitude_range=(0.1, 0.1)), "native", "auto"),
        (BoxFlatTerrainCfg(), "warp", "auto"),
    ],
)
def test_height_fields_use_the_training_physics(ground, trained_on, expected):
    cfg = load_env_cfg("Mjlab-Cartpole-Balance")
    generator = TerrainGeneratorCfg(size=(4, 4), num_rows=1, num_cols=1, sub_terrains={"": ground})
    cfg.scene.terrain = TerrainEntityCfg(terrain_type="generator", terrain_generator=generator)
    spec = SimpleNamespace(skill=SimpleNamespace(physics="auto"), trained_physics=trained_on)
    assert select_evaluation_physics(spec, cfg) == expected
