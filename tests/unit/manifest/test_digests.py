"""Which edits change the `recipe`, `entry` and `footprint` digests of a skill."""

import pytest

from orchestrator.manifest.catalog import TaskInfo
from orchestrator.manifest.skill import Skill
from orchestrator.state.evaluation import hash_evaluation_settings


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "seed: 7"),
        ("", "set: {agent.seed: 7}"),
        ("", "set: {env.w: 1}"),
        ("", "init_from: model.pt"),
        ("set: {env.w: 1}", "set: {env.w: 1.5}"),
        ("set: {env.w: 1}", "set: {env.v: 1}"),
        ("set: {env.w: 1}", "set: {env.w: null}"),
        ("set: {env.w: [1, 2]}", "set: {env.w: [2, 1]}"),
        ("set: {env.w: 9007199254740992}", "set: {env.w: 9007199254740993}"),
    ],
)
def test_training_keys_change_recipe(manifest_workspace, before, after):
    manifest_workspace.write_file("model.pt", b"")
    assert (
        manifest_workspace.load_skill(before).recipe != manifest_workspace.load_skill(after).recipe
    )


def test_task_changes_recipe(manifest_workspace):
    a, b = manifest_workspace.load_skills("skills: [Walk, Mjlab-Jump-High]").values()
    assert a.recipe != b.recipe


@pytest.mark.parametrize(
    "edit",
    [
        "iterations: 2000",
        "num_envs: 64",
        "seed: 42",
        "nan_safe: true",
        "max_attempts: 2",
        "checkpoint_every: 1m",
        "logger: tensorboard",
        "env: {A: b}",
        "early_stop: true",
        "set: --agent.max-iterations 2000 --env.scene.num-envs 64",
        "set: {agent.save_interval: 5, agent.run_name: x, agent.wandb-project: y}",
        "set: {env.viewer.distance: 2}",
    ],
)
def test_other_keys_change_entry_but_not_recipe(manifest_workspace, edit):
    before = manifest_workspace.load_skill("")
    after = manifest_workspace.load_skill(edit)
    assert before.recipe == after.recipe
    assert before.entry != after.entry


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("set: {env.a_b: 1e-3}", "set: {env.a-b: '0.0010'}"),
        ("set: {env.w: 1100}", "set: {env.w: 1.1k}"),
        ("set: {env.w: 2}", "set: --env.w=2.0"),
        ("set: {env.w: true}", "set: {env: {w: Yes}}"),
        ("set: {env.w: null}", "set: {env.w: None}"),
        ("set: {env.w: [8, 0.5]}", "set: {env.w: '(8.0, .5,)'}"),
        ("set: {env.a: 1, env.b: 2}", "set: {env.b: 2, env.a: 1}"),
        ("seed: 7", "set: {agent.seed: 007}"),
        ("iterations: 1k\ncheckpoint_every: 1m", "checkpoint-every: 60s"),
        ("", "set: {}"),
        ("", "eval: false\naccept: {success: 0.9}"),
    ],
)
def test_equivalent_literals_and_evaluation_keys_change_no_digest(
    manifest_workspace, before, after
):
    old = manifest_workspace.load_skill(before)
    new = manifest_workspace.load_skill(after)
    assert (old.recipe, old.entry, old.footprint) == (new.recipe, new.entry, new.footprint)


def test_equivalent_checkpoint_paths_have_same_recipe(manifest_workspace):
    manifest_workspace.write_file("model.pt", b"")
    assert (
        manifest_workspace.load_skill("init_from: model.pt").recipe
        == manifest_workspace.load_skill("init_from: ./model.pt").recipe
    )


def test_moving_keys_to_defaults_gives_same_skill(manifest_workspace):
    skills = manifest_workspace.load_skills("defaults: {seed: 7, set: {env.w: 1}}\nskills: [Walk]")
    assert skills["walk"] == manifest_workspace.load_skill("seed: 7\nset: {env.w: 1}")


