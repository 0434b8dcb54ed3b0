"""The interface between the training loop and everything that the queue adds to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Progress is reported before torch is imported.
    from tensordict import TensorDict
    from torch import Tensor

MEAN_REWARD = "Train/mean_reward"


@dataclass
class TrainingState:
    """Shared by all callbacks. Iteration numbers count completed iterations."""

    start_iteration: int
    iteration: int
    target_iteration: int
    saturated_iterations: int = 0
    """Consecutive iterations in which the NaN guards replaced too much data to learn from."""


@dataclass(frozen=True)
class IterationStats:
    iteration: int
    sample_count: int
    losses: dict[str, float]
    scalars: dict[str, float]
    """What the runner logged, by TensorBoard tag."""


@dataclass(frozen=True)
class StopReason:
    message: str
    checkpoint: Path | None = None
    """To export instead of the current weights."""


class TrainingCallback:
    """Hooks that `RunnerAdapter` calls, in the order of its list of callbacks."""

    def on_training_start(self) -> None:
        """Run before the first iteration, unless the attempt only exports."""

    def on_observations(self, observations: "TensorDict") -> None:
        """Run on observations that are read without an env step. May replace groups."""

    def on_env_step(self, observations: "TensorDict", rewards: "Tensor") -> "Tensor":
        """Return the rewards to learn from. May replace groups of `observations`."""
        return rewards

    def on_returns_computed(self) -> None:
        """Run between the rollout and the update."""

    def on_iteration_end(self, stats: IterationStats) -> StopReason | None:
        """Return a reason to end training, which also skips the remaining callbacks."""
        return None

    def on_save_request(self, path: Path | None, *args: object, **kwargs: object) -> None:
        """Run instead of `runner.save`. `path` is None for the runner's `model_<index>.pt`."""

    def on_error(self, error: Exception) -> None:
        """Run before `error` leaves the training loop. May raise a more specific error."""
