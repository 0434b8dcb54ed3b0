"""Hangs, buffer overflows, saturated NaN guards, wandb errors and full disks, on real mjlab."""

import json
import resource
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest
from support.workspace import get_outcomes, read_json, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("training_failures")]

API_KEY = "0123456789abcdef0123456789abcdef01234567"
TASK_SECRET = "the task's own"


@pytest.fixture(scope="module")
def server():
    """Accepts notifications offset /token-accepted, and returns 401 otherwise, as wandb would."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if is_accepted := self.path == "/token-accepted":
                self.server.messages.append(json.loads(body)["message"])
            self.send_response(200 if is_accepted else 401)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.messages = []
        http_server.address = f"127.0.0.1:{http_server.server_port}"
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield http_server
        http_server.shutdown()


@pytest.fixture(scope="module")
def queue_run(module_workspace, server):
    workspace = module_workspace
    (workspace.root / "once").touch()
    workspace.env |= {"WANDB_API_KEY": API_KEY, "WANDB_ERROR_REPORTING": "false"}
    for kind in ("CACHE", "CONFIG"):
        workspace.env[f"WANDB_{kind}_DIR"] = str(workspace.root.parent)
    skills = {
        "hangs": {"stall_timeout": "5s", "set": {"env.fault": "hang", "env.fault_while": "once"}},
        "overflows": {
            "task": "Mjlab-Velocity-Flat-Unitree-Go1",
            "physics": "warp",
            "num_envs": 2,
            "iterations": 1,
            "set": {"env.sim.nconmax": 1, "agent.num_steps_per_env": 4},
        },
        "fails": {
            "env": {"TOKEN": TASK_SECRET, "UNUSED": "hunter2-hunter2"},
            "max_attempts": 1,
            "set": {"env.fault": "error", "env.fault_iteration": 0},
        },
        "saturates": {
            "iterations": 8,
            "set": {"env.fault": "observation nan", "env.fault_everywhere": True},
        },
        "logged": {"logger": "auto", "set": {"env.fault": "observation inf"}},
        "unauthorised": {
            "logger": "auto",
            "env": {
                "WANDB_MODE": "online",
                "WANDB_BASE_URL": f"http://{server.address}",
                "WANDB_INIT_TIMEOUT": "10",
            },
        },
    }
    urls = [f"json://{server.address}/token-{name}" for name in ("accepted", "rejected")]
    workspace.write_manifest(skills, {"iterations": 7, "logger": "tensorboard"}, notify=urls)
    output = workspace.run_command(expected_status=1)
    return SimpleNamespace(workspace=workspace, output=output, skills=workspace.get_skills())


def test_hang_is_killed_and_resumed(queue_run):
    skill = queue_run.skills["hangs"]
    assert get_outcomes(skill) == ["hang", "done"]
    assert skill["attempts"][1]["start_iteration"] == 3
    stacks = queue_run.workspace.get_attempt_directory("hangs") / "stacks.txt"
    assert "inject_after_terminations" in stacks.read_text()


def test_overflow_is_retried_with_larger_buffers(queue_run):
    assert get_outcomes(queue_run.skills["overflows"])[0] == "overflow"
    assert queue_run.skills["overflows"]["state"] == "done"
    assert read_json(queue_run.workspace.get_marker_path("overflows"))["remedies"]["nconmax"] > 1


def test_saturated_nan_guards_cause_a_rollback_then_failure(queue_run):
    skill = queue_run.skills["saturates"]
    assert get_outcomes(skill) == ["nan", "nan", "nan"]
    assert skill["attempts"][2]["start_iteration"] < skill["attempts"][1]["start_iteration"]
    assert skill["state"] == "failed" and "actor/trap" in skill["note"]
    assert not queue_run.workspace.get_marker_path("saturates").exists()


def test_outcomes_are_notified(queue_run, server):
    for prefix in ("hangs: done", "overflows: done", "fails: unknown", "Finished"):
        assert any(message.startswith(prefix) for message in server.messages)
    assert "a notification could not be sent" in queue_run.output


def test_secrets_appear_in_no_output(queue_run, server):
    root = queue_run.workspace.root
    shown = json.dumps([queue_run.skills, server.messages, queue_run.output])
    files = [path for path in root.glob("*/**/*") if path.is_file() and "tasks" not in path.parts]
    for content in (shown.encode(), *(path.read_bytes() for path in files)):
        assert b"token-" not in content and b"hunter2" not in content
    assert TASK_SECRET not in shown
    for path in (*root.glob("queue/**/*"), *root.glob("logs/*/*/*/*")):
        assert not path.is_file() or API_KEY.encode() not in path.read_bytes()


def test_wandb_failure_falls_back_to_local_logging(queue_run):
    assert get_outcomes(queue_run.skills["unauthorised"]) == ["logger", "done"]


def test_wandb_groups_attempts_on_one_iteration_axis(queue_run):
    assert get_outcomes(queue_run.skills["logged"]) == ["nan", "done"]
    directories = [queue_run.workspace.get_attempt_directory("logged", number) for number in (1, 2)]
    runs = list(map(read_wandb_run, directories))
    assert runs == [("skills/logged", [0, 1, 2, 3]), ("skills/logged", [3, 4, 5, 6])]


def read_wandb_run(attempt):
    """Return the offline run's group and its logged steps."""
    from wandb.proto.wandb_internal_pb2 import Record

    # A LevelDB log: blocks of 32 KiB, with a checksum, a length and a kind before each fragment.
    [path] = attempt.glob("wandb/offline-run-*/*.wandb")
    content = path.read_bytes()
    offset = 7
    fragments = b""
    records = []
    while offset + 7 <= len(content):
        length, kind = struct.unpack_from("<HB", content, offset + 4)
        fragments += content[offset + 7 : offset + 7 + length]
        offset += 7 + length
        if kind in (1, 4):  # A whole record, or its last fragment.
            records.append(Record.FromString(fragments))
            fragments = b""
        offset += -offset % 2**15 if -offset % 2**15 < 7 else 0
    [group] = {record.run.run_group for record in records if record.HasField("run")}
    return group, [record.history.step.num for record in records if record.HasField("history")]


def test_file_size_limit_pauses_the_queue_until_it_is_lifted(workspace):
    workspace.write_manifest({"first": {"iterations": 20, "set": {"env.gate": "go"}}, "second": {}})
    scheduler = workspace.start_command()
    wait_until(
        (workspace.get_attempt_directory("first") / "model_4.pt").exists, description="model_4.pt"
    )

    def set_file_size_limit(size):
        for process in workspace.list_processes():
            if process.status() != psutil.STATUS_ZOMBIE:
                process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    set_file_size_limit(60_000)  # Less than a checkpoint.
    (workspace.root / "go").touch()
    wait_until(
        lambda: "disk has free space" in workspace.get_wait_reason(),
        description="the wait for disk space",
    )
    assert [get_outcomes(skill) for skill in workspace.get_skills().values()] == [["disk_full"], []]
    set_file_size_limit(resource.RLIM_INFINITY)
    workspace.wait_for_exit(scheduler)
    first, second = workspace.get_skills().values()
    assert (get_outcomes(first), get_outcomes(second)) == (["disk_full", "done"], ["done"])
    assert first["attempts"][1]["start_iteration"] >= 5
