"""Native physics against Warp, from the same state, randomisation, noise and actions."""

import pytest

# One process, so that Warp's kernels are compiled once.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("warp_kernels")]

GO1 = "Mjlab-Velocity-Flat-Unitree-Go1"
DUCK = "Duck-Velocity-Flat"
STEPS = 10
TOLERANCES = {
    "qpos": 1e-4,
    "qvel": 5e-3,
    "sensordata": 5e-2,
    "qfrc_bias": 5e-3,
    "qfrc_actuator": 5e-3,
    "qfrc_constraint": 5e-2,
    "actor": 5e-3,
    "critic": 5e-3,
    "reward": 1e-4,
}
"""The largest difference in any env at any step; for values above 1, relative to the value."""


def record_rollout(env, reset_halfway=None):
    import torch

    env.reset(seed=3)
    steps = []
    for step in range(STEPS):
        if reset_halfway is not None and step == STEPS // 2:
            env.reset(env_ids=torch.tensor(reset_halfway))
        observations, reward, *_ = env.step(0.5 * torch.randn(env.action_space.shape))
        values = {**observations, "reward": reward}
        values |= {name: getattr(env.sim.data, name)[:] for name in TOLERANCES.keys() - values}
        steps.append({name: values[name].clone() for name in TOLERANCES})
    return {name: torch.stack([values[name] for values in steps]) for name in TOLERANCES}


def assert_engines_agree(native, make_cfg, **options):
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.sim import Simulation

    native_env = native.make_env(make_cfg())
    actual = record_rollout(native_env, **options)
    warp_env = ManagerBasedRlEnv(make_cfg(), device="cpu")
    expected = record_rollout(warp_env, **options)

    assert type(warp_env.sim) is Simulation and type(native_env.sim) is not Simulation
    errors = {
        name: float(((actual[name] - values).abs() / values.abs().clamp(min=1)).max())
        for name, values in expected.items()
        if values.numel()
    }
    assert {name: error for name, error in errors.items() if not error <= TOLERANCES[name]} == {}
    return native_env, warp_env, actual


@pytest.mark.parametrize(
    ("task", "has_contacts"),
    [
        ("Mjlab-Cartpole-Balance", False),
        (GO1, True),
        ("Mjlab-Velocity-Rough-Unitree-Go1", True),
        (DUCK, True),
        ("Duck-Velocity-Rough", True),
        ("Duck-SitStand-Flat", True),
    ],
)
def test_task_matches_warp(native, load_task_cfg, shipped_tasks, task, has_contacts):
    *_, rollout = assert_engines_agree(native, lambda: load_task_cfg(task))

    # Only the ground can push on a floating base.
    assert bool(rollout["qfrc_constraint"][..., :2].abs().max() > 0.1) == has_contacts


def test_randomising_at_a_partial_reset_recomputes_constants_as_on_warp(
    native, load_task_cfg, shipped_tasks
):
    import torch
    from mjlab.envs.mdp import dr
    from mjlab.managers import EventTermCfg, SceneEntityCfg

    def make_randomised_cfg():
        # Not Go1: Warp's ten solver iterations do not converge for some of these bodies.
        cfg = load_task_cfg(DUCK)
        for function, parameters in {
            dr.pseudo_inertia: {"alpha_range": (-0.2, 0.2), "t_range": (-0.01, 0.01)},
            dr.joint_armature: {"ranges": (0.5, 2.0), "operation": "scale"},
            dr.site_pos: {"ranges": (-0.01, 0.01), "operation": "add"},
        }.items():
            parameters["asset_cfg"] = SceneEntityCfg("robot")
            event = EventTermCfg(mode="reset", func=function, params=parameters)
            cfg.events[function.__name__] = event
        return cfg

    native_env, warp_env, _ = assert_engines_agree(
        native, make_randomised_cfg, reset_halfway=[3, 1]
    )

    for name in ("body_subtreemass", "dof_invweight0", "body_invweight0", "actuator_acc0"):
        constants = getattr(native_env.sim.model, name)[:]
        torch.testing.assert_close(
            constants, getattr(warp_env.sim.model, name)[:], rtol=1e-3, atol=1e-6
        )
        assert len(constants.unique(dim=0)) == native_env.num_envs
