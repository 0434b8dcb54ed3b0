"""Signals, deadlines and terminals, with a fake job that can be held at any point."""

import os
import pty
import signal
from datetime import datetime, timedelta

import pytest
from support.workspace import get_outcomes, wait_for_output, wait_until

ENDLESS = {"iterations": 10**6, "set": {"seconds": 0.02}}
HELD = {"set": {"hold_1": "go"}}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_checkpoints_and_exits_with_status_4(fake_workspace, number):
    fake_workspace.write_manifest({"long": ENDLESS, "next": {}})
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_iteration("long", 2)
    scheduler.send_signal(number)
    fake_workspace.wait_for_exit(scheduler, expected_status=4)
    long, following = fake_workspace.get_skills().values()
    assert (long["state"], get_outcomes(long), get_outcomes(following)) == (
        "pending",
        ["interrupted"],
        [],
    )
    assert (
        fake_workspace.get_attempt_directory("long") / f"model_{long['iteration'] - 1}.pt"
    ).exists()


def test_second_sigint_kills_a_job_that_does_not_stop(fake_workspace):
    fake_workspace.write_manifest({"stuck": HELD})
    scheduler = fake_workspace.start_command()
    wait_until(lambda: fake_workspace.read_progress("stuck").get("phase") == "train")
    scheduler.send_signal(signal.SIGINT)
    wait_for_output(scheduler, "second Ctrl-C")
    scheduler.send_signal(signal.SIGINT)
    fake_workspace.wait_for_exit(scheduler, expected_status=4)
    assert get_outcomes(fake_workspace.get_skills()["stuck"]) == ["interrupted"]


def test_stop_after_current_lets_the_job_finish(fake_workspace):
    fake_workspace.write_manifest({"first": HELD, "second": {}})
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_pid("first")
    fake_workspace.run_command("stop", "--after-current")
    (fake_workspace.root / "go").touch()
    fake_workspace.wait_for_exit(scheduler, expected_status=4)
    assert [skill["state"] for skill in fake_workspace.get_skills().values()] == ["done", "pending"]


def test_until_stops_at_the_deadline(fake_workspace):
    fake_workspace.write_manifest({"long": ENDLESS})
    deadline = datetime.now() + timedelta(hours=6)
    scheduler = fake_workspace.start_command("run", "skills.yaml", f"--until={deadline:%H:%M}")
    fake_workspace.wait_for_iteration("long", 2)
    assert "stopping" not in scheduler.output()
    (fake_workspace.root / "next-day").touch()
    assert "Stopped" in fake_workspace.wait_for_exit(scheduler, expected_status=4)


def test_closing_the_terminal_stops_nothing(fake_workspace):
    fake_workspace.write_manifest({"first": HELD, "second": {}})
    controller, terminal = pty.openpty()
    scheduler = fake_workspace.start_command(stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    output = b""
    while b"progress" not in output:
        output += os.read(controller, 4096)
    os.close(controller)
    scheduler.send_signal(signal.SIGHUP)
    (fake_workspace.root / "go").touch()
    fake_workspace.wait_for_exit(scheduler)
    assert list(map(get_outcomes, fake_workspace.get_skills().values())) == [["done"], ["done"]]


def test_job_that_exited_without_a_scheduler_is_collected_and_not_repeated(fake_workspace):
    fake_workspace.write_manifest({"only": HELD})
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_pid("only")
    scheduler.kill()
    scheduler.wait()
    (fake_workspace.root / "go").touch()
    wait_until((fake_workspace.get_attempt_directory("only") / "exit.json").exists)
    fake_workspace.run_command()
    assert get_outcomes(fake_workspace.get_skills()["only"]) == ["done"]


def test_job_outlives_its_scheduler_and_is_adopted(fake_workspace):
    fake_workspace.write_manifest({"long": HELD, "next": {}})
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_pid("long")
    scheduler.kill()
    scheduler.wait()
    status = fake_workspace.get_status()
    assert (status["running"], status["skills"][0]["state"]) == (False, "running")

    scheduler = fake_workspace.start_command()
    wait_for_output(scheduler, "adopting")
    assert not fake_workspace.get_attempt_directory("next").exists()
    (fake_workspace.root / "go").touch()
    fake_workspace.wait_for_exit(scheduler)
    assert fake_workspace.get_all_outcomes() == {"long": ["done"], "next": ["done"]}


def test_signal_interrupts_the_task_import(fake_workspace):
    fake_workspace.write_manifest({"only": {}})
    (fake_workspace.root / "tasks/hold-import").touch()
    scheduler = fake_workspace.start_command()
    wait_until((fake_workspace.root / "importing").exists)
    scheduler.terminate()
    assert "Stopped before anything" in fake_workspace.wait_for_exit(scheduler, expected_status=4)
