"""`queue runs`, `promote`, `gc`, `add`, `cancel`, `prioritize`, `eval --onnx` and `bundle`."""

import json
import re

import pytest
from support.inline_workspace import Weights


@pytest.fixture
def workspace(inline_workspace):
    inline_workspace.write_manifest()
    return inline_workspace


def train_variants(workspace, *variants):
    for weight, seed in variants:
        workspace.write_manifest(set={"env.weight": weight}, seed=seed)
        workspace.run_command()


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


def test_runs_are_listed_best_first_with_their_seed_groups(workspace):
    train_variants(workspace, (2, 1), (2, 3), (1, 1))
    listing = json.loads(workspace.run_command("runs", "--json"))
    assert [(run["objective"], run["seed"], run["published"]) for run in listing["runs"]] == [
        (2.3, 3, False),
        (2.1, 1, False),
        (1.1, 1, True),
    ]
    assert listing["runs"][0]["overrides"] == {"env.weight": 2}
    (group,) = listing["groups"]
    assert (group["mean"], group["std"]) == pytest.approx((2.2, 0.02**0.5))
    assert re.search(r"done +4 +passed +return 2.3 .*seed=3", workspace.run_command("runs"))


def test_report_shows_runs_side_by_side(workspace):
    train_variants(workspace, (2, 1), (2, 3), (1, 1))
    workspace.run_command("report")
    page = workspace.paths.report.read_text()
    positions = [page.index(f"</span> {run['id']}</code>") for run in workspace.get_runs()]
    assert positions == sorted(positions)
    for expected in ("Mean reward of each run", "env.weight=2 seed=3", "2.2 ± 0.14"):
        assert expected in page


def test_promotion_holds_until_the_entry_changes(workspace):
    train_variants(workspace, (2, 1), (1, 1))
    best = workspace.get_runs()[0]["id"]
    assert "no run 'nope'" in workspace.run_command("promote", "walk", "nope", expected_status=2)
    workspace.run_command("promote", "walk", best[:6])
    workspace.run_command()
    skill = workspace.get_skill()
    assert (skill["state"], skill["run"], skill["verdict"]) == ("done", best, "passed")
    assert workspace.read_published().weight == 2
    train_variants(workspace, (3, 1), (1, 1))
    assert (workspace.read_published().weight, len(workspace.trained)) == (1, 12)


def test_unfinished_run_cannot_be_promoted(workspace):
    workspace.run_until(1)
    run_id = workspace.get_skill()["run"]
    assert "has no policy" in workspace.run_command("promote", "walk", run_id, expected_status=2)


def test_gc_keeps_policies_inputs_and_what_a_run_resumes_from(workspace):
    workspace.run_command()
    workspace.write_manifest(seed=2)
    workspace.run_until(3)
    source = {"init_from": "logs/skills/walk/1/model_0.pt"}
    workspace.write_manifest({"walk": {"seed": 3}, "other": source})
    workspace.run_until(3)
    before = list_files(workspace.root)
    listed = workspace.run_command("gc", "--dry-run")
    assert list_files(workspace.root) == before
    assert workspace.run_command("gc") == listed.replace("Would delete", "Deleted")
    deleted = {"/".join(path.parts[-2:]) for path in before - list_files(workspace.root)}
    checkpoints = {"1/model_1.pt", "1/model_2.pt", "1/model_3.pt", "2/model_0.pt"}
    assert deleted == checkpoints | {"1/output.log", "2/output.log"}


def test_add_writes_an_entry_that_the_next_run_trains(workspace):
    workspace.run_command("add", "Fake", "--name=no", "--iterations=2", "--set=env.weight=3")
    workspace.run_command()
    assert workspace.read_published("no") == Weights(1, 3, 1, 2)
    assert "already exists" in workspace.run_command("add", "Fake", "--name=no", expected_status=2)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["Fkae"], "did you mean 'Fake'"),
        (["Fake", "--name=walk"], "duplicate name 'walk'"),
        (["Fake", "--name=../up"], "--name: '../up'"),
        (["Fake", "--name=_hidden"], "are not queued"),
        (["Fake", "--iterations=many"], "iterations"),
        (["Fake", "--set=env.weight"], "PATH=VALUE, not 'env.weight'"),
        (["Fake", "--set=env.other=1"], "no such path"),
    ],
)
def test_add_rejects_an_invalid_entry_and_writes_nothing(workspace, arguments, expected):
    assert expected in workspace.run_command("add", *arguments, expected_status=2)
    assert not list(workspace.root.rglob("tasks/*.yaml"))


def test_cancelled_skill_is_skipped_until_a_retry(workspace):
    workspace.write_manifest({"walk": {}, "other": {}})
    workspace.run_until(2)
    assert "no skill 'x'" in workspace.run_command("cancel", "other", "x", expected_status=2)
    workspace.run_command("cancel", "walk")
    assert "1 skipped, 1 done" in workspace.run_command()
    assert "nothing to cancel" in workspace.run_command("cancel", "other")
    workspace.run_command("retry")
    assert workspace.get_ranges() == [(0, 2), (2, 4)]


def test_prioritized_skills_run_first_with_their_dependencies(workspace):
    workspace.write_manifest({"a": {}, "b": {}, "c": {"needs": "b"}, "d": {}})
    assert workspace.run_command("prioritize", "d", "c") == "Next: d, b, c\n"
    assert re.findall(r"(\w): attempt", workspace.run_command()) == list("dbca")
    assert "a is done" in workspace.run_command("prioritize", "a", expected_status=2)


def test_eval_onnx_needs_no_trained_skill_and_publishes_nothing(workspace):
    workspace.write_manifest(accept={"return": ">= 1"})
    Weights(0, 0, 1, 9).write(workspace.root / "theirs.onnx")
    command = ("eval", "walk", "--onnx", "theirs.onnx")
    assert workspace.run_command(*command).startswith("walk: weak")
    assert workspace.run_command(*command, "--set=env.weight=2").startswith("walk: passed")
    assert "no such path" in workspace.run_command(*command, "--set=env.x=2", expected_status=2)
    assert "needs --onnx" in workspace.run_command("eval", "--set=a=1", expected_status=2)
    assert not workspace.paths.policies.exists()


def test_bundle_has_the_passed_policies_and_replaces_only_its_own_files(workspace):
    skills = {"walk": {}, "sit": {}, "weak": {"accept": {"return": ">= 9"}}}
    workspace.write_manifest(skills)
    assert "nothing was written" in workspace.run_command("bundle", expected_status=2)
    workspace.run_command()
    assert "weak is omitted: it is weak" in workspace.run_command("bundle", "--output=out")
    output = workspace.root / "out"
    manifest = json.loads((output / "manifest.json").read_text())
    assert (manifest["schema_version"], manifest["obs_len"]) == (2, 4)
    assert [(each["file"], each["eval"]["verdict"]) for each in manifest["policies"]] == [
        ("walk.onnx", "passed"),
        ("sit.onnx", "passed"),
    ]
    assert Weights.read(output / "sit.onnx") == workspace.read_published("sit")

    (output / "notes.txt").touch()
    workspace.write_manifest()
    workspace.run_command("bundle", "--output=out")
    names = {"manifest.json", "notes.txt", "walk.onnx", "walk.contract.json"}
    assert {path.name for path in output.iterdir()} == names
    policy_directory = "--output=policies/skills/walk"
    assert "not the manifest" in workspace.run_command(
        "bundle", policy_directory, expected_status=2
    )
