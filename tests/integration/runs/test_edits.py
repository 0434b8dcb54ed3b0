"""No edit destroys a training, and what is shown describes the policy that it is shown for."""

import json
import shutil

import pytest
from support.inline_workspace import Weights

EDITED = {"env.weight": 5}


@pytest.fixture
def workspace(inline_workspace):
    inline_workspace.write_manifest()
    return inline_workspace


def test_tightened_accept_withdraws_the_verdict_and_a_revert_restores_it(workspace):
    workspace.run_command()
    workspace.write_manifest(accept={"return": ">= 9"})
    skill = workspace.get_skill()
    assert (skill["state"], skill["verdict"], skill["gif"]) == ("done", None, None)
    workspace.run_command()
    assert workspace.get_skill()["verdict"] == "weak"

    workspace.write_manifest()
    assert workspace.get_skill()["verdict"] == "passed"
    workspace.run_command()
    manifest = json.loads(workspace.paths.get_policy_paths("walk").runtime_manifest.read_text())
    assert (manifest["eval"]["verdict"], workspace.evaluation_count) == ("passed", 2)


def test_eval_after_an_edit_uses_the_config_of_the_run(workspace):
    workspace.run_command()
    workspace.write_manifest(set=EDITED)
    assert "with its own config" in workspace.run_command("eval", "walk")
    workspace.write_manifest()
    assert workspace.get_skill()["evaluation"]["measures"] == {"return": 0.1}


def test_reverted_edit_resumes_the_stopped_run(workspace):
    workspace.run_until(3)
    run_id = workspace.get_skill()["run"]
    workspace.write_manifest(set=EDITED)
    output = workspace.run_until(1)
    assert output.index("env.weight changed from its default to 5") < output.index("attempt 2")
    assert f"run {run_id} is kept at iteration 3" in output
    workspace.write_manifest()
    workspace.run_command()
    assert workspace.get_ranges() == [(0, 3), (0, 1), (3, 4)]


def test_reverted_edit_republishes_the_finished_run(workspace):
    workspace.run_command()
    first = workspace.read_published()
    workspace.write_manifest(set=EDITED)
    workspace.run_command()
    shutil.rmtree(workspace.root / "logs")
    workspace.write_manifest()
    assert "without training" in workspace.run_command()
    assert (workspace.read_published(), workspace.get_skill()["verdict"]) == (first, "passed")
    assert (len(workspace.trained), workspace.evaluation_count) == (8, 2)


def test_more_iterations_do_not_clear_stale(workspace):
    workspace.write_manifest({"walk": {}})
    workspace.run_command()
    workspace.write_code("edited")
    workspace.write_manifest(iterations=5)
    workspace.run_command()
    assert workspace.get_skill()["stale"]
    workspace.run_command("retry", "--stale")
    assert not workspace.get_skill()["stale"]
    assert workspace.get_ranges() == [(0, 4), (4, 5), (0, 5)]
    assert "nothing to retry" in workspace.run_command("retry", "--stale")


def test_retrained_source_selects_a_new_run_of_its_dependent(workspace):
    workspace.write_manifest({"walk": {}, "run": {"init_from": "walk"}})
    workspace.run_command()
    workspace.run_until(1, "retry", "walk")
    assert workspace.get_skill("run")["state"] == "done"
    workspace.run_command("run", "skills.yaml", "--only", "walk")
    dependent = workspace.get_skill("run")
    assert (dependent["state"], dependent["stale"]) == ("pending", True)
    assert "init_from changed from walk@" in workspace.run_command()
    assert workspace.get_ranges("run") == [(0, 4), (0, 4)]


@pytest.mark.parametrize("key", ["resume_from", "init_from", "motion"])
def test_input_is_identified_by_its_content(workspace, monkeypatch, key):
    monkeypatch.setattr("support.inline_workspace.OverrideFailure", lambda **_: None)
    for name in ("x.pt", "copy.pt"):
        (workspace.root / name).write_text("content")
    for iteration, spelling in enumerate(["x.pt", "./x.pt", "copy.pt"], start=1):
        workspace.write_manifest(**{key: spelling})
        workspace.run_until(iteration)
    (workspace.root / "copy.pt").write_text("other content")
    assert f"{key} changed from" in workspace.run_until(1)
    workspace.write_manifest(**{key: "x.pt"})
    workspace.run_command()
    (workspace.root / "x.pt").unlink()
    workspace.run_command()
    assert workspace.get_ranges() == [(0, 1), (1, 2), (2, 3), (0, 1), (3, 4)]


def test_skill_that_starts_from_its_own_published_checkpoint_trains_once(workspace):
    workspace.run_command()
    workspace.write_manifest(init_from="policies/skills/walk/checkpoint.pt")
    workspace.run_command()
    assert workspace.get_ranges() == [(0, 4), (0, 4)]


