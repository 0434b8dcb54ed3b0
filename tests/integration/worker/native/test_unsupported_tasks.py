import sys

import pytest

pytestmark = pytest.mark.slow


def read_field(env, env_ids=None, *, field):
    getattr(env.sim.data, field)
    return env.sim.data.time[:]


def set_contype(env, env_ids):
    env.sim.model.geom_contype[:] = 6


def set_solver_iterations(env, env_ids):
    env.sim.wp_model.opt.iterations = 200


def test_missing_mjbatch_names_the_extra(native, cartpole, monkeypatch):
    monkeypatch.setitem(sys.modules, "mjbatch", None)

    with pytest.raises(native.UnsupportedTaskError, match=r"mjlab-queue\[cpu\]"):
        native.make_env(cartpole)


@pytest.mark.parametrize("weight", [1.0, 0.0])
@pytest.mark.parametrize(
    ("field", "reason"),
    [("contact", "contact lists"), ("efc", "constraint rows"), ("cfrc_ext", "sim.data.cfrc_ext")],
)
def test_reward_on_unavailable_data_is_rejected(native, cartpole, field, reason, weight):
    from mjlab.envs import manager_based_rl_env
    from mjlab.managers import RewardTermCfg
    from mjlab.sim import Simulation

    cartpole.rewards["extra"] = RewardTermCfg(
        func=read_field, weight=weight, params={"field": field}
    )

    with pytest.raises(native.UnsupportedTaskError, match=reason):
        native.make_env(cartpole)
    assert manager_based_rl_env.Simulation is Simulation


@pytest.mark.parametrize("mode", ["startup", "reset", "interval"])
@pytest.mark.parametrize(
    ("event", "reason"),
    [(set_contype, "geom_contype"), (set_solver_iterations, "iterations")],
)
def test_model_change_that_cannot_take_effect_is_rejected(native, cartpole, mode, event, reason):
    from mjlab.managers import EventTermCfg

    cartpole.events["extra"] = EventTermCfg(func=event, mode=mode, interval_range_s=(50, 60))

    with pytest.raises(native.UnsupportedTaskError, match=reason):
        native.make_env(cartpole)


def test_per_env_height_fields_are_rejected(native, cartpole):
    with pytest.raises(native.UnsupportedTaskError, match="hfield_data"):
        native.make_env(cartpole).sim.expand_model_fields(("hfield_data",))


def test_sleeping_bodies_are_rejected(native, cartpole):
    cartpole.sim.mujoco.enableflags = ("sleep",)

    with pytest.raises(native.UnsupportedTaskError, match="sleep"):
        native.make_env(cartpole)
