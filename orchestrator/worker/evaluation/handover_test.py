"""The test of a handover: walk, be pushed over, get up, stand, and walk again."""

import math
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.envs.mdp.actions import JointPositionAction
from torch import Tensor

from orchestrator.handover import Handover, Mismatch, PolicyFolder
from orchestrator.state.job_specs import EvalSpec
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation import setup
from orchestrator.worker.evaluation.success_test import Case, SuccessTest, Trace, load_success_test
from orchestrator.worker.tasks.builder import TaskConfig

PASS_RATE = 0.8
# The schedule, in seconds.
PUSH_START = 3.0
PUSH_END = 5.0
RECOVERY_DEADLINE = 11.0
WALK_RESTART = 11.5
DURATION = 15.0
FALLEN_DEGREES = 60
GRAVITY = 9.81
READINGS_GROUP = "handover_readings"


class HandoverTest:
    """Replaces the ONNX policy in an evaluation, with one `Handover` for each env."""

    def __init__(self, walk: EvalSpec, recovery: EvalSpec, config: TaskConfig) -> None:
        self.walk_config = config
        self.recovery_config = setup.load_training_config(recovery)
        try:
            self.policies = (_load_policy(walk), _load_policy(recovery))
            self._create_handover(env_index=0)
        except Mismatch as error:
            raise ConfigError(str(error)) from None
        commands = self.policies[0].get_term_sizes("command")
        self.twist_name = next((name for name, size in commands.items() if size == 3), "")
        if not self.twist_name:
            raise ConfigError(f"{walk.skill.name} takes no command of three values to walk by")

    def make_test(self) -> SuccessTest:
        """Return the handover's success test."""

        def is_slow(trace: Trace, start: float, end: float) -> Tensor:
            return _slice_trace(trace, "speed", start + 1, end).mean(0) < self.speed / 2

        def falls(trace: Trace, start: float, end: float) -> Tensor:
            return (_slice_trace(trace, "tilt", start, end) > FALLEN_DEGREES).any(0)

        criteria = {
            "falls before the push": lambda t: falls(t, 0, PUSH_START),
            "does not walk at first": lambda t: is_slow(t, 0, PUSH_START),
            "is not knocked over": lambda t: ~falls(t, PUSH_START, PUSH_END),
            "is not handed back in time": lambda t: _slice_trace(
                t, "recovering", 0, RECOVERY_DEADLINE
            )[-1],
            "falls again": lambda t: (t["recovering"][1:] > t["recovering"][:-1]).sum(0) > 1,
            "does not walk on": lambda t: (
                is_slow(t, WALK_RESTART, DURATION) | falls(t, RECOVERY_DEADLINE, DURATION)
            ),
        }
        return SuccessTest(
            pass_rate=PASS_RATE,
            record=self._record_state,
            cases={"handover": Case(seconds=DURATION, criteria=criteria, drive=self._apply_push)},
            prepare=self._prepare_cfg,
        )

    def bind(self, env: ManagerBasedRlEnv) -> Self:
        """Attach the env that was built from the prepared config."""
        self.env = env
        self.robot = env.scene["robot"]
        action = env.action_manager.get_term(env.action_manager.active_terms[0])
        self.action = cast(JointPositionAction, action)
        self.height = float(self.robot.data.default_root_state[0, 2])
        # The same Froude number for every robot: 0.3 m/s for the duck, 0.8 m/s for the G1.
        self.speed = 0.28 * math.sqrt(GRAVITY * self.height)
        mass = env.sim.mj_model.body_subtreemass[self.robot.indexing.root_body_id]
        self.weight = GRAVITY * float(mass)
        self.reset()
        return self

    def reset(self) -> None:
        """Start a new batch of episodes."""
        self.handovers = [self._create_handover(index) for index in range(self.env.num_envs)]
        self.step_count = 0
        self.has_fallen = torch.zeros(self.env.num_envs, dtype=torch.bool)
        self.push_angle = math.tau * torch.rand(self.env.num_envs)

    def __call__(self, observations: Mapping[str, Any], envs: Iterable[int]) -> Tensor:
        group = observations[READINGS_GROUP]
        readings = {name: np.nan_to_num(rows.numpy()) for name, rows in group.items()}
        offsets = torch.as_tensor(self.action.offset).expand_as(self.action.raw_action)
        targets = offsets.numpy().copy()
        # A switch clears the command, so it is sent again when the robot should walk again.
        sends_command = self.step_count in (0, round(WALK_RESTART / self.env.step_dt))
        for index in envs:
            handover = self.handovers[index]
            if sends_command:
                handover.command(self.twist_name, (self.speed, 0, 0))
            handover.step({name: rows[index] for name, rows in readings.items()})
            # The env's action term applies the filter and the voltage compensation itself.
            targets[index] = handover.unfiltered_targets
        self.step_count += 1
        return (torch.from_numpy(targets) - offsets) / self.action.scale

    def _create_handover(self, env_index: int) -> Handover:
        names = [name for policy in self.policies for name in policy.get_term_sizes("clock")]
        clocks = {name: partial(self._evaluate_clock, name, env_index) for name in names}
        return Handover(*self.policies, clocks)

    def _prepare_cfg(self, cfg: ManagerBasedRlEnvCfg) -> None:
        """Extend the walker's env with the recovery's observations, sensors and collisions."""
        recovery_cfg = self.recovery_config.env
        if walk_test := load_success_test(cfg):
            setup.prepare_env_cfg(walk_test, cfg)
        cfg.events = {k: term for k, term in cfg.events.items() if term and term.mode != "interval"}
        cfg.curriculum = {}
        cfg.scene.entities["robot"].collisions = recovery_cfg.scene.entities["robot"].collisions
        for name in ("nconmax", "njmax"):
            size = max(getattr(each.sim, name) or 0 for each in (cfg, recovery_cfg))
            setattr(cfg.sim, name, size or None)
        sensor_names = {sensor.name for sensor in cfg.scene.sensors}
        cfg.scene.sensors += tuple(
            s for s in recovery_cfg.scene.sensors if s.name not in sensor_names
        )
        terms = {}
        configs = (self.recovery_config, self.walk_config)
        for config, policy in zip(configs, reversed(self.policies), strict=True):
            for name in policy.get_term_sizes("reading") | policy.get_term_sizes("clock"):
                group = config.env.observations[policy.terms[name]["group"]]
                term = deepcopy(group.terms[name])
                noise = term.noise if group.enable_corruption else None
                terms[name] = replace(term, noise=noise, clip=None, scale=None, history_length=0)
        cfg.observations[READINGS_GROUP] = type(group)(
            terms=terms, concatenate_terms=False, enable_corruption=True
        )
        setup.disable_terminations(cfg, list(cfg.terminations))

    def _evaluate_clock(self, name: str, env_index: int, seconds: float) -> np.ndarray:
        """Evaluate the task's own term, with the episode's time set to the policy's."""
        term = self.env.observation_manager.get_term_cfg(READINGS_GROUP, name)
        self.env.episode_length_buf[env_index] = round(seconds / self.env.step_dt)
        return term.func(self.env, **term.params)[env_index].numpy()

    def _compute_tilt(self) -> Tensor:
        return (-self.robot.data.projected_gravity_b[:, 2]).clamp(-1, 1).acos().rad2deg()

    def _apply_push(self, env: ManagerBasedRlEnv, time: float) -> None:
        """Apply a growing force from a random side, above the trunk, until the robot falls."""
        is_pushing = PUSH_START < time <= PUSH_END
        self.has_fallen |= (self._compute_tilt() > FALLEN_DEGREES) & is_pushing
        force = self.weight * (0.2 + 0.6 * (time - PUSH_START)) * (~self.has_fallen & is_pushing)
        x = force * self.push_angle.cos()
        y = force * self.push_angle.sin()
        wrench = torch.stack((x / 2, y / 2, 0 * x, -y * self.height, x * self.height, 0 * x), 1)
        self.robot.data.data.xfrc_applied[:, self.robot.indexing.root_body_id] = wrench

    def _record_state(self, env: ManagerBasedRlEnv) -> Trace:
        return {
            "tilt": self._compute_tilt(),
            "speed": self.robot.data.root_link_lin_vel_b[:, 0],
            "recovering": torch.tensor([handover.recovering for handover in self.handovers]),
        }


def _load_policy(spec: EvalSpec) -> PolicyFolder:
    assert spec.onnx
    return PolicyFolder(spec.onnx.parent, spec.skill.name)  # The directory has the run's id.


def _slice_trace(trace: Trace, name: str, start: float, end: float) -> Tensor:
    return trace[name][(trace["time"] > start) & (trace["time"] <= end)]
