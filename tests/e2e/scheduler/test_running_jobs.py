"""Cancelling, moving and upgrading while a job runs."""

import json

from support.workspace import get_outcomes, read_json, wait_for_output, wait_until

ENDLESS = {"iterations": 10**6, "set": {"seconds": 0.02}}
HELD = {"set": {"hold_1": "release"}}


def test_cancel_checkpoints_the_running_skill_and_the_queue_continues(fake_workspace):
    fake_workspace.write_manifest({"long": ENDLESS, "second": {}, "third": {}})
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_iteration("long", 2)
    fake_workspace.run_command("prioritize", "third")
    fake_workspace.run_command("cancel", "long")
    fake_workspace.wait_for_exit(scheduler)
    skill = fake_workspace.get_skills()["long"]
    assert (skill["state"], get_outcomes(skill)) == ("skipped", ["interrupted"])
    checkpoint_name = f"model_{skill['iteration'] - 1}.pt"
    assert (fake_workspace.get_attempt_directory("long") / checkpoint_name).exists()
    assert (fake_workspace.root.parent / "device-cpu").read_text().split() == [
        "long",
        "third",
        "second",
    ]


def test_queue_follows_a_workspace_that_is_moved(fake_workspace):
    fake_workspace.write_manifest({"first": HELD, "second": {}})
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_pid("first")
    old_root = fake_workspace.root
    fake_workspace.root = old_root.rename(old_root.with_name("moved"))
    wait_for_output(scheduler, "adopting running attempt 1")
    (fake_workspace.root / "release").touch()
    fake_workspace.wait_for_exit(scheduler)
    assert fake_workspace.get_all_outcomes() == {"first": ["done"], "second": ["done"]}
    assert not old_root.exists()


def convert_to_format_1(record):
    added = ("run_id", "config", "had_marker", "interface", "task_sources")
    return json.dumps({key: record[key] for key in record if key not in added} | {"format": 1})


def test_running_job_of_format_1_is_adopted_as_a_run(fake_workspace):
    fake_workspace.write_manifest({"walk": HELD})
    scheduler = fake_workspace.start_command()
    directory = fake_workspace.get_attempt_directory("walk")
    wait_until((directory / "progress.json").exists)
    scheduler.kill()
    scheduler.wait()
    (directory / "started.json").unlink()
    for path in (directory / "spec.json", fake_workspace.root / "queue/skills/journal.jsonl"):
        path.write_text(convert_to_format_1(read_json(path)) + "\n")

    scheduler = fake_workspace.start_command()
    wait_for_output(scheduler, "adopting running attempt 1")
    (fake_workspace.root / "release").touch()
    fake_workspace.wait_for_exit(scheduler)
    (run,) = json.loads(fake_workspace.run_command("runs", "--json"))["runs"]
    assert (run["state"], run["published"], run["attempts"]) == ("done", True, [1])
    assert run["overrides"] == HELD["set"]
