"""`queue init`, then the smoke profile of `acrobatics.yaml`."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from support.workspace import TestWorkspace, read_json

from orchestrator.worker.errors import ExportMismatch
from orchestrator.worker.export.onnx import open_session, verify_motion_outputs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("acrobatics")]

# tests/integration/tasks covers the other two skills, without the cost of training them.
TRAINED_SKILLS = ("go1-leap", "g1-cartwheel")
RUN = ("run", "acrobatics.yaml", "--profile", "smoke", "--only", *TRAINED_SKILLS)


@pytest.fixture(scope="module")
def smoke_run(tmp_path_factory):
    with closing(TestWorkspace(tmp_path_factory.mktemp("acrobatics"))) as workspace:
        workspace.run_command("init")
        workspace.run_command(*RUN)
        workspace.policies = workspace.root / "policies" / "acrobatics.smoke"
        yield workspace


def test_skills_are_exported_and_rendered_and_zero_action_fails(smoke_run):
    skills = smoke_run.get_skills()
    assert len(skills) == 4
    for name in TRAINED_SKILLS:
        skill = skills[name]
        assert (skill["state"], skill["verdict"]) == ("done", "weak")
        assert Image.open(skill["gif"]).n_frames > 1
        cases = read_json(smoke_run.policies / name / "evaluation.json")["cases"]
        assert cases and not any(case["zero_action_passed"] for case in cases)


def test_only_imitation_gif_shows_the_reference(smoke_run):
    def count_green_pixels(skill):
        image = Image.open(smoke_run.policies / skill / "rollout.gif").convert("RGB")
        red, green, blue = np.asarray(image, int).T
        return (green > np.maximum(red, blue) + 25).sum()

    assert count_green_pixels("g1-cartwheel") > 20 and not count_green_pixels("go1-leap")


def test_report_has_the_leap_map(smoke_run):
    (case,) = read_json(smoke_run.policies / "go1-leap" / "evaluation.json")["cases"]
    assert np.sum(case["map"]["episodes"]) == case["episodes"]
    assert "Mean distance error (cm)" in (smoke_run.policies / "report.html").read_text()


def test_export_with_wrong_reference_is_rejected(smoke_run):
    session = open_session(smoke_run.policies / "g1-cartwheel" / "policy.onnx")
    converted = (smoke_run.root / "queue" / ".workspace" / "motions").iterdir()
    joints = torch.tensor(min((np.load(path)["joint_pos"] for path in converted), key=len))
    motion = SimpleNamespace(joint_pos=joints, time_step_total=len(joints))
    commands = SimpleNamespace(get_term=lambda name: SimpleNamespace(motion=motion))
    row = {"actor": torch.zeros(session.get_inputs()[0].shape)}
    verify_motion_outputs(commands, session, row, ["actor"])
    motion.joint_pos = joints.roll(1, 0)
    with pytest.raises(ExportMismatch, match="joint_pos is not the motion's"):
        verify_motion_outputs(commands, session, row, ["actor"])


def test_edited_motion_marks_skill_stale_and_invalid_one_is_rejected(smoke_run):
    path = smoke_run.root / "motions" / "cartwheel.csv"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:-1]))
    stale = [name for name, skill in smoke_run.get_skills().items() if skill["stale"]]
    assert stale == ["g1-cartwheel"]
    path.write_text("".join(lines * 2))
    output = smoke_run.run_command(*RUN, expected_status=2)
    assert "acrobatics.yaml" in output and "cartwheel.csv: the motion repeats" in output
    path.write_text("".join(lines))
    assert not any(skill["stale"] for skill in smoke_run.get_skills().values())
