"""A workspace that tests control as a user does: through files and the `queue` command."""

import inspect
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path

import psutil
import yaml

TESTS_DIRECTORY = Path(__file__).parents[1]
REPOSITORY = TESTS_DIRECTORY.parent
TIMEOUT_SECONDS = int(os.environ.get("TEST_TIMEOUT", 600))


def wait_until(condition, timeout=TIMEOUT_SECONDS, *, description=None):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"timed out after {timeout} s waiting for {description or _describe(condition)}"
        )
        time.sleep(0.01)
    return value


def _describe(condition):
    with suppress(AttributeError, TypeError, OSError):
        if condition.__name__ == "<lambda>":
            return inspect.getsource(condition).strip()
    return condition


def read_json(path):
    with suppress(FileNotFoundError):
        return json.loads(Path(path).read_bytes())
    return {}


class TestWorkspace:
    __test__ = False  # pytest would collect a class with this name.
    command = (sys.executable, "-P", "-m", "orchestrator")

    def __init__(self, root, *task_files):
        self.root = root / "my robot"
        (self.root / "tasks").mkdir(parents=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("WANDB_API")}
        # Two test processes share two cores, and a developer's own wandb login must stay unused.
        self.env |= {"OMP_NUM_THREADS": "1", "NETRC": str(root / "no-netrc")}
        self.commands = []
        for name in task_files:
            shutil.copy(TESTS_DIRECTORY / "support" / "task_files" / name, self.root / "tasks")

    def write_manifest(self, skills, defaults=(), **top_level):
        """Write `skills.yaml`. `skills` maps each skill name to its settings."""
        shared = {"task": "Test-Cartpole", "num_envs": 8, "iterations": 3, "eval": False}
        manifest = {
            "discover": False,
            "defaults": shared | dict(defaults),
            "skills": [{"name": name} | keys for name, keys in skills.items()],
        }
        self.write_manifest_text(yaml.safe_dump(manifest | top_level, sort_keys=False))

    def write_manifest_text(self, text):
        (self.root / ".edit").write_text(text)
        (self.root / ".edit").replace(self.root / "skills.yaml")

    def start_command(self, *arguments, **popen_options):
        output = self.root.parent / f"output-{len(self.commands)}.txt"
        with output.open("wb") as file:
            process = subprocess.Popen(
                [*self.command, *(arguments or ("run", "skills.yaml"))],
                **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | popen_options,
                cwd=self.root,
                env=self.env,
            )
        process.output = output.read_text
        self.commands.append(process)
        return process

    def run_command(self, *arguments, expected_status=0):
        """Run a command, `run skills.yaml` by default, to completion and return its output."""
        return self.wait_for_exit(self.start_command(*arguments), expected_status)

    def wait_for_exit(self, process, expected_status=0):
        assert process.wait(TIMEOUT_SECONDS) == expected_status, process.output()
        return process.output()

    def get_status(self):
        return json.loads(self.run_command("status", "--json"))

    def get_skills(self):
        return {skill["name"]: skill for skill in self.get_status()["skills"]}

    def get_attempt_directory(self, skill, number=1):
        return self.root / "logs" / "skills" / skill / str(number)

    def get_policy_directory(self, skill):
        return self.root / "policies" / "skills" / skill

    def get_marker_path(self, skill):
        return self.root / "queue" / "skills" / f"{skill}.done"

    def wait_for_pid(self, skill, number=1):
        path = self.get_attempt_directory(skill, number) / "process.json"
        return wait_until(lambda: read_json(path), description=path)["pid"]

    def read_progress(self, skill, number=1):
        return read_json(self.get_attempt_directory(skill, number) / "progress.json")

    def wait_for_iteration(self, skill, iteration, number=1):
        def has_reached_iteration():
            assert self.commands[-1].poll() not in (1, 2), self.commands[-1].output()
            return (self.read_progress(skill, number).get("iteration") or 0) >= iteration

        wait_until(has_reached_iteration, description=f"iteration {iteration} of {skill}")

    def get_wait_reason(self):
        return read_json(self.root / "queue/skills/scheduler.json").get("waiting") or ""

    def wait_for_wait_reason(self, text):
        wait_until(lambda: text in self.get_wait_reason(), description=f"the wait reason {text!r}")

    def get_all_outcomes(self):
        return {name: get_outcomes(skill) for name, skill in self.get_skills().items()}

    def list_processes(self):
        """Return the processes that the commands started, identified by their working directory."""
        processes = psutil.process_iter(["cwd"])
        return [process for process in processes if process.info["cwd"] == str(self.root)]

    def close(self):
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        for process in self.commands:
            process.wait()


class FakeWorkerWorkspace(TestWorkspace):
    """The real scheduler with a fake worker and, optionally, a fake NVML."""

    command = (sys.executable, "-P", "-m", "support.fakes.command")

    def __init__(self, root):
        super().__init__(root)
        self.env["PYTHONPATH"] = f"{TESTS_DIRECTORY}{os.pathsep}{REPOSITORY}"
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command recompiles the package.

    def get_skills(self):
        """Read the status in this process, which saves an interpreter start."""
        from orchestrator.cli.selection import open_queue

        with chdir(self.root):
            status = json.loads(open_queue(None, None).read().model_dump_json())
        return {skill["name"]: skill for skill in status["skills"]}


def wait_for_output(process, text):
    wait_until(lambda: text in process.output(), description=f"the output {text!r}")


def get_outcomes(skill):
    return [attempt["outcome"] for attempt in skill["attempts"]]
