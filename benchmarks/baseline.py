"""Compares the queue with mjlab's `train` in a bash loop, on the same jobs and physics."""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple, TypedDict

from benchmarks.workspace import GO1_TASK, create_workspace, format_timings, read_iteration_times

LOOP_SCRIPT = Path(__file__).with_name("loop.sh")
ROUNDS = 2
ITERATIONS = 100
SAVE_INTERVAL = 50
KILL_ITERATION = 75
NAN_ITERATION = 90
MEMORY_LIMIT_BYTES = 16 * 2**30
"""At 896 MiB per env, 14 envs fit within this limit and 20 do not."""


class Job(TypedDict):
    task: str
    num_envs: int
    iterations: int
    set: dict[str, object]


Jobs = dict[str, Job]


class Timing(NamedTuple):
    total: float
    overhead: float
    """`total` minus the kept iterations, whose time varies by more than a fault costs."""


def measure_throughput(task: str, num_envs: int, iterations: int, rounds: int) -> Iterator[str]:
    """Time an iteration of `train` and of the queue. They alternate, to cancel machine drift."""
    timings = defaultdict(list)
    for _ in range(rounds):
        with create_workspace() as workspace:
            workspace.run_mjlab_train(task, num_envs, iterations)
            job = {"task": task, "num_envs": num_envs, "iterations": iterations, "physics": "warp"}
            workspace.write_manifest({"default": job, "nan-safe": job | {"nan_safe": True}})
            workspace.run_command()
            for logs in map(Path, ("train", "logs/skills/default", "logs/skills/nan-safe")):
                timings[logs.name].append(median(read_iteration_times(workspace.root / logs)))
    yield f"{task}, {num_envs} envs, {rounds} rounds of {iterations} iterations:"
    for name, seconds in timings.items():
        speedup = median(timings["train"]) / median(seconds)
        yield f"  {name}: {format_timings(seconds)} per iteration, {speedup:.2f}×"


def measure_short_jobs() -> Iterator[str]:
    """Time six jobs of three iterations each, until the last marker."""
    tasks = ["Mjlab-Cartpole-Balance", "Mjlab-Cartpole-Swingup", GO1_TASK, GO1_TASK]
    tasks += ["Mjlab-Velocity-Flat-Unitree-G1", "Mjlab-Lift-Cube-Yam"]
    jobs = {f"job{i}": Job(task=t, num_envs=8, iterations=3, set={}) for i, t in enumerate(tasks)}
    _time_queue(jobs)  # Fills Warp's kernel cache.
    rounds = [(_time_loop(jobs).total, _time_queue(jobs).total) for _ in range(ROUNDS)]
    loop, queue = zip(*rounds, strict=True)
    speedup = median(loop) / median(queue)
    yield f"loop {format_timings(loop)}, queue {format_timings(queue)}: {speedup:.2f}×"


def measure_fault_overhead() -> Iterator[str]:
    """Time the overhead of three faults, minus that of the same jobs without faults."""
    healthy = {"oom": _make_job(mib_per_env=896), "nan": _make_job(), "kill": _make_job()}
    faulty = {
        "oom": _make_job(num_envs=20, mib_per_env=896),
        "nan": _make_job(fault="observation nan", fault_iteration=NAN_ITERATION),
        "kill": _make_job(fault="kill", fault_iteration=KILL_ITERATION, fault_while="kill-once"),
    }
    resumed = healthy | {"nan": _resume_job(NAN_ITERATION), "kill": _resume_job(KILL_ITERATION)}
    lost = defaultdict(list)
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, limits[1]))
    try:
        _time_queue({"warm-up": _make_job(iterations=2)})
        queue = _time_queue(healthy)
        loop = _time_loop(healthy)
        for _ in range(ROUNDS):
            lost["queue"].append(_time_queue(faulty).overhead - queue.overhead)
            lost["loop, restarting"].append(_time_loop(faulty, healthy).overhead - loop.overhead)
            lost["loop, resuming"].append(_time_loop(faulty, resumed).overhead - loop.overhead)
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
    yield f"without faults: loop {loop.total:.0f} s, queue {queue.total:.0f} s"
    for name, seconds in lost.items():
        ratio = median(lost["queue"]) / median(seconds)
        yield f"{name} loses {format_timings(seconds)}; the queue loses {ratio:.2f}× that"


def _make_job(num_envs: int = 14, iterations: int = ITERATIONS, **env_fields: object) -> Job:
    overrides = {f"env.{field}": value for field, value in env_fields.items()}
    overrides["agent.save_interval"] = SAVE_INTERVAL
    return Job(task="Test-Cartpole", num_envs=num_envs, iterations=iterations, set=overrides)


def _resume_job(failed_iteration: int) -> Job:
    # `train` adds max_iterations to the iteration of its checkpoint.
    job = _make_job(iterations=ITERATIONS - failed_iteration // SAVE_INTERVAL * SAVE_INTERVAL)
    job["set"]["agent.resume"] = True
    return job


def _time_queue(jobs: Jobs) -> Timing:
    with create_workspace() as workspace:
        (workspace.root / "kill-once").touch()
        workspace.write_manifest(jobs, physics="warp")
        start = time.time()
        workspace.run_command()
        root = workspace.root
        return _read_timing(start, jobs, root / "queue" / "skills", root / "logs" / "skills")


def _time_loop(*passes: Jobs) -> Timing:
    """Each later pass repeats the unfinished jobs with a user's fix, which takes no time."""
    with create_workspace() as workspace:
        (workspace.root / "kill-once").touch()
        files = [workspace.root / f"pass{index}" for index in range(len(passes))]
        for file, jobs in zip(files, passes, strict=True):
            file.write_text("".join(_format_job(name, job) for name, job in jobs.items()))
        start = time.time()
        workspace.run_process(LOOP_SCRIPT, *files, PYTHON=sys.executable, MUJOCO_GL="disable")
        return _read_timing(start, passes[0], workspace.root / "markers", workspace.root / "train")


def _format_job(name: str, job: Job) -> str:
    sizes = {"env.scene.num_envs": job["num_envs"], "agent.max_iterations": job["iterations"]}
    flags = [f"--{path}={value}" for path, value in (sizes | job["set"]).items()]
    return "\t".join([name, job["task"], *flags]) + "\n"


def _read_timing(start: float, jobs: Jobs, markers: Path, logs: Path) -> Timing:
    total = max((markers / f"{name}.done").stat().st_mtime for name in jobs) - start
    kept = [jobs[name]["iterations"] * fmean(read_iteration_times(logs / name)) for name in jobs]
    return Timing(total, total - sum(kept))
