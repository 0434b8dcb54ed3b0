"""One `queue run` on real mjlab, through real failures, and what the commands show after it."""

import json

import numpy as np
import onnxruntime
import pytest
from support.workspace import get_outcomes, read_json

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("failure_recovery")]


@pytest.fixture(scope="module")
def queue_run(module_workspace):
    module_workspace.write_manifest(
        {
            "oversized": {"num_envs": 20, "memory_limit": "16GiB", "set": {"env.mib_per_env": 896}},
            "nan": {"set": {"env.fault": "physics nan"}},
            "buggy": {"set": {"env.fault": "error"}},
            "after-buggy": {"needs": "buggy"},
            "incompatible": {"init_from": "healthy", "set": {"agent.actor.hidden_dims": [8]}},
            "inf": {"set": {"env.fault": "observation inf"}},
            "healthy": {},
        },
        {"iterations": 7},
    )
    module_workspace.output = module_workspace.run_command(expected_status=1)
    module_workspace.skills = module_workspace.get_skills()
    return module_workspace


@pytest.mark.parametrize("name", ["oversized", "nan", "inf", "healthy"])
def test_finished_skill_has_a_marker_and_a_working_onnx(queue_run, name):
    skill = queue_run.skills[name]
    assert (skill["state"], skill["iteration"]) == ("done", 7)
    assert read_json(skill["marker"])["onnx_error"] < 1e-5
    session = onnxruntime.InferenceSession(skill["onnx"])
    assert np.isfinite(session.run(None, {"obs": np.ones((1, 6), np.float32)})).all()


def test_failed_allocation_is_retried_with_fewer_envs(queue_run):
    skill = queue_run.skills["oversized"]
    assert get_outcomes(skill) == ["host_oom", "done"]
    assert [attempt["num_envs"] for attempt in skill["attempts"]] == [20, 14]
    assert "30% fewer samples" in queue_run.output
    assert read_json(skill["marker"])["num_envs"] == 14


@pytest.mark.parametrize(
    ("name", "source", "start_iteration"), [("nan", "physics state", 4), ("inf", "actor/trap", 3)]
)
def test_diverged_job_resumes_with_nan_guards(queue_run, name, source, start_iteration):
    first, second = queue_run.skills[name]["attempts"]
    assert (first["outcome"], first["nan_safe"], first["end_iteration"]) == ("nan", False, 4)
    assert (second["outcome"], second["nan_safe"]) == ("done", True)
    assert second["start_iteration"] == start_iteration
    assert source in queue_run.skills[name]["guard_hits"]["first"]


def test_unknown_error_is_retried_once_and_blocks_only_its_dependents(queue_run):
    assert get_outcomes(queue_run.skills["buggy"]) == ["unknown", "unknown"]
    assert queue_run.skills["buggy"]["state"] == "failed"
    assert queue_run.skills["after-buggy"]["state"] == "blocked"
    assert not queue_run.get_marker_path("buggy").exists()
    assert get_outcomes(queue_run.skills["healthy"]) == ["done"]


def test_incompatible_warm_start_is_rejected_without_retry(queue_run):
    assert get_outcomes(queue_run.skills["incompatible"]) == ["config"]
    assert (
        "mlp.0.weight is [64, 6] in the checkpoint and [8, 6] here"
        in queue_run.skills["incompatible"]["note"]
    )


def test_attempt_directory_has_the_files_of_mjlab_train(queue_run):
    directory = queue_run.get_attempt_directory("healthy")
    assert {path.name for path in (directory / "params").iterdir()} == {"env.yaml", "agent.yaml"}
    assert list(directory.glob("events.out.tfevents.*"))
    contract = read_json(queue_run.get_policy_directory("healthy") / "contract.json")
    assert (contract["control_hz"], contract["observations"][-1]["name"]) == (20, "trap")


def test_task_error_is_shown_as_plain_text_in_every_view(queue_run):
    for output in (
        queue_run.output,
        queue_run.run_command("status", "buggy"),
        queue_run.run_command("logs", "buggy"),
    ):
        assert "[bold]the task's own[/bold]" in output
        assert "\x1b" not in output


def test_logs_and_diagnose_read_an_earlier_attempt(queue_run):
    assert "Failed to allocate" in queue_run.run_command("logs", "oversized", "--attempt", "1")
    assert "no attempt 9" in queue_run.run_command(
        "logs", "oversized", "--attempt", "9", expected_status=2
    )
    log = queue_run.skills["nan"]["attempts"][0]["log"]
    diagnosis = json.loads(queue_run.run_command("diagnose", log, "--json"))
    assert diagnosis["class"] == "nan" and diagnosis["evidence"] and diagnosis["advice"]


def test_second_run_starts_no_job(queue_run):
    assert "attempt" not in queue_run.run_command(expected_status=1).partition("Finished")[0]
    assert queue_run.get_skills() == queue_run.skills
