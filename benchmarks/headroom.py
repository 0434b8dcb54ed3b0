"""Profiles a training iteration, and times candidate optimizations. Intended for a GPU.

Usage: python -m benchmarks.headroom [TASK [NUM_ENVS [ROUNDS]]]
"""

import importlib
import io
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from statistics import median
from unittest.mock import patch

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner as Runner
from mjlab.utils.torch import configure_torch_backends

from benchmarks.profiling import build_runner, read_clock, time_methods
from benchmarks.workspace import GO1_TASK, format_timings
from orchestrator.worker.native.fast_ppo import use_fused_adam

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"


def _time_iteration(runner: Runner) -> float:
    start = read_clock()
    runner.learn(1)
    return read_clock() - start


@contextmanager
def _skip_host_syncs(runner: Runner) -> Iterator[None]:
    """Disable the episode statistics and the NaN check: an upper bound for optimizing them."""
    no_statistics = patch.object(runner.logger, "process_env_step", lambda *_: None)
    with no_statistics, patch.dict(runner.cfg, check_for_nan=False):
        yield


@contextmanager
def _fuse_optimizer(runner: Runner) -> Iterator[None]:
    with use_fused_adam(runner.alg):
        optimizer = type(runner.alg.optimizer)(runner.alg.optimizer.param_groups)
        with patch.object(runner.alg, "optimizer", optimizer):
            yield


@contextmanager
def _compile_networks(runner: Runner) -> Iterator[None]:
    ppo = runner.alg
    with patch.multiple(ppo, actor=torch.compile(ppo.actor), critic=torch.compile(ppo.critic)):
        yield


def compare_optimizations(runner: Runner, rounds: int) -> Iterator[str]:
    """Alternate the optimizations by iteration, so that all train nearly the same policy."""
    timings = defaultdict(list)
    for apply in (nullcontext, _skip_host_syncs, _fuse_optimizer, _compile_networks) * (rounds + 1):
        with apply(runner):
            name = "baseline" if apply is nullcontext else apply.__name__.lstrip("_")
            timings[name].append(_time_iteration(runner))
    for name, (first, *rest) in timings.items():
        speedup = median(timings["baseline"][1:]) / median(rest)
        yield f"{name}: {format_timings(rest)}, {speedup:.2f}×; the first took {first:.1f} s"


def profile_phases(runner: Runner) -> list[str]:
    """Return each phase's fraction of an iteration. Synchronizing the GPU adds some overhead."""
    env = runner.env.unwrapped
    phases = {
        "physics and sensors": time_methods(env.sim, "step", "forward", "sense"),
        "actuators": time_methods(env.scene, "write_data_to_sim"),
        "rewards": time_methods(env.reward_manager, "compute"),
        "observations": time_methods(env.observation_manager, "compute"),
        "resets": time_methods(env, "_reset_idx"),
        "update": time_methods(runner.alg, "update"),
    }
    total = sum(_time_iteration(runner) for _ in range(3))
    return [f"{name}: {sum(durations) / total:.0%}" for name, durations in phases.items()]


def main(task: str = GO1_TASK, num_envs: str = "4096", rounds: str = "8") -> None:
    """Warm up a runner for `task`, and print its timings."""
    importlib.import_module("tasks.microduck")
    configure_torch_backends()
    with tempfile.TemporaryDirectory() as logs, redirect_stdout(io.StringIO()):
        runner = build_runner(task, int(num_envs), lambda cfg: ManagerBasedRlEnv(cfg, DEVICE), logs)
        with patch.object(runner, "save"):
            runner.learn(3, init_at_random_ep_len=True)
            with patch.object(runner.logger, "init_logging_writer"):
                lines = [*compare_optimizations(runner, int(rounds)), *profile_phases(runner)]
    print(f"{task}, {num_envs} envs, {rounds} rounds:", *lines, sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
