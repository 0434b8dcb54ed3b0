"""How the next run handles each user action on a finished skill."""

from contextlib import closing

import pytest
from support.workspace import FakeWorkerWorkspace, get_outcomes, read_json

pytestmark = pytest.mark.xdist_group("markers")

EDITS = {
    "more-iterations": {"iterations": 5},
    "other-task": {"task": "Mjlab-Cartpole-Balance"},
    "other-set": {"set": {"agent.algorithm.gamma": 0.9}},
    "other-seed": {"seed": 5},
    "other-logging": {"set": {"agent.save-interval": 1, "agent.run_name": "x"}},
    "failing-edit": {"set": {"error_2": "injected"}, "max_attempts": 1},
}
NAMES = ["unchanged", "marker-deleted", "onnx-deleted", "onnx-modified", *EDITS]


def get_iteration_ranges(skill):
    return [(attempt["start_iteration"], attempt["end_iteration"]) for attempt in skill["attempts"]]


def get_onnx_path(workspace, name):
    return workspace.get_policy_directory(name) / "policy.onnx"


@pytest.fixture(scope="module")
def edited_workspace(tmp_path_factory):
    """Train with the fake worker, apply one action to each skill, and run again."""
    with closing(FakeWorkerWorkspace(tmp_path_factory.mktemp("markers"))) as workspace:
        skills = {name: {} for name in NAMES}
        workspace.write_manifest(skills)
        workspace.run_command()

        workspace.get_marker_path("marker-deleted").unlink()
        workspace.get_marker_path("manual-marker").touch()
        get_onnx_path(workspace, "onnx-deleted").unlink()
        get_onnx_path(workspace, "onnx-modified").unlink()
        get_onnx_path(workspace, "onnx-modified").write_text("modified")
        workspace.write_manifest(skills | EDITS | {"manual-marker": {}})
        workspace.run_command(expected_status=1)
        yield workspace


@pytest.fixture(scope="module")
def skills(edited_workspace):
    return edited_workspace.get_skills()


@pytest.mark.parametrize("name", ["marker-deleted", "other-task", "other-set", "other-seed"])
def test_skill_trains_from_scratch_and_keeps_earlier_result(edited_workspace, skills, name):
    assert skills[name]["state"] == "done"
    assert get_iteration_ranges(skills[name]) == [(0, 3), (0, 3)]
    earlier_onnx = edited_workspace.get_attempt_directory(name) / "policy" / "policy.onnx"
    assert earlier_onnx.read_text() == f"{name} after 3"


@pytest.mark.parametrize("name", ["unchanged", "other-logging"])
def test_skill_is_not_retrained(skills, name):
    assert (skills[name]["state"], get_outcomes(skills[name])) == ("done", ["done"])


def test_manual_marker_skips_skill(skills):
    assert skills["manual-marker"]["state"] == "skipped"
    assert skills["manual-marker"]["attempts"] == []


@pytest.mark.parametrize("name", ["onnx-deleted", "onnx-modified"])
def test_onnx_is_restored_without_an_attempt(edited_workspace, skills, name):
    assert skills[name]["state"] == "done"
    assert get_iteration_ranges(skills[name]) == [(0, 3)]
    assert get_onnx_path(edited_workspace, name).read_text() == f"{name} after 3"


def test_raised_iterations_resume_from_checkpoint(edited_workspace, skills):
    assert get_iteration_ranges(skills["more-iterations"]) == [(0, 3), (3, 5)]
    assert read_json(edited_workspace.get_marker_path("more-iterations"))["iterations"] == 5


def test_failed_retraining_keeps_published_policy(edited_workspace, skills):
    assert skills["failing-edit"]["state"] == "failed"
    assert get_onnx_path(edited_workspace, "failing-edit").read_text() == "failing-edit after 3"
