from dataclasses import replace

import pytest


@pytest.fixture
def load_task_cfg():
    """Return a loader of small, seeded configs whose terrain has no height fields."""
    import mjlab.tasks  # noqa: F401
    from mjlab.tasks.registry import load_env_cfg

    def load(task, num_envs=4):
        cfg = load_env_cfg(task)
        cfg.scene.num_envs = num_envs
        cfg.seed = 7
        terrain = cfg.scene.terrain
        if terrain and (generator := terrain.terrain_generator):
            boxes = {
                name: sub_terrain
                for name, sub_terrain in generator.sub_terrains.items()
                if not type(sub_terrain).__name__.startswith("Hf")
            }
            terrain.terrain_generator = replace(generator, sub_terrains=boxes, num_rows=2, seed=7)
        return cfg

    return load


@pytest.fixture
def cartpole(load_task_cfg):
    return load_task_cfg("Mjlab-Cartpole-Balance")


@pytest.fixture
def native():
    from orchestrator.worker import native

    return native


@pytest.fixture
def make_simulation():
    """Return a factory of three-env simulations from MJCF."""
    import mujoco
    from mjlab.sim import SimulationCfg

    from orchestrator.worker.native.simulation import NativeSimulation

    return lambda xml: NativeSimulation(
        3, SimulationCfg(), mujoco.MjModel.from_xml_string(xml), "cpu"
    )
