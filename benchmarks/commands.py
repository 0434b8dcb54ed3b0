"""Measures the wall time of the commands, and the scheduler's CPU and memory use."""

import importlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from benchmarks.workspace import QUEUE, TEST_SUPPORT, create_workspace

ITERATIONS = 25_000
SAMPLE_SECONDS = 20


def measure_commands() -> Iterator[str]:
    """Time the commands on generated queues whose skills failed once and then finished."""
    sys.path.append(str(TEST_SUPPORT))
    queue_class = importlib.import_module("recorded_queue").RecordedQueue
    defaults = {"task": "Duck-Velocity-Flat", "iterations": ITERATIONS, "eval": False}
    for skill_count in (14, 140, 1000):
        with create_workspace(shipped_tasks=True) as workspace:
            names = [f"skill{index}" for index in range(skill_count)]
            queue = queue_class(workspace.root, *names, defaults=defaults, discover=False)
            for name in names:
                queue.record_failure(name, "oom")
                queue.record_success(name).log.write_text("Learning iteration\n" * 1000)
            workspace.run_command()  # Writes the task catalog.
            commands = ["status", "status --json", "runs", "run skills.yaml", "logs skill0"]
            for command in commands + (["--help", "init new"] if skill_count == 14 else []):
                yield f"{skill_count} skills, {command}: {workspace.time_command(command)}"


def measure_long_logs() -> Iterator[str]:
    """Time `diagnose` and `logs` on a real log, repeated, that ends in an out-of-memory error."""
    with create_workspace(shipped_tasks=True) as workspace:
        skill = {"task": "Duck-Velocity-Flat", "num_envs": 16, "iterations": 10}
        workspace.write_manifest({"duck": skill})
        workspace.run_command()
        log = workspace.root / "logs/skills/duck/1/output.log"
        ten_iterations = log.read_bytes()
        for iterations in (ITERATIONS, 10 * ITERATIONS):
            with log.open("wb") as file:
                file.writelines([ten_iterations] * (iterations // 10))
                file.write(b"torch.OutOfMemoryError: CUDA out of memory.\n")
            for command in (f"diagnose {log.relative_to(workspace.root)}", "logs duck"):
                timing = workspace.time_command(command, repeat=3)
                yield f"{log.stat().st_size / 1e6:.0f} MB, {command}: {timing}"


def measure_check_and_eval() -> Iterator[str]:
    """Time `eval` and `check` at a typical size and at ten times that size."""
    with create_workspace(shipped_tasks=True) as workspace:
        for episodes in (100, 1000):
            skill = {"task": "Duck-GroundPick-Flat", "eval": {"episodes": episodes}}
            workspace.write_manifest({"pick": skill}, num_envs=256, iterations=1)
            workspace.run_command()
            yield f"{episodes} episodes, eval: {workspace.time_command('eval pick', 1)}"
        for count in (14, 140):  # Cartpoles, because 140 duck skills would take an hour.
            skills = {f"pole{index}": {"num_envs": 16} for index in range(count)}
            workspace.write_manifest(skills, task="Mjlab-Cartpole-Balance")
            yield f"{count} cartpoles, check: {workspace.time_command('check skills.yaml', 1)}"
    with create_workspace(shipped_tasks=True) as workspace:
        yield f"duck skills, check: {workspace.time_command('check skills.yaml --profile cpu', 1)}"


def measure_scheduler() -> Iterator[str]:
    """Sample the scheduler's memory and CPU use during a job, with and without the dashboard."""
    for mode, open_output in (("log lines", os.pipe), ("dashboard", os.openpty)):
        reader, writer = open_output()
        threading.Thread(target=_discard_output, args=[reader], daemon=True).start()
        with create_workspace() as workspace:
            skill = {"task": "Test-Cartpole", "num_envs": 64, "iterations": 10**6}
            workspace.write_manifest({"long": skill})
            command = [*QUEUE, "run", "skills.yaml"]
            env = workspace.env | {"TERM": "xterm-256color"}
            with subprocess.Popen(command, cwd=workspace.root, env=env, stdout=writer) as child:
                while child.poll() is None and not any(workspace.root.rglob("model_*.pt")):
                    time.sleep(0.5)
                process = psutil.Process(child.pid)
                start_mb = process.memory_info().rss / 1e6
                load = process.cpu_percent(interval=SAMPLE_SECONDS)
                end_mb = process.memory_info().rss / 1e6
                workspace.run_command("stop")
        os.close(writer)
        yield f"{mode}: {start_mb:.1f} MB, then {end_mb:.1f} MB; {load:.1f} % of a core"


def _discard_output(descriptor: int) -> None:
    with suppress(OSError):
        while os.read(descriptor, 2**16):
            pass
