"""The accepted encodings, literals and alternative syntaxes."""

import pytest

from orchestrator.manifest.overrides import parse_literal

MANIFEST = "skills:\n  - name: café\n    task: Walk\n    iterations: 25000\n"


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST.encode("utf-8-sig"),
        MANIFEST.encode("utf-16"),
        ("\ufeff" + MANIFEST).encode("utf-16-be"),
        MANIFEST.replace("\n", "\r\n").encode("utf-8-sig"),
        "# tonight\n" + MANIFEST.replace("\n", "  # note\n\n"),
        f"---\n{MANIFEST}...\n---\n",
        MANIFEST.rstrip(),
        MANIFEST + "  -\n",
        '{"skills": [{"name": "café", "task": "Walk", "iterations": 25000}]}',
    ],
    ids=[
        "bom",
        "utf16",
        "utf16be",
        "crlf",
        "comments",
        "markers",
        "no-newline",
        "blank-entry",
        "json",
    ],
)
def test_encoding_and_formatting_do_not_change_skills(manifest_workspace, content):
    assert manifest_workspace.load_skills(content) == manifest_workspace.load_skills(MANIFEST)
    assert manifest_workspace.load_skills(content)["café"].iterations == 25000


@pytest.mark.parametrize("content", ["", "# nothing yet\n", "skills:\n", "skills: []\ndefaults:\n"])
def test_empty_manifest_has_no_skills(manifest_workspace, content):
    assert manifest_workspace.load_skills(content) == {}


def test_anchors_and_merge_keys_share_settings(manifest_workspace):
    skills = manifest_workspace.load_skills("""
        small: &small {num_envs: 64, seed: 1}
        x-long: &long {iterations: 9k, seed: 2}
        skills:
          - &first {<<: [*small, *long], name: a, task: Walk}
          - {name: b, num_envs: 32, <<: *first}
    """)
    actual = [
        (skill.name, skill.num_envs, skill.iterations, skill.seed) for skill in skills.values()
    ]
    assert actual == [("a", 64, 9000, 1), ("b", 32, 9000, 1)]


@pytest.mark.parametrize(
    ("key", "literals", "value"),
    [
        ("iterations", ["25k", "25 K", "'25000'", "25_000", "25,000", "25\u00a0000"], 25000),
        ("iterations", ["2.5e4", "25000.0", "0.025M", "+25000", "!!int 25000"], 25000),
        ("iterations", ["1.1k", "01100"], 1100),
        ("seed", ["0"], 0),
        ("checkpoint_every", ["90", "90s", "1.5m", "1m30s", "1 min 30 sec", "0.025h"], 90),
        ("stall_timeout", ["2 hours", "2H", "120min"], 7200),
        ("memory_limit", ["8GiB", "8G", "8gi", "8192 MiB", "8589934592"], 8 * 2**30),
        ("memory_limit", ["1.5GB", "1500 MB"], 1_500_000_000),
        ("nan_safe", ["true", "Yes", "ON", "'True'"], True),
        ("nan_safe", ["false", "no", "off"], False),
        ("logger", ["tensorboard", "TensorBoard"], "tensorboard"),
    ],
)
def test_equivalent_literals_parse_to_same_value(manifest_workspace, key, literals, value):
    actual = {
        text: getattr(manifest_workspace.load_skill(f"{key}: {text}"), key) for text in literals
    }
    assert actual == dict.fromkeys(literals, value)


@pytest.mark.parametrize(
    "name",
    ["007", "1e3", "1.10", "no", "True", "2027-01-03", "12:30", "[b]old", "走る", "👩\u200d🔧"],
)
def test_name_is_always_a_string(manifest_workspace, name):
    raw_value = f'"{name}"' if name.startswith("[") else name
    skills = manifest_workspace.load_skills(f"""
        skills:
          - name: {raw_value}
            task: Walk
          - task: Mjlab-Jump-High
            needs: {raw_value}
    """)
    assert list(skills) == [name, "jump-high"]
    assert skills["jump-high"].needs == [name]


