"""`make bench-library`: the time until four duck skills pass, on flat and rough terrain.

Compares the `cpu` profile with fixed iteration counts from scratch. Each run uses one core.

Usage: python -m benchmarks.library [velocity] [groundpick]
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import yaml

from benchmarks.workspace import QUEUE, create_workspace, parse_selection

FIXED_ITERATIONS = {"velocity": 1300, "groundpick": 500}


def main() -> None:
    """Train each selected family in both ways, and print the total times."""
    families = parse_selection(FIXED_ITERATIONS)
    free_cores = SimpleQueue[int]()
    for core in sorted(os.sched_getaffinity(0)):
        free_cores.put(core)

    def train_on_free_core(family: str, fixed: bool) -> float:
        core = free_cores.get()
        try:
            return _train_family(family, fixed, core)
        finally:
            free_cores.put(core)

    with ThreadPoolExecutor(free_cores.qsize()) as pool:
        fixed_runs = pool.map(partial(train_on_free_core, fixed=True), families)
        adaptive = sum(pool.map(partial(train_on_free_core, fixed=False), families))
        fixed = sum(fixed_runs)
    print(f"{adaptive:.1f} min instead of {fixed:.1f} min: {fixed / adaptive:.2f}× faster")


def _train_family(family: str, fixed: bool, core: int) -> float:
    """Print each skill's result, and return the minutes until the last marker."""
    names = [f"{family}-flat", f"{family}-rough"]
    with create_workspace(shipped_tasks=True) as workspace:
        if fixed:
            _set_fixed_iterations(workspace.root / "skills.yaml", family)
        start = time.time()
        arguments = ["run", "skills.yaml", "--profile", "cpu", "--device", "cpu", "--only", *names]
        workspace.run_process("taskset", "--cpu-list", str(core), *QUEUE, *arguments)
        markers = workspace.root.glob("queue/skills.cpu/*.done")
        minutes = (max(map(os.path.getmtime, markers)) - start) / 60
        skills = [skill for skill in workspace.get_status().skills if skill.name in names]
    lines = [f"{'fixed iterations' if fixed else 'early_stop and init_from'}: {minutes:.1f} min"]
    for skill in skills:
        assert skill.evaluation, skill
        result = f"{skill.name}: {skill.verdict}, {skill.evaluation.measures['success']:.0%}"
        seconds = sum(attempt.seconds for attempt in skill.attempts)
        lines.append(f"{result}, {skill.attempts[-1].end_iteration} iterations, {seconds:.0f} s")
    print("\n  ".join(lines), flush=True)
    return minutes


def _set_fixed_iterations(manifest_path: Path, family: str) -> None:
    """Give both terrains the flat terrain's settings, without early stopping or warm starts."""
    manifest = yaml.safe_load(manifest_path.read_text())
    skills = manifest["profiles"]["cpu"]["skills"]
    flat = skills[f"{family}-flat"] | {"iterations": FIXED_ITERATIONS[family], "early_stop": False}
    skills |= {f"{family}-flat": flat, f"{family}-rough": flat}
    manifest_path.write_text(yaml.safe_dump(manifest))


if __name__ == "__main__":
    main()
