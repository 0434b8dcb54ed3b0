"""A temporary workspace in which a benchmark runs the queue and mjlab's `train`."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import yaml

from orchestrator.views.status_schema import QueueStatus

TEST_SUPPORT = Path(__file__).parents[1] / "tests" / "support"
PYTHON = [sys.executable, "-P", "-m"]
QUEUE = [*PYTHON, "orchestrator"]
GO1_TASK = "Mjlab-Velocity-Flat-Unitree-Go1"


class BenchmarkWorkspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.env = os.environ | {"WANDB_MODE": "offline"}

    def write_manifest(
        self, skills: Mapping[str, Mapping[str, object]], **defaults: object
    ) -> None:
        """Write `skills.yaml`. `skills` maps skill names to their manifest keys."""
        manifest = {
            "discover": False,
            "defaults": {"logger": "tensorboard", "eval": False} | defaults,
            "skills": [{"name": name, **keys} for name, keys in skills.items()],
        }
        (self.root / "skills.yaml").write_text(yaml.safe_dump(manifest))

    def run_process(self, *command: str | Path, **env: str) -> str:
        """Run `command` with the additional variables `env`, and return its stdout."""
        process = subprocess.run(
            command, cwd=self.root, env=self.env | env, capture_output=True, text=True
        )
        if process.returncode:
            output = process.stdout[-4000:] + process.stderr[-4000:]
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{output}")
        return process.stdout

    def run_command(self, arguments: str = "run skills.yaml") -> str:
        """Run `queue` with the space-separated `arguments`, and return its stdout."""
        return self.run_process(*QUEUE, *arguments.split())

    def time_command(self, arguments: str, repeat: int = 5) -> str:
        """Return the formatted wall time of `repeat` calls of `run_command`."""
        seconds = timeit.repeat(lambda: self.run_command(arguments), number=1, repeat=repeat)
        return format_timings(seconds)

    def get_status(self) -> QueueStatus:
        """Return the parsed output of `queue status --json`."""
        return QueueStatus.model_validate_json(self.run_command("status --json"))

    def run_mjlab_train(self, task: str, num_envs: int, iterations: int) -> str:
        """Run mjlab's `train` with its logs in `train/`, and return its stdout."""
        arguments = f"mjlab.scripts.train {task} --agent.logger tensorboard --log-root train"
        arguments += f" --env.scene.num-envs {num_envs} --agent.max-iterations {iterations}"
        return self.run_process(*PYTHON, *arguments.split(), MUJOCO_GL="disable")


@contextmanager
def create_workspace(shipped_tasks: bool = False) -> Iterator[BenchmarkWorkspace]:
    """Yield a workspace with the task `Test-Cartpole`, or with the files of `queue init`."""
    with tempfile.TemporaryDirectory(prefix="mjlab-queue-bench-") as root:
        workspace = BenchmarkWorkspace(Path(root))
        if shipped_tasks:
            workspace.run_command("init")
        else:
            Path(root, "tasks").mkdir()
            shutil.copy(TEST_SUPPORT / "task_files" / "faulty_cartpole.py", Path(root, "tasks"))
        yield workspace


def parse_selection(choices: Collection[str]) -> list[str]:
    """Return the command-line arguments, or all `choices` if there are none."""
    if unknown := [name for name in sys.argv[1:] if name not in choices]:
        sys.exit(f"Unknown arguments {unknown}; expected any of {list(choices)}.")
    return sys.argv[1:] or list(choices)


def format_timings(seconds: Sequence[float]) -> str:
    """Return the median and the range of `seconds`."""
    return f"{statistics.median(seconds):.3g} s ({min(seconds):.3g} to {max(seconds):.3g})"


def read_iteration_times(directory: Path) -> list[float]:
    """Return the seconds between TensorBoard rows. A repeated iteration counts its last run."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    seconds: dict[int, float] = {}
    for file in sorted(directory.rglob("events.out.tfevents.*"), key=os.path.getmtime):
        events = EventAccumulator(str(file)).Reload()
        rows = events.Scalars("Loss/value") if events.Tags()["scalars"] else []
        seconds |= {row.step: row.wall_time - before.wall_time for before, row in pairwise(rows)}
    return list(seconds.values())
