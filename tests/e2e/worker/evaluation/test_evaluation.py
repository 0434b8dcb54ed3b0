"""Train, evaluate and play Cartpole policies through the `queue` command."""

import signal
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from support.workspace import TestWorkspace, read_json, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("evaluated_queue")]

FLAKY_TASK = """
from pathlib import Path
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg, register_mjlab_task

cfg = load_env_cfg("Mjlab-Cartpole-Balance")
def success_test():
    Path("fixture.txt").read_text()
cfg.success_test = success_test
register_mjlab_task("Flaky-Cartpole", cfg, cfg, load_rl_cfg("Mjlab-Cartpole-Balance"))
"""


@pytest.fixture(scope="module")
def queue_run(tmp_path_factory):
    with closing(TestWorkspace(tmp_path_factory.mktemp("queue_run"))) as workspace:
        (workspace.root / "tasks" / "flaky.py").write_text(FLAKY_TASK)
        skills = {
            "trained": {"num_envs": 256, "iterations": 40},
            "untrained": {"iterations": 1},
            "flaky": {"task": "Flaky-Cartpole", "iterations": 1},
        }
        defaults = {
            "task": "Mjlab-Cartpole-Balance",
            "logger": "tensorboard",
            "set": {"env.episode_length_s": 5},
            "accept": {"return": ">= 4"},
            "eval": {"episodes": 8, "frames": 4, "size": "64x48"},
        }
        workspace.write_manifest(skills, defaults)
        workspace.run_command()
        yield workspace


def test_trained_policy_passes_and_untrained_one_is_weak(queue_run):
    skills = queue_run.get_skills()
    assert (skills["trained"]["verdict"], skills["untrained"]["verdict"]) == ("passed", "weak")
    assert queue_run.get_marker_path("untrained").exists()
    assert "return is" in queue_run.run_command("status")
    assert {"rollout.gif", "worst.gif"} <= {
        path.name for path in queue_run.get_policy_directory("trained").iterdir()
    }


def test_failed_evaluation_keeps_marker_and_is_reported_and_retried(queue_run):
    flaky = queue_run.get_skills()["flaky"]
    assert (flaky["state"], flaky["verdict"]) == ("done", None)
    assert queue_run.get_marker_path("flaky").exists()
    assert "fixture.txt" in queue_run.run_command("status")
    (queue_run.root / "fixture.txt").touch()
    queue_run.run_command()
    flaky = queue_run.get_skills()["flaky"]
    assert (flaky["verdict"], len(flaky["attempts"])) == ("weak", 1)
    assert "fixture.txt" not in queue_run.run_command("status")


def test_evaluating_a_checkpoint_keeps_the_published_verdict(queue_run):
    published = read_json(queue_run.get_policy_directory("untrained") / "evaluation.json")
    checkpoint = queue_run.get_policy_directory("trained") / "checkpoint.pt"
    assert "untrained: passed" in queue_run.run_command(
        "eval", "untrained", "--checkpoint", str(checkpoint)
    )
    assert read_json(queue_run.get_policy_directory("untrained") / "evaluation.json") == published


def test_play_listens_on_loopback_only(queue_run):
    queue_run.env = {k: v for k, v in queue_run.env.items() if not k.endswith("DISPLAY")}
    assert "no display" in queue_run.run_command(
        "play", "trained", "--viewer", "native", expected_status=2
    )
    viewer = queue_run.start_command("play", "trained")

    def get_listening_addresses():
        assert viewer.poll() is None, viewer.output()
        sockets = psutil.Process(viewer.pid).net_connections()
        addresses = [socket.laddr for socket in sockets if socket.status == psutil.CONN_LISTEN]
        # Before the viewer starts, the command binds a temporary port to validate the host.
        return addresses if "Playing" in viewer.output() else []

    ((host, port),) = wait_until(get_listening_addresses, description="the viewer to listen")
    assert host == "127.0.0.1"
    with build_opener(ProxyHandler({})).open(f"http://{host}:{port}") as page:
        assert b"<html" in page.read().lower()
    viewer.send_signal(signal.SIGINT)
    assert "Traceback" not in queue_run.wait_for_exit(viewer)
