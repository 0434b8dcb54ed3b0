"""Detects that training has diverged, even if nothing raises, and names the source."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner

from orchestrator.worker.errors import TrainingDiverged
from orchestrator.worker.training.callbacks import IterationStats, TrainingCallback
from orchestrator.worker.training.checkpoints import MAX_MAGNITUDE

MAX_OBSERVATION = 1e4
"""A larger observation is an outlier. It is fatal if its normaliser's std jumps too."""
NORMALISER_JUMP_FACTOR = 10
STATE_FIELDS = ("qpos", "qvel", "qacc", "qacc_warmstart", "sensordata")
_NAN_ERROR = re.compile(r"elements of std >= 0|^NaN/Inf detected")
"""From torch's normal distribution, and from mjlab's `nan_policy`."""


def get_observation_name(env: ManagerBasedRlEnv, group: str, column: int) -> str:
    """Name the observation term that fills `column` of `group`."""
    manager = env.observation_manager
    shapes = manager.group_obs_term_dim[group]
    for name, shape in zip(manager.active_terms[group], shapes, strict=True):
        if (column := column - shape[-1]) < 0:
            return f"observation {group}/{name}"
    return f"observation {group}"


def select_float_groups(groups: Iterable[tuple[str, object]]) -> list[tuple[str, torch.Tensor]]:
    """Drop the observation groups that are integer images, or are not concatenated."""
    tensors = [(name, values) for name, values in groups if isinstance(values, torch.Tensor)]
    return [(name, values) for name, values in tensors if values.is_floating_point()]


class DivergenceCheck(TrainingCallback):
    """Inspects each rollout and raises `TrainingDiverged`. It modifies no training data."""

    def __init__(
        self, runner: MjlabOnPolicyRunner, save: Callable[[], object], guarded: bool
    ) -> None:
        self._algorithm = runner.alg
        self._env = runner.env.unwrapped
        self._save = save
        self._guarded = guarded
        self._has_progress = False
        self._normaliser_stds = self._get_normaliser_stds()

    def on_iteration_end(self, stats: IterationStats) -> None:
        if self._guarded:
            return
        limit = MAX_OBSERVATION if self._detect_normaliser_jump() else MAX_MAGNITUDE
        if source := self._find_invalid_input(limit):
            raise TrainingDiverged(source)
        for name, value in stats.losses.items():
            if not math.isfinite(value):
                raise TrainingDiverged(f"the {name} loss is {value}")
        self._has_progress = True

    def on_error(self, error: Exception) -> None:
        # rsl_rl rejects a non-finite step before it learns from it, so the weights may be valid.
        step_rejected = isinstance(error, ValueError) and self._is_last_step_non_finite()
        if step_rejected and self._has_progress and not self._detect_normaliser_jump():
            with suppress(TrainingDiverged):
                self._save()
        if step_rejected or _NAN_ERROR.search(str(error)):
            source = self._find_invalid_state() or self._find_invalid_input(MAX_MAGNITUDE)
            raise TrainingDiverged(source or "the policy's output is NaN") from error

    def _is_last_step_non_finite(self) -> bool:
        outputs = [values for _, values in select_float_groups(self._env.obs_buf.items())]
        return not self._guarded and not all(values.isfinite().all() for values in outputs)

    def _detect_normaliser_jump(self) -> bool:
        previous = self._normaliser_stds
        self._normaliser_stds = current = self._get_normaliser_stds()
        limits = {name: NORMALISER_JUMP_FACTOR * (std + 1) for name, std in previous.items()}
        return any((current[name] > limit).any() for name, limit in limits.items())

    def _get_normaliser_stds(self) -> dict[str, torch.Tensor]:
        stds = {}
        for name in ("actor", "critic"):
            normaliser = getattr(getattr(self._algorithm, name, None), "obs_normalizer", None)
            if normaliser is not None and getattr(normaliser, "count", 0) > 0:
                stds[name] = normaliser.std
        return stds

    def _find_invalid_state(self) -> str | None:
        for field in STATE_FIELDS:
            if not torch.isfinite(getattr(self._env.sim.data, field)[:]).all():
                return f"the physics state ({field}) is not finite"
        return None

    def _find_invalid_input(self, max_observation: float) -> str | None:
        storage = getattr(self._algorithm, "storage", None)
        stored = storage.observations.items() if storage else []
        # The last observation has reached the normaliser, but not the storage.
        for group, values in select_float_groups([*stored, *self._env.obs_buf.items()]):
            peak, column = _compute_column_peaks(values).max(dim=0)
            if peak > max_observation:
                return _describe_peak(get_observation_name(self._env, group, int(column)), peak)
        if storage and (peak := _compute_column_peaks(storage.rewards).max()) > MAX_MAGNITUDE:
            return _describe_peak("the reward", peak)
        return None


def _compute_column_peaks(values: torch.Tensor) -> torch.Tensor:
    """The largest magnitude in each column, with NaN as infinity."""
    lowest, highest = torch.aminmax(values.reshape(-1, values.shape[-1]), dim=0)
    return torch.maximum(-lowest, highest).nan_to_num(nan=math.inf, posinf=math.inf)


def _describe_peak(name: str, peak: torch.Tensor) -> str:
    return f"{name} reached {float(peak):.0e}" if peak.isfinite() else f"{name} is not finite"
