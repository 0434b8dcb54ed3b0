"""`early_stop` on real mjlab, with a task whose checkpoints pass between two iterations."""

import json
import shutil

import pytest
import torch
from support.workspace import TestWorkspace, read_json

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("early_stop")]

CHECKED = {"accept": {"metric/merit": "> 0.5"}, "eval": {"episodes": 4, "frames": 0}}
SKILLS = {
    "passes": CHECKED
    | {
        "iterations": 100_000,
        "early_stop": {"every": 2},
        "set": {"env.good_until": 10**6, "env.last_stage": 9},
    },
    "regresses": CHECKED
    | {"iterations": 6, "early_stop": {"every": 3}, "set": {"env.good_until": 5}},
    "plateau": {
        "iterations": 100_000,
        "early_stop": {"plateau": 5},
        "set": {"env.rewards.smooth_reward.weight": 0},
    },
}


@pytest.fixture(scope="module")
def skills(module_workspace):
    module_workspace.write_manifest(SKILLS)
    module_workspace.run_command()
    return module_workspace.get_skills()


@pytest.fixture(scope="module")
def snapshot(module_workspace, skills, tmp_path_factory):
    """The files after the first run, which a second run would change."""
    workspace = TestWorkspace(tmp_path_factory.mktemp("snapshot"))
    shutil.copytree(module_workspace.root, workspace.root, dirs_exist_ok=True)
    return workspace


def test_two_passes_after_the_curriculum_stop_training(snapshot, skills):
    history = snapshot.get_attempt_directory("passes").parent / "evaluations.jsonl"
    first, second, final = map(json.loads, history.read_text().splitlines())
    assert 9 < first["iterations"] < second["iterations"] == final["iterations"]
    assert len({first["seed"], second["seed"], final["seed"]}) == 3
    assert [bool(each["zero_action_measures"]) for each in (first, second, final)] == [1, 0, 1]
    assert skills["passes"]["verdict"] == "passed"
    assert "2 consecutive checks" in skills["passes"]["note"]
    assert read_json(snapshot.get_marker_path("passes"))["iterations"] == second["iterations"]


def test_earlier_checkpoint_is_published_if_the_last_fails(snapshot, skills):
    skill = skills["regresses"]
    assert (skill["iteration"], skill["verdict"]) == (3, "passed")
    assert "as it passed and 6 did not" in skill["note"]
    published = torch.load(snapshot.get_policy_directory("regresses") / "checkpoint.pt")
    saved = torch.load(snapshot.get_attempt_directory("regresses") / "model_2.pt")
    torch.testing.assert_close(published["actor_state_dict"], saved["actor_state_dict"])


def test_plateau_stops_training(skills):
    assert skills["plateau"]["iteration"] < 20
    assert "no reward improvement in 5 iterations" in skills["plateau"]["note"]


def test_next_run_exports_the_same_checkpoint_or_resumes_without_early_stop(
    module_workspace, skills, snapshot
):
    onnx = module_workspace.get_policy_directory("passes") / "policy.onnx"
    before = onnx.read_bytes()
    for copy in list(module_workspace.root.rglob("passes/**/policy.onnx")):
        copy.unlink()
    module_workspace.write_manifest(
        SKILLS | {"regresses": SKILLS["regresses"] | {"early_stop": False}}
    )
    module_workspace.run_command()
    after = module_workspace.get_skills()
    assert (onnx.read_bytes(), after["passes"]["note"]) == (before, skills["passes"]["note"])
    assert (after["regresses"]["iteration"], after["regresses"]["verdict"]) == (6, "weak")
    assert len(after["plateau"]["attempts"]) == 1
