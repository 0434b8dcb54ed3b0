"""Times PPO iterations of Go1 flat with mjlab's `train` and with native physics.

Usage: python benchmarks/physics.py [--num-envs 256]
"""

import argparse
import json
import os
import re
import sys
from statistics import fmean

from benchmarks.workspace import GO1_TASK, create_workspace
from orchestrator.executors.local import CPU_ENV_DEFAULTS

WARP_ITERATIONS = 3
NATIVE_ITERATIONS = 11


def parse_mean_seconds(log: str, label: str) -> float:
    """Return the mean of the timing `label` in RSL-RL's `log`, without the warm-up iteration."""
    return fmean(map(float, re.findall(rf"{label} time: ([\d.]+)s", log)[1:]))


def train_on_native_physics(num_envs: int) -> None:
    """Train as a native job does, then print a JSON line of seconds per iteration."""
    from benchmarks.profiling import build_runner, time_methods
    from orchestrator.worker import native

    runner = build_runner(GO1_TASK, num_envs, native.make_env, "logs")
    native.enable_fast_ppo(runner)
    runner.learn(1, init_at_random_ep_len=True)
    env = runner.env.unwrapped
    timings = {
        "env": time_methods(env, "step"),
        "physics": time_methods(env.sim, "step", "forward", "reset"),
    }
    runner.learn(NATIVE_ITERATIONS - 1)
    seconds = {name: sum(calls) / (NATIVE_ITERATIONS - 1) for name, calls in timings.items()}
    print(json.dumps(seconds | {"steps": num_envs * runner.cfg["num_steps_per_env"]}))


def compare_physics(num_envs: int) -> None:
    """Train each variant in its own process, and print a table of their timings."""
    with create_workspace() as workspace:
        workspace.env |= {"CUDA_VISIBLE_DEVICES": "", "MUJOCO_GL": "disable"}
        warp_log = workspace.run_mjlab_train(GO1_TASK, num_envs, WARP_ITERATIONS)
        command = [os.path.realpath(__file__), f"--num-envs={num_envs}", "--native-only"]
        native_log = workspace.run_process(sys.executable, *command, **CPU_ENV_DEFAULTS)
    profile = json.loads(native_log.splitlines()[-1])
    warp = parse_mean_seconds(warp_log, "Iteration")
    native = parse_mean_seconds(native_log, "Iteration")
    print(f"{GO1_TASK}, {num_envs} envs\n{'':22}{'s/iteration':>12}{'us/env-step':>13}")
    for label, seconds in (
        ("mjlab train", warp),
        ("  rollout", parse_mean_seconds(warp_log, "Collection")),
        ("  update", parse_mean_seconds(warp_log, "Learning")),
        ("native", native),
        ("  physics", profile["physics"]),
        ("  managers and rays", profile["env"] - profile["physics"]),
        ("  policy and storage", parse_mean_seconds(native_log, "Collection") - profile["env"]),
        ("  update", parse_mean_seconds(native_log, "Learning")),
    ):
        print(f"{label:22}{seconds:12.2f}{seconds / profile['steps'] * 1e6:13.0f}")
    print(f"Env-steps/s: {profile['steps'] / warp:,.0f} and {profile['steps'] / native:,.0f}")
    print(f"Native physics is {warp / native:.1f}× faster.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=256)
    parser.add_argument("--native-only", action="store_true", help="print the native log only")
    options = parser.parse_args()
    (train_on_native_physics if options.native_only else compare_physics)(options.num_envs)