PINNED_MANIFEST = """
    defaults: {set: {env.shared: 1e-3}}
    skills:
      - {name: minimal, task: Walk, set: null}
      - {name: overrides, task: Walk, seed: 7, set: {env.shared: null, env.size: [8, 8]}}
      - name: all-keys
        task: Walk
        iterations: 2k
        num_envs: 64
        min_envs: 4
        seed: 42
        set: --agent.run-name night --env.flag true --env.shape (1,2.5)
        env: {KEY: value}
        needs: minimal
        skip: false
        max_attempts: 3
        nan_safe: true
        checkpoint_every: 1m
        stall_timeout: 2h
        memory_limit: 8GiB
        logger: tensorboard
        physics: warp
        init_from: ./model.pt
        motion: {file: ./clip.csv, fps: 30, allow: jumps}
        eval: {episodes: 5, size: 640}
        early_stop: {passes: 3}
        accept: {success: 80%, return: "< 9"}
      - {name: resumed, task: Mjlab-Jump-High, resume_from: model.pt, motion: clip.csv}
      - {name: fine-tuned, task: Walk, init_from: minimal, early_stop: false}
    profiles:
      small: {num_envs: 16, skills: {my-hop: {set: {env.own: 2}}}}
"""
# (profile, device, skill): recipe, entry, footprint and evaluation settings of stored format 1.
PINNED_DIGESTS = {
    (None, "cuda", "minimal"): (
        "ebe33408f9f7b3e2 f45e0cb59a4cacc8 da40b4212dc08e2c 0f49bf664bbc51ad"
    ),
    (None, "cuda", "overrides"): (
        "d6666aa6fc9cbc24 46fc3bc209fa7a3c 4758f3c9f70799e1 0f49bf664bbc51ad"
    ),
    (None, "cuda", "all-keys"): (
        "aec32cb315c67723 9715fdaadde8c3d5 59ad22c65bfeca2f 4bd50f0624dfd0f6"
    ),
    (None, "cuda", "resumed"): (
        "a0b52404b01c738a a8d02003f0b9fc88 3a2433a8966a8829 0f49bf664bbc51ad"
    ),
    (None, "cuda", "fine-tuned"): (
        "e14635b6731daeac b7f0bb06546d861b 24917a14f8e1154b 0f49bf664bbc51ad"
    ),
    (None, "cuda", "my-hop"): (
        "220f7d3a8c0b1ae4 81c976803524dc9f aea6e7eaf67a80a7 0f49bf664bbc51ad"
    ),
    (None, "cpu", "minimal"): (
        "ebe33408f9f7b3e2 4b693e8e6b2f269a da40b4212dc08e2c 0f49bf664bbc51ad"
    ),
    ("small", "cpu", "my-hop"): (
        "c4e08f1f15acca98 03c8b50867085e94 7278aa873ce417b5 0f49bf664bbc51ad"
    ),
}


@pytest.fixture
def load_pinned_skills(manifest_workspace):
    manifest_workspace.catalog.tasks["My-Hop"] = TaskInfo(iterations=50, seed=0, file="hop.py")
    manifest_workspace.write_file("model.pt", b"")
    manifest_workspace.write_file("clip.csv", b"")
    return lambda *arguments: manifest_workspace.load_skills(PINNED_MANIFEST, *arguments)


@pytest.mark.parametrize(("profile", "device", "name"), PINNED_DIGESTS)
def test_digests_are_stable_across_releases(load_pinned_skills, profile, device, name):
    """Markers and journals store these digests: a changed `recipe` retrains finished skills."""
    skill = load_pinned_skills(profile, device)[name]
    actual = [skill.recipe, skill.entry, skill.footprint, hash_evaluation_settings(skill)]
    assert actual == PINNED_DIGESTS[profile, device, name].split()


def test_thresholds_are_stored_as_arrays(load_pinned_skills):
    skill = load_pinned_skills()["all-keys"]
    stored = skill.model_dump_json()
    assert '"accept":{"success":[">=",0.8],"return":["<",9.0]}' in stored
    restored = Skill.model_validate_json(stored)
    assert restored.accept["return"][0] == restored.accept["return"].operator == "<"
    assert hash_evaluation_settings(restored) == hash_evaluation_settings(skill)
