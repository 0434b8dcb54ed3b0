import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from orchestrator.errors import UserError
from orchestrator.manifest.schema import EarlyStop, Entry, Eval, Manifest
from orchestrator.manifest.yaml_loader import MAX_FILE_BYTES


def test_file_size_limit_is_exact(manifest_workspace):
    largest = b"skills: [Walk]\n#".ljust(MAX_FILE_BYTES, b"x")
    assert list(manifest_workspace.load_skills(largest)) == ["walk"]
    assert manifest_workspace.get_errors(largest + b"x") == [
        "skills.yaml:1: file size exceeds the 1 MiB limit"
    ]


def make_alias_chain(template):
    return "a0: &a0 {k: v}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {template.replace('@', f'*a{n}')}\n" for n in range(30)
    )


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (make_alias_chain("[@, @, @]"), "aliases expanded"),
        (make_alias_chain("{<<: [@, @, @]}"), "aliases expanded"),
        (f"a: &a {'x' * 200_000}\nb: [{'*a, ' * 50_000}]", "aliases expanded"),
        ("a: &a [*a]", "undefined alias"),
        ("[" * 40 + "]" * 40, "levels deep"),
    ],
    ids=["lists", "merges", "long-text", "loop", "nesting"],
)
def test_oversized_document_is_rejected_before_expansion(
    manifest_workspace, content, expected_message
):
    assert expected_message in manifest_workspace.get_errors(content)[-1]


def make_manifest(count, needs):
    entries = (f"- {{name: skill-{n}, task: Walk, needs: {needs(n)}}}\n" for n in range(count))
    return "skills:\n" + "".join(entries)


def test_dependency_chain_may_exceed_recursion_limit(manifest_workspace):
    skills = manifest_workspace.load_skills(
        make_manifest(1500, lambda n: f"skill-{n + 1}" if n < 1499 else "[]")
    )
    assert len(skills) == 1500


def test_long_cycle_and_error_list_are_truncated(manifest_workspace):
    (cycle,) = manifest_workspace.get_errors(make_manifest(300, lambda n: f"skill-{(n + 1) % 300}"))
    assert cycle.endswith("skill-5 -> ... -> skill-298 -> skill-299 -> skill-0")
    errors = manifest_workspace.get_errors(make_manifest(300, lambda n: f"skil-{n}"))
    assert errors[99].endswith("did you mean 'skill-99'?")
    assert errors[100:] == ["and 200 more errors"]


KEYS = [key for model in (Manifest, Entry, Eval, EarlyStop) for key in model.model_fields]
TOKENS = st.sampled_from(
    [
        *KEYS,
        *["Walk", "walk", "p", "num-envs", "env.w", "agent.seed", "--env.w 1", "<<", "*a", "&a x"],
        *["", "null", "1", "-1", "1e999", "25k", "true", "8x8", "'>= 1'", "'(1j, {1})'", "'~x'"],
    ]
)
# The default alphabet makes hypothesis spend seconds on a table of all UTF-8 code points.
CHARACTERS = st.characters(exclude_categories=["Cs"])
VALUES = st.recursive(
    TOKENS | st.text(CHARACTERS, max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.lists(st.tuples(TOKENS, inner).map(": ".join), max_size=3).map(
            lambda items: f"{{{', '.join(items)}}}"
        )
    ),
    max_leaves=6,
)
TEMPLATES = ["%s: %s", "skills: [{task: Walk, %s: %s}]", "skills: [Walk]\nprofiles: {p: {%s: %s}}"]
MALFORMED_MANIFESTS = st.builds(
    lambda text, *pair: text % pair, st.sampled_from(TEMPLATES), TOKENS, VALUES
)


@settings(
    max_examples=150,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.binary() | st.text(CHARACTERS).map(str.encode) | MALFORMED_MANIFESTS.map(str.encode))
@example(b"skills: [{task: Walk, set: {env.w: '(1j, {1}, ...)'}}]")
@example(b"skills: [{task: Walk, set: {env.w: \"({1: 2, 'a': 3},)\"}}]")
def test_arbitrary_input_returns_skills_or_raises_user_error(manifest_workspace, content):
    try:
        skills = manifest_workspace.load_skills(content, "p" if b"{p:" in content else None)
    except UserError as error:
        assert str(error).startswith(str(manifest_workspace.manifest))
    else:
        assert all(skill.recipe and skill.model_dump_json() for skill in skills.values())
