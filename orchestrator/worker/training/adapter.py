"""Runs callbacks from rsl_rl's training loop, which has no hooks. All patching is done here."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from tensordict import TensorDict
from torch import Tensor

from orchestrator.worker.training.callbacks import (
    IterationStats,
    StopReason,
    TrainingCallback,
    TrainingState,
)


class CallbackEnvWrapper(RslRlVecEnvWrapper):
    """Passes the env's outputs through `callbacks`."""

    callbacks: Sequence[TrainingCallback] = ()

    def get_observations(self) -> TensorDict:
        observations = super().get_observations()
        for callback in self.callbacks:
            callback.on_observations(observations)
        return observations

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict]:
        observations, rewards, dones, extras = super().step(actions)
        for callback in self.callbacks:
            rewards = callback.on_env_step(observations, rewards)
        return observations, rewards, dones, extras


class _StopLearning(BaseException):
    """Leaves the loop, even that of a runner that catches `Exception`."""


class RunnerAdapter:
    """Calls the task's own `runner.learn`, and advances `state.iteration`."""

    def __init__(
        self, runner: MjlabOnPolicyRunner, state: TrainingState, callbacks: list[TrainingCallback]
    ) -> None:
        self._runner = runner
        self._state = state
        self._callbacks = callbacks
        self._runner_log = runner.logger.log
        self._runner_compute_returns = runner.alg.compute_returns

    def learn(self) -> StopReason | None:
        """Train until `state.target_iteration`, or until a callback returns a reason to stop."""
        iteration_count = self._state.target_iteration - self._state.iteration
        if iteration_count <= 0:
            return None
        for callback in self._callbacks:
            callback.on_training_start()
        self._runner.current_learning_iteration = self._state.iteration
        try:
            with (
                patch.object(self._runner.alg, "compute_returns", self._compute_returns),
                patch.object(self._runner.logger, "log", self._end_iteration),
                patch.object(self._runner, "save", self._request_save),
            ):
                self._runner.learn(iteration_count, init_at_random_ep_len=True)
        except _StopLearning as stop:
            return stop.args[0]
        except Exception as error:
            for callback in self._callbacks:
                callback.on_error(error)
            raise
        return None

    def _compute_returns(self, observations: TensorDict) -> None:
        self._runner_compute_returns(observations)
        for callback in self._callbacks:
            callback.on_returns_computed()

    def _end_iteration(self, **arguments: Any) -> None:
        # The index that `learn` starts from depends on the rsl_rl version, so `state` decides.
        offset = arguments["it"] - self._state.iteration
        for name in arguments.keys() & {"it", "start_it", "total_it"}:
            arguments[name] -= offset
        scalars = self._log_scalars(arguments)
        sample_count = self._runner.cfg["num_steps_per_env"] * self._runner.env.num_envs
        self._state.iteration += 1
        stats = IterationStats(self._state.iteration, sample_count, arguments["loss_dict"], scalars)
        for callback in self._callbacks:
            if reason := callback.on_iteration_end(stats):
                raise _StopLearning(reason)

    def _log_scalars(self, arguments: dict[str, object]) -> dict[str, float]:
        """Run the runner's logging and return its scalars. rsl_rl 5.0 takes no custom writer."""
        writer = self._runner.logger.writer
        add_scalar = writer.add_scalar
        scalars = {}

        def record_scalar(tag: str, value: float | Tensor, *args: object) -> None:
            value = float(value)
            add_scalar(tag, value, *args)
            if not tag.endswith("/time"):  # Indexed by seconds, not by iteration.
                scalars[tag] = value

        with patch.object(writer, "add_scalar", record_scalar):
            self._runner_log(**arguments)
        return scalars

    def _request_save(self, path: str, *args: object, **kwargs: object) -> None:
        in_log_directory = Path(path).parent == Path(self._runner.logger.log_dir)
        is_periodic = in_log_directory and re.fullmatch(r"model_\d+\.pt", Path(path).name)
        for callback in self._callbacks:
            callback.on_save_request(None if is_periodic else Path(path), *args, **kwargs)
