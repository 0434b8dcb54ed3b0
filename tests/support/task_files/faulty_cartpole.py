"""mjlab's Cartpole, with faults that a manifest enables through `set: env.fault`."""

import math
import signal
import time
from dataclasses import dataclass, fields
from pathlib import Path

import torch
import warp
from mjlab.envs import ManagerBasedRlEnvCfg
from mjlab.managers import EventTermCfg, ObservationTermCfg, RewardTermCfg, TerminationTermCfg
from mjlab.managers.metrics_manager import MetricsTermCfg
from mjlab.rl import MjlabOnPolicyRunner
from mjlab.tasks.cartpole import cartpole_env_cfg as cartpole
from mjlab.tasks.registry import register_mjlab_task

STEPS = 8
VALUES = {"nan": math.nan, "inf": math.inf, "1e8": 1e8, "1e12": 1e12, "1e25": 1e25}


@dataclass(kw_only=True)
class FaultyCfg(ManagerBasedRlEnvCfg):
    fault: str = "none"
    """A location, and for most locations a value: `physics nan`, `observation 1e25`, `hang`."""
    fault_iteration: int = 4
    """Counted from 0. The fault occurs in every attempt that passes this iteration."""
    fault_everywhere: bool = False
    """In every env and every step from then on."""
    fault_while: str = ""
    """A file. The fault occurs only while it exists, and removes it."""
    gate: str = ""
    """A file. From `fault_iteration` on, each env step sleeps until it exists."""
    mib_per_env: int = 0
    good_from: int = 0
    good_until: int = 0
    """The iterations between which a non-zero action earns the `merit` metric."""
    last_stage: int = 0

    def last_curriculum_iteration(self):
        return self.last_stage


def get_fault(env, location):
    """Return the env slice and the value to inject, if the fault is due."""
    cfg = env.cfg
    steps_since_due = env.common_step_counter - (cfg.fault_iteration * STEPS + 2)
    is_due = steps_since_due >= 0 if cfg.fault_everywhere else steps_since_due == 0
    if not is_due or cfg.fault.split()[0] != location:
        return None
    if cfg.fault_while:
        if not Path(cfg.fault_while).exists():
            return None
        Path(cfg.fault_while).unlink()
    return slice(None if cfg.fault_everywhere else 1), VALUES.get(cfg.fault.split()[-1])


def inject_before_terminations(env):
    for location, field in (("physics", "qvel"), ("position", "qpos")):
        if hit := get_fault(env, location):
            getattr(env.sim.data, field)[hit[0], 0] = hit[1]
    return torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)


def inject_after_terminations(env, env_ids):
    if hit := get_fault(env, "event"):
        env.sim.data.qvel[hit[0], 0] = hit[1]
    if get_fault(env, "hang"):
        time.sleep(3600)
    if get_fault(env, "kill"):
        signal.raise_signal(signal.SIGKILL)
    if get_fault(env, "error"):
        raise ArithmeticError("[bold]the task's own[/bold] \x1b[2J bug")
    gated = env.cfg.gate and env.common_step_counter > env.cfg.fault_iteration * STEPS
    if gated and not Path(env.cfg.gate).exists():
        time.sleep(0.1)


def inject_value(env, location):
    values = torch.zeros(env.num_envs, device=env.device)
    if hit := get_fault(env, location):
        values[hit[0]] = hit[1]
    return values


def compute_merit(env):
    """An evaluation starts from its checkpoint's step counter, which gives the iteration."""
    if env.common_step_counter and not hasattr(env, "evaluated_iteration"):
        env.evaluated_iteration = env.common_step_counter // STEPS
    good = env.cfg.good_from <= getattr(env, "evaluated_iteration", 0) < env.cfg.good_until
    return (env.action_manager.action[:, 0] != 0).float() * good


def allocate_memory(env, env_ids):
    """The pages are never written, so they count against a limit but use no memory."""
    blocks = range(env.num_envs * env.cfg.mib_per_env // 64)
    env.allocation = [warp.empty(2**26, dtype=warp.uint8, device=env.device) for _ in blocks]


class FaultyRunner(MjlabOnPolicyRunner):
    def __init__(self, env, *args, **kwargs):
        super().__init__(env, *args, **kwargs)
        cfg = env.unwrapped.cfg
        weight = next(self.alg.get_policy().mlp.parameters())
        updates = []

        def inject_nan(gradient):
            updates.append(env.unwrapped.common_step_counter)
            # The iteration's last minibatch, after which the logged loss still looks normal.
            due = updates[-2:] == [(cfg.fault_iteration + 1) * STEPS] * 2
            return gradient * math.nan if due else gradient

        if cfg.fault == "gradient nan":
            weight.register_hook(inject_nan)


def make_env_cfg():
    base = cartpole.cartpole_balance_env_cfg()
    cfg = FaultyCfg(**{field.name: getattr(base, field.name) for field in fields(base)})
    cfg.episode_length_s = 1.0
    cfg.terminations["trap"] = TerminationTermCfg(func=inject_before_terminations)
    cfg.events["trap"] = EventTermCfg(func=inject_after_terminations, mode="step")
    cfg.events["allocation"] = EventTermCfg(func=allocate_memory, mode="startup")
    cfg.metrics["merit"] = MetricsTermCfg(func=compute_merit)
    cfg.rewards["trap"] = RewardTermCfg(
        func=inject_value, weight=1.0, params={"location": "reward"}
    )
    cfg.observations["actor"].terms["trap"] = ObservationTermCfg(
        func=lambda env: inject_value(env, "observation")[:, None]
    )
    return cfg


agent = cartpole.cartpole_ppo_runner_cfg()
agent.num_steps_per_env = STEPS
agent.save_interval = 2
agent.algorithm.num_learning_epochs = 1
agent.algorithm.num_mini_batches = 2
agent.actor.obs_normalization = agent.critic.obs_normalization = True
register_mjlab_task("Test-Cartpole", make_env_cfg(), make_env_cfg(), agent, FaultyRunner)