def test_environment_values_are_verbatim(manifest_workspace):
    skill = manifest_workspace.load_skill(
        "env: {A: 007, B: no, C: 1.10, D: ' padded ', E: '', F: 25k, G: '“q”'}"
    )
    assert list(skill.env.values()) == ["007", "no", "1.10", " padded ", "", "25k", "“q”"]


def test_keys_accept_hyphens(manifest_workspace):
    skill = manifest_workspace.load_skill("num-envs: 64\nearly-stop: {passes: 3}")
    assert (skill.num_envs, skill.early_stop.passes) == (64, 3)


@pytest.mark.parametrize(
    "raw_value",
    [
        "set: {agent.algorithm.learning_rate: 1e-3, agent.actor.hidden_dims: [8, 8]}",
        "set: {--agent.algorithm.learning-rate: '0.001', agent.actor.hidden-dims: '(8,8)'}",
        "set:\n  agent:\n    algorithm: {learning-rate: .001}\n    actor.hidden_dims: (8, 8)",
        "set:\n- --agent.algorithm.learning-rate 1e-3\n- --agent.actor.hidden-dims (8, 8)",
        "set:\n- agent.algorithm.learning_rate=1e-3\n- agent.actor.hidden_dims: [8, 8]",
        "set: [--agent.algorithm.learning-rate, 1e-3, --agent.actor.hidden-dims, [8, 8]]",
        "set: --agent.algorithm.learning-rate=1e-3 --agent.actor.hidden-dims '(8,8)'",
        'set: |\n  --agent.algorithm.learning-rate 1e-3 \\\n  --agent.actor.hidden-dims "(8,8)"',
        "set:\n  agent.algorithm.learning_rate: 1E-3\n"
        "  agent.actor.hidden_dims: !!python/tuple [8, 8]",
        "set: --agent.algorithm.learning-rate\u00a01e-3 --agent.actor.hidden-dims “(8,8)”",
    ],
)
def test_set_accepts_paths_nested_mappings_and_flags(manifest_workspace, raw_value):
    assert parse_literal(manifest_workspace.load_skill(raw_value).set) == {
        "agent.algorithm.learning_rate": 0.001,
        "agent.actor.hidden_dims": [8, 8],
    }


def test_flag_accepts_negative_value(manifest_workspace):
    skill = manifest_workspace.load_skill("set: --env.a -0.5 --env.b \N{MINUS SIGN}2")
    assert parse_literal(skill.set) == {"env.a": -0.5, "env.b": -2}


def test_aliased_flags_become_skill_keys(manifest_workspace):
    skill = manifest_workspace.load_skill(
        "set: --env.scene.num-envs 64 --agent.max-iterations 2k --agent.seed 3"
    )
    assert (skill.num_envs, skill.iterations, skill.seed, skill.set) == (64, 2000, 3, {})


@pytest.mark.parametrize(
    ("raw_value", "threshold"),
    [
        ('">= 0.8"', (">=", 0.8)),
        ("0.8", (">=", 0.8)),
        ("80%", (">=", 0.8)),
        ("≥ 80 %", (">=", 0.8)),
        ("'>.5'", (">", 0.5)),
        ("<= 1e-2", ("<=", 0.01)),
        ("< -3", ("<", -3)),
    ],
)
def test_threshold_formats(manifest_workspace, raw_value, threshold):
    assert manifest_workspace.load_skill(f"accept:\n  success: {raw_value}").accept == {
        "success": threshold
    }


@pytest.mark.parametrize("raw_value", ["640x480", "640 X 480", "640×480", "[640, 480]", "640"])
def test_image_size_formats(manifest_workspace, raw_value):
    assert manifest_workspace.load_skill(f"eval: {{size: {raw_value}}}").eval.size == (640, 480)
