"""Run an exported ONNX as the policy of a batch of envs."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.envs.types import VecEnvObs
from mjlab.rl import RslRlBaseRunnerCfg
from mjlab.tasks.tracking.mdp import MotionCommand
from torch import Tensor

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.export.onnx import build_observation_inputs, open_session


class OnnxPolicy:
    """The graph has a batch size of 1, as on the robot, so it runs once per env."""

    def __init__(self, path: Path, env: ManagerBasedRlEnv, agent: RslRlBaseRunnerCfg) -> None:
        self.session = open_session(path)
        self.env = env
        self.limit = np.inf if agent.clip_actions is None else agent.clip_actions
        self.shapes = {spec.name: spec.shape for spec in self.session.get_inputs()}
        self.flat_groups = [name for name in agent.obs_groups["actor"] if name not in self.shapes]
        action_spec, *other_specs = self.session.get_outputs()
        _validate_shape("actions", action_spec.shape[1:], [env.action_manager.total_action_dim])
        self.output_names = [action_spec.name]
        self.states: dict[str, np.ndarray] = {}
        for spec in other_specs:  # rsl_rl feeds `h_out` back to `h_in`, and `c_out` to `c_in`.
            if (name := spec.name.removesuffix("_out") + "_in") in self.shapes:
                self.states[name] = np.zeros((env.num_envs, *self.shapes[name]), np.float32)
                self.output_names.append(spec.name)

    def __call__(self, observations: VecEnvObs, envs: Iterable[int]) -> Tensor:
        """Return the actions of `envs`, and zero for the other envs."""
        inputs = self._build_inputs(cast(dict[str, Tensor], observations)) | self.states
        shape = (self.env.num_envs, self.env.action_manager.total_action_dim)
        actions = np.zeros(shape, np.float32)
        for index in envs:
            feed = {name: rows[index] for name, rows in inputs.items()}
            actions[index], *new_states = self.session.run(self.output_names, feed)
            for state, new_state in zip(self.states.values(), new_states, strict=True):
                state[index] = new_state
        return torch.from_numpy(actions).clamp(-self.limit, self.limit)

    def reset(self, envs: np.ndarray | slice = slice(None)) -> None:
        """Zero the recurrent state of `envs`."""
        for state in self.states.values():
            state[envs] = 0

    def _build_inputs(self, observations: dict[str, Tensor]) -> dict[str, np.ndarray]:
        inputs = build_observation_inputs(self.session, observations, self.flat_groups)
        if "time_step" in self.shapes and "time_step" not in inputs:
            command = cast(MotionCommand, self.env.command_manager.get_term("motion"))
            inputs["time_step"] = command.time_steps[:, None].float().numpy()
        if missing := sorted(self.shapes.keys() - inputs.keys() - self.states.keys()):
            raise ConfigError(f"the task does not supply the ONNX inputs {missing}")
        for name, rows in inputs.items():
            _validate_shape(name, self.shapes[name][1:], list(rows.shape[1:]))
        return {name: rows[:, None] for name, rows in inputs.items()}


def _validate_shape(name: str, exported: list[int | str | None], current: list[int]) -> None:
    if all(isinstance(size, int) for size in exported) and exported != current:
        raise ConfigError(
            f"'{name}' has shape {exported} in the ONNX and {current} in the task; "
            "`queue retry --fresh` trains the changed task"
        )
