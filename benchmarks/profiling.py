"""Builds an RSL-RL runner in this process, and times calls of its methods."""

import time
from collections.abc import Callable
from dataclasses import asdict

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg, load_runner_cls

EnvFactory = Callable[[ManagerBasedRlEnvCfg], ManagerBasedRlEnv]


def build_runner(task: str, num_envs: int, make_env: EnvFactory, logs: str) -> MjlabOnPolicyRunner:
    """Return a runner for `task` that logs to TensorBoard in the directory `logs`."""
    agent = load_rl_cfg(task)
    agent.logger = "tensorboard"
    env_cfg = load_env_cfg(task)
    env_cfg.scene.num_envs = num_envs
    env_cfg.seed = agent.seed
    env = RslRlVecEnvWrapper(make_env(env_cfg), clip_actions=agent.clip_actions)
    runner_class = load_runner_cls(task) or MjlabOnPolicyRunner
    return runner_class(env, asdict(agent), logs, str(env.device))


def read_clock() -> float:
    """Return `time.perf_counter()` once the GPU, if one is in use, has finished its work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def time_methods(owner: object, *names: str) -> list[float]:
    """Patch the methods `names` of `owner`, and return a list to which each call adds its time."""
    durations: list[float] = []
    for name in names:
        setattr(owner, name, _wrap_with_timer(getattr(owner, name), durations))
    return durations


def _wrap_with_timer(method: Callable[..., object], durations: list[float]) -> object:
    def call_timed(*args: object, **kwargs: object) -> object:
        start = read_clock()
        result = method(*args, **kwargs)
        durations.append(read_clock() - start)
        return result

    return call_timed