@pytest.mark.parametrize("command", [("run", "skills.yml"), ("status", "-m", "skills.yml")])
def test_second_manifest_with_the_same_queue_name_is_rejected(workspace, command):
    workspace.run_command()
    workspace.write_manifest(file="skills.yml", set=EDITED)
    assert "Rename skills.yml" in workspace.run_command(*command, expected_status=2)
    assert workspace.read_published().weight == 0
    (workspace.root / "skills.yaml").replace(workspace.root / "skills.yml")
    workspace.run_command(*command)
    assert len(workspace.trained) == 4


def test_cancel_withdraws_a_retry_and_another_retry_resumes_it(workspace):
    workspace.run_command()
    first = workspace.read_published()
    workspace.run_until(2, "retry", "walk")
    assert "keeps its finished run" in workspace.run_command("cancel", "walk")
    workspace.run_command()
    assert (workspace.get_skill()["verdict"], workspace.read_published()) == ("passed", first)
    workspace.run_command("retry", "walk")
    assert workspace.get_ranges() == [(0, 4), (0, 2), (2, 4)]


@pytest.mark.parametrize("line_index", range(3))
def test_removing_a_damaged_journal_line_loses_no_iteration(workspace, line_index):
    workspace.run_until(2)
    workspace.run_until(3)
    lines = workspace.paths.journal.read_text().splitlines(keepends=True)
    lines[line_index] = "{damaged\n"
    workspace.paths.journal.write_text("".join(lines))
    assert "Remove the line" in workspace.run_command(expected_status=2)
    workspace.paths.journal.write_text("".join(lines).replace("{damaged\n", ""))
    assert workspace.get_skill()["iteration"] == 3
    workspace.run_command()
    assert workspace.get_ranges() == [(0, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize("size", [0, 50])
def test_truncated_marker_is_repaired(workspace, size):
    workspace.run_command()
    path = workspace.paths.get_marker_path("walk")
    path.write_bytes(path.read_bytes()[:size])
    assert workspace.get_skill()["state"] == "done"
    workspace.run_command()
    assert (json.loads(path.read_text())["iterations"], len(workspace.trained)) == (4, 4)


@pytest.mark.parametrize("checkpoint", ["latest", "logs/skills/walk/1/model_2.pt"])
def test_checkpoint_that_is_pruned_during_its_evaluation_is_evaluated(workspace, checkpoint):
    workspace.run_until(3)
    workspace.before_evaluation = (workspace.root / "logs/skills/walk/1/model_2.pt").unlink
    output = workspace.run_command("eval", "walk", "--checkpoint", checkpoint)
    assert output.startswith("walk: passed")
    gif = json.loads((workspace.root / "logs/skills/walk/model_2.gif").read_text())
    assert Weights(**gif["weights"]).iteration == 3
    assert workspace.get_skill()["verdict"] is None


@pytest.mark.parametrize("change", ["skill", "manifest", "cpu profile"])
def test_results_left_under_another_name_are_named_and_reused(workspace, change):
    workspace.run_command()
    name = "stroll" if change == "skill" else "walk"
    file = "robot.yaml" if change == "manifest" else "skills.yaml"
    (workspace.root / "skills.yaml").unlink()
    top_level = {"profiles": {"cpu": {}}} if change == "cpu profile" else {}
    workspace.write_manifest({name: {}}, file, top_level)
    assert "kept in policies/skills/walk" in workspace.run_command("run", file)
    skill = workspace.get_skill(name)
    assert (skill["state"], skill["verdict"], skill["attempts"]) == ("done", "passed", [])
    assert (len(workspace.trained), workspace.evaluation_count) == (4, 1)
    workspace.write_code("edited")
    assert workspace.get_skill(name)["stale"]


def test_other_profiles_and_listed_skills_train_their_own_runs(workspace):
    skills = {"walk": {}, "twin": {}}
    workspace.write_manifest(skills, top_level={"profiles": {"smoke": {}}})
    workspace.run_command()
    workspace.run_command("run", "skills.yaml", "--profile", "smoke")
    assert len(workspace.trained) == 16


def test_run_whose_stored_onnx_is_lost_is_exported_again(workspace):
    workspace.run_command()
    for path in list(workspace.root.rglob("policy.onnx")):
        path.unlink()
    workspace.run_command()
    assert (workspace.get_ranges(), workspace.get_skill()["state"]) == ([(0, 4), (4, 4)], "done")


def test_removed_start_of_an_attempt_without_event_copies_is_rebuilt_from_its_spec(workspace):
    workspace.run_until(3)
    for path in list(workspace.root.glob("logs/skills/walk/1/*ed.json")):
        path.unlink()
    _, ended = workspace.paths.journal.read_text().splitlines(keepends=True)
    workspace.paths.journal.write_text(ended)
    workspace.run_command()
    assert workspace.get_ranges() == [(0, 3), (3, 4)]
    assert not workspace.get_skill()["stale"]
