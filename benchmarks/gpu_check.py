"""`make gpu-check`: the checks that need a real GPU. Writes gpu-check.txt.

Usage: python -m benchmarks.gpu_check [smoke] [faults] [speed]
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import pynvml

from benchmarks.baseline import measure_throughput
from benchmarks.workspace import GO1_TASK, create_workspace, parse_selection
from orchestrator.state.marker import Marker
from orchestrator.state.paths import Workspace
from orchestrator.system.device import select_gpu
from orchestrator.system.gpu import GIB, Gpu

NUM_ENVS = 4096


def check_smoke_run(gpu: Gpu) -> Iterator[str]:
    """Train, export and evaluate every shipped skill on the GPU."""
    with create_workspace(shipped_tasks=True) as workspace:
        workspace.run_command("run skills.yaml --profile smoke --device cuda")
        skills = workspace.get_status().skills
        markers = [Marker.model_validate_json(s.marker.read_bytes()) for s in skills if s.marker]
    assert [marker.device for marker in markers] == ["cuda"] * len(skills), markers
    outcomes = Counter(attempt.outcome for skill in skills for attempt in skill.attempts)
    yield f"{len(markers)} markers, {sum(bool(skill.gif) for skill in skills)} GIFs"
    yield f"attempts {dict(outcomes)}; verdicts {dict(Counter(s.verdict for s in skills))}"
    yield f"ONNX within {max(marker.onnx_error for marker in markers):.0e} of PyTorch"


def check_fault_recovery(gpu: Gpu) -> Iterator[str]:
    """Recover from an out-of-memory error, a NaN and an infinite observation."""
    mib_per_env = round(1.2 * gpu.read().total / 2**20 / 64)
    skills: dict[str, dict[str, object]] = {
        "memory": {"num_envs": 64, "set": {"env.mib_per_env": mib_per_env}},
        "nan": {"set": {"env.fault": "physics nan"}},
        "inf": {"set": {"env.fault": "observation inf"}},
    }
    with create_workspace() as workspace:
        workspace.write_manifest(skills, task="Test-Cartpole", num_envs=NUM_ENVS, iterations=100)
        workspace.run_command("run skills.yaml --device cuda")
        status = workspace.get_status()
    for skill, expected in zip(status.skills, ("oom", "nan", "nan"), strict=True):
        assert [attempt.outcome for attempt in skill.attempts] == [expected, "done"], skill
        first, second = skill.attempts
        yield f"{skill.name}: {first.summary}; resumed from iteration {second.start_iteration}"
        peak_gib = (second.peak_gpu_memory or 0) / GIB
        yield f"  with {second.num_envs} of {first.num_envs} envs, peak {peak_gib:.1f} GiB"
    assert status.gpus[0].memory_total, status.gpus[0]
    yield f"NVML afterwards: {status.gpus[0]}"


CHECKS: dict[str, Callable[[Gpu], Iterator[str]]] = {
    "smoke": check_smoke_run,
    "faults": check_fault_recovery,
    "speed": lambda gpu: measure_throughput(GO1_TASK, NUM_ENVS, iterations=20, rounds=2),
}


def main() -> int:
    """Run the selected checks, and return 1 if any of them fails."""
    names = parse_selection(CHECKS)
    gpu = select_gpu(Workspace(Path.cwd()), "cuda")
    assert gpu
    versions = ", ".join(f"{name} {version(name)}" for name in ("mjlab", "torch", "warp-lang"))
    report = f"{gpu.name}, driver {pynvml.nvmlSystemGetDriverVersion()}, {versions}\n"
    exit_status = 0
    for name in names:
        start = time.monotonic()
        try:
            result = "\n".join(CHECKS[name](gpu))
        except (AssertionError, RuntimeError) as error:
            result = f"FAILED: {error}"
            exit_status = 1
        section = f"\n{name}, {time.monotonic() - start:.0f} s\n{result}\n"
        print(section, end="", flush=True)
        report += section
        Path("gpu-check.txt").write_text(report)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
