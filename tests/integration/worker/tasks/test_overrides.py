"""`set` on mjlab's real configs."""

import dataclasses

import pytest

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.tasks.overrides import (
    UnknownPathError,
    apply_override,
    get_children,
    rerun_post_init,
)

pytestmark = pytest.mark.slow

TASK = "Mjlab-Velocity-Rough-Unitree-Go1"
FLAGS = {
    "--env.decimation": "2",
    "--env.episode-length-s": "10",
    "--env.sim.njmax": "None",
    "--env.sim.mujoco.cone": "pyramidal",
    "--env.sim.mujoco.impratio": "2.5",
    "--env.scene.terrain.terrain-generator.seed": "3",
    "--env.scene.terrain.terrain-generator.color-scheme": "none",
    "--env.scene.terrain.terrain-generator.sub-terrains.flat.proportion": "0.5",
    "--env.scene.sensors.0.max-distance": "3",
    "--env.rewards.upright.weight": "-2e-1",
    "--env.rewards.track-linear-velocity.params.std": "3",
    "--env.observations.actor.enable-corruption": "False",
    "--env.observations.actor.terms.joint-pos.params.biased": "False",
    "--env.observations.actor.terms.base-lin-vel.noise.n-min": "-1",
    "--env.observations.actor.terms.actions.clip": "(-5.0,5.0)",
    "--env.events.reset-base.params.pose-range.x": "(-1.0,1.0)",
    "--env.events.foot-friction-slide.params.axes": "[1]",
    "--env.commands.twist.ranges.lin-vel-x": "(-2.0,2.0)",
    "--env.viewer.origin-type": "WORLD",
    "--agent.run-name": "007",
    "--agent.experiment-name": "true",
    "--agent.wandb-tags": "('2027','night')",
    "--agent.clip-actions": "1",
    "--agent.actor.hidden-dims": "(8,8)",
    "--agent.actor.distribution-cfg.init-std": "0.5",
    "--agent.algorithm.learning-rate": "1e-4",
    "--agent.algorithm.schedule": "fixed",
}


@pytest.fixture(scope="module")
def registered():
    import mjlab.tasks  # noqa: F401

    from orchestrator.worker.tasks.builder import TaskConfig

    return TaskConfig.from_registry(TASK)


def flatten_config(value, path=""):
    """Map each path to a repr, which distinguishes 1 from 1.0 and a list from a tuple."""
    if not get_children(value):
        return {path: repr(value)}
    entries = {path: type(value).__name__}
    for key, child in get_children(value).items():
        entries |= flatten_config(child, f"{path}.{key}")
    return entries


def diff_configs(before, after):
    old = flatten_config(before)
    return {path: text for path, text in flatten_config(after).items() if old.get(path) != text}


def apply_skill(config, skill):
    changed = config
    for path, value in skill.set.items():
        changed = apply_override(changed, path, value)
    rerun_post_init(changed, config)
    return changed


def test_train_flags_produce_the_same_config_as_train(manifest_workspace, registered):
    import mjlab
    import tyro
    from mjlab.scripts.train import TrainConfig

    tokens = [token for flag in FLAGS.items() for token in flag]
    default = TrainConfig(registered.env, registered.agent)
    before = flatten_config(registered)
    actual = apply_skill(registered, manifest_workspace.load_skill(f"set: {' '.join(tokens)}"))
    assert flatten_config(registered) == before
    parsed = tyro.cli(TrainConfig, args=tokens, default=default, config=mjlab.TYRO_FLAGS)
    expected = dataclasses.replace(registered, env=parsed.env, agent=parsed.agent)
    assert diff_configs(registered, actual) == diff_configs(registered, expected)
    assert len(diff_configs(registered, actual)) >= len(FLAGS)


def test_yaml_literals_are_converted_to_the_configs_types(manifest_workspace, registered):
    skill = manifest_workspace.load_skill(
        "set:\n"
        "  agent: {num_steps_per_env: 1k, wandb_tags: [2027, no], clip_actions: '5'}\n"
        "  env.observations.actor.enable_corruption: off\n"
        "  env.events.reset_base.params.pose_range.x: [-1, 1]\n"
        "  env.actions.joint_pos.scale: {'.*_hip_joint': 0.25}\n"
        "  env.rewards.upright: null\n"
        "  env.curriculum: {}"
    )
    config = apply_skill(registered, skill)
    agent, env = config.agent, config.env
    assert repr((agent.num_steps_per_env, agent.wandb_tags, agent.clip_actions)) == (
        "(1000, ('2027', 'no'), 5.0)"
    )
    assert env.observations["actor"].enable_corruption is False
    assert repr(env.events["reset_base"].params["pose_range"]["x"]) == "(-1.0, 1.0)"
    assert env.actions["joint_pos"].scale[".*_hip_joint"] == 0.25
    assert (env.rewards["upright"], env.curriculum) == (None, {})


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("env.decimation", "2.5", "takes int"),
        ("env.rewards.upright.weight", "0,5", "takes float"),
        ("env.rewards.upright.weight", "true", "takes float"),
        ("env.rewards.upright.weight", None, "takes float"),
        ("agent.clip_actions", "false", "takes float | None"),
        ("agent.actor.hidden_dims", "256 128", "takes Tuple[int, ...]"),
        ("agent.actor.hidden_dims", ["8", "yes"], "takes Tuple[int, ...]"),
        ("agent.algorithm.schedule", "linear", "'adaptive', 'fixed'"),
        ("env.commands.twist.ranges.lin_vel_x", ["1"], "takes tuple[float, float]"),
        ("env.observations.actor.terms.actions.scale", "half", "takes"),
        ("env.rewards.upright", "2", "is a group; set one of its entries (func"),
        ("env.sim", {}, "is a group"),
        ("env.rewards.upright.func", "other", "is code"),
    ],
)
def test_value_of_the_wrong_type_is_rejected(registered, path, value, message):
    with pytest.raises(ConfigError) as error:
        apply_override(registered, path, value)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "path",
    ["env.rewards.uprigt.wieght", "rewards.upright.weight", "env.reward.upright.weight"],
)
def test_unknown_path_suggests_the_closest_match(registered, path):
    with pytest.raises(UnknownPathError, match=r"did you mean 'env\.rewards\.upright\.weight'"):
        apply_override(registered, path, "1")
