import pytest

LAYERED_MANIFEST = """
    defaults: {num_envs: 1, seed: 1, iterations: 1, max_attempts: 1}
    skills:
      - {name: a, task: Walk, seed: 2, iterations: 2, max_attempts: 2}
      - {name: b, task: Walk}
    profiles:
      p:
        iterations: 3
        max_attempts: 3
        skills: {a: {max_attempts: 4}}
"""


def load_layered_skill(manifest_workspace, key, *values):
    """Load a skill with `key` set in the defaults, the entry and a profile. None omits the key."""
    lines = ["" if value is None else f"{key}: {value}" for value in (*values, None, None)]
    text = "defaults: {{{} }}\nskills: [{{task: Walk, {} }}]\nprofiles: {{p: {{{} }}}}"
    return manifest_workspace.load_skills(text.format(*lines), "p")["walk"]


@pytest.mark.parametrize(
    ("profile", "name", "values"),
    [("p", "a", [1, 2, 3, 4]), ("p", "b", [1, 1, 3, 3]), (None, "a", [1, 2, 2, 2])],
)
def test_later_overlay_takes_precedence(manifest_workspace, profile, name, values):
    skill = manifest_workspace.load_skills(LAYERED_MANIFEST, profile)[name]
    assert [skill.num_envs, skill.seed, skill.iterations, skill.max_attempts] == values


@pytest.mark.parametrize(("device", "envs", "min_envs"), [("cuda", 4096, 512), ("cpu", 256, 32)])
def test_task_id_entry_uses_defaults(manifest_workspace, device, envs, min_envs):
    skill = manifest_workspace.load_skills("skills: [Mjlab-Jump-High]", device=device)["jump-high"]
    assert (skill.num_envs, skill.min_envs, skill.iterations) == (envs, min_envs, 500)
    assert (skill.max_attempts, skill.eval.enabled, skill.early_stop.enabled) == (8, True, False)


def test_min_envs_defaults_to_positive_fraction_of_num_envs(manifest_workspace):
    assert load_layered_skill(manifest_workspace, "num_envs", 4096, None, 64).min_envs == 8
    assert manifest_workspace.load_skill("num_envs: 4").min_envs == 1


def test_set_merges_by_normalized_path(manifest_workspace):
    skill = load_layered_skill(
        manifest_workspace, "set", "{env.a-b: 1, env.c: 1}", "{env: {a_b: 2}}", "[--env.d 3]"
    )
    assert skill.set == {"env.a_b": "2", "env.c": "1", "env.d": "3"}


def test_override_discards_earlier_nested_overrides(manifest_workspace):
    skill = load_layered_skill(
        manifest_workspace, "set", "{env.size: [1, 1], env.size.0: 2}", "{env.size: [3, 3]}"
    )
    assert skill.set == {"env.size": ["3", "3"]}


def test_skill_key_overrides_alias_in_defaults(manifest_workspace):
    skills = manifest_workspace.load_skills("""
        defaults: {set: {env.scene.num-envs: 4096}}
        skills: [{task: Walk, num_envs: 16}]
    """)
    assert (skills["walk"].num_envs, skills["walk"].set) == (16, {})


def test_env_and_accept_merge_by_key(manifest_workspace):
    assert load_layered_skill(manifest_workspace, "env", "{A: 1, B: 1}", "{B: 2}").env == {
        "A": "1",
        "B": "2",
    }
    accept = load_layered_skill(
        manifest_workspace, "accept", "{success: 0.5, reward: 9}", None, "{success: 0.1}"
    ).accept
    assert accept == {"success": (">=", 0.1), "reward": (">=", 9)}


@pytest.mark.parametrize(("key", "field"), [("eval", "episodes"), ("early_stop", "every")])
@pytest.mark.parametrize(
    ("overlays", "enabled"),
    [
        (["{FIELD: 7}"], True),
        (["{FIELD: 7}", "false"], False),
        (["{FIELD: 7}", "off", "on"], True),
        (["false", "{FIELD: 7}"], True),
        (["{FIELD: 3}", "{FIELD: 7, enabled: no}"], False),
    ],
)
def test_boolean_keeps_section_keys_and_section_enables_feature(
    manifest_workspace, key, field, overlays, enabled
):
    skill = load_layered_skill(
        manifest_workspace, key, *(text.replace("FIELD", field) for text in overlays)
    )
    section = getattr(skill, key)
    assert (section.enabled, getattr(section, field)) == (enabled, 7)


def test_sections_merge_by_key(manifest_workspace):
    section = load_layered_skill(
        manifest_workspace, "eval", "{episodes: 7}", None, "{frames: 0}"
    ).eval
    assert (section.episodes, section.frames, section.size) == (7, 0, (320, 240))


def test_blank_key_keeps_inherited_value(manifest_workspace):
    assert load_layered_skill(manifest_workspace, "iterations", None, 25, "").iterations == 25
    assert load_layered_skill(manifest_workspace, "env", "{A: 1}", "").env == {"A": "1"}
    assert load_layered_skill(manifest_workspace, "set", "{env.a: 1}", "").set == {"env.a": "1"}


def test_null_resets_inherited_value(manifest_workspace):
    assert load_layered_skill(manifest_workspace, "iterations", None, 25, "null").iterations == 1000
    assert load_layered_skill(manifest_workspace, "env", "{A: 1}", "~").env == {}
    assert load_layered_skill(manifest_workspace, "set", "{env.a: 1}", "null").set == {}


def test_inherited_init_from_excludes_source_skill(manifest_workspace):
    skills = manifest_workspace.load_skills("""
        defaults: {task: Walk, init_from: base}
        skills: [{name: base}, {name: tuned}]
    """)
    actual = [(skill.init_from, skill.needs) for skill in skills.values()]
    assert actual == [(None, []), ("base", ["base"])]


def test_resume_checkpoint_is_required_only_before_first_attempt(manifest_workspace):
    text = "skills: [{task: Walk, resume_from: model.pt}]"
    assert manifest_workspace.get_errors(text) == [
        "skills.yaml:1: resume_from: there is no file 'model.pt'"
    ]
    assert "walk" in manifest_workspace.load_skills(text, started=["walk"])
    manifest_workspace.write_file("model.pt", b"")
    assert manifest_workspace.load_skills(text)["walk"].resume_from == "model.pt"
