"""The NaN-safe patch: guards that keep a few diverged envs from corrupting the policy.

An env step never synchronises with the GPU: its masks stay on the device until the iteration ends.
"""

from collections import Counter
from typing import NamedTuple

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers.termination_manager import TerminationTermCfg
from mjlab.rl import MjlabOnPolicyRunner
from tensordict import TensorDict
from torch import Tensor

from orchestrator.state.job_results import GuardHits
from orchestrator.worker.errors import GuardsSaturated
from orchestrator.worker.tasks.builder import TaskConfig
from orchestrator.worker.training import divergence
from orchestrator.worker.training.callbacks import IterationStats, TrainingCallback, TrainingState

TERMINATION = "nan_state"
MAX_JOINT_VELOCITY = 1e3
MAX_REWARD = 1e3
SATURATED_ENV_STEP_FRACTION = 0.1
SATURATED_UPDATE_FRACTION = 0.5
MAX_SATURATED_ITERATIONS = 5


def detect_diverged_state(env: ManagerBasedRlEnv) -> Tensor:
    """The termination term. It records which fields diverged, since the reset will clear them."""
    valid = []
    for field in divergence.STATE_FIELDS:
        limit = MAX_JOINT_VELOCITY if field == "qvel" else torch.inf
        valid.append((getattr(env.sim.data, field)[:].abs() < limit).all(dim=-1))
    diverged = vars(env)["diverged_fields"] = ~torch.stack(valid, dim=1)
    return diverged.any(dim=1)


def patch_config(config: TaskConfig) -> None:
    """Add the `nan_state` termination, and leave non-finite observations to the guards."""
    terminations = config.env.terminations
    if terminations.get(TERMINATION):
        terminations[f"{TERMINATION}_of_task"] = terminations[TERMINATION]
    terminations[TERMINATION] = TerminationTermCfg(func=detect_diverged_state)
    for group in filter(None, config.env.observations.values()):
        group.nan_policy = "disabled"  # `error` would end the job, and `sanitize` hide the hits.


class _Mask(NamedTuple):
    """The envs and the columns in which one guard found invalid values in one env step."""

    guard: str
    group: str
    envs: Tensor
    columns: Tensor


class NanGuards(TrainingCallback):
    """Replaces invalid values, counts them in `hits`, and raises if they are too frequent."""

    def __init__(self, runner: MjlabOnPolicyRunner, state: TrainingState, hits: GuardHits) -> None:
        self._env = runner.env.unwrapped
        self._algorithm = runner.alg
        self._state = state
        self._hits = hits
        self._masks: list[_Mask] = []
        self._envs_hit_per_step: list[Tensor] = []
        self._update_counts: Counter[str] = Counter()
        runner.alg.optimizer.register_step_pre_hook(self._guard_gradients)
        runner.cfg["check_for_nan"] = False  # No NaN can reach that check, and it synchronises.

    def on_observations(self, observations: TensorDict) -> None:
        for group, values in divergence.select_float_groups(observations.items()):
            invalid = ~(values.abs() <= divergence.MAX_OBSERVATION)
            # A clamped value would still inflate the normaliser's std permanently.
            observations[group] = values.masked_fill(invalid, 0)
            self._record_mask("observations", invalid, group)

    def on_env_step(self, observations: TensorDict, rewards: Tensor) -> Tensor:
        first_index = len(self._masks)
        self._record_mask("state", vars(self._env)["diverged_fields"])
        self._record_mask("rewards", ~(rewards.abs() <= MAX_REWARD)[:, None])
        self.on_observations(observations)
        envs_hit = [mask.envs for mask in self._masks[first_index:]]
        self._envs_hit_per_step.append(torch.stack(envs_hit).any(dim=0))
        rewards = rewards.nan_to_num(0, 0, 0).clamp(-MAX_REWARD, MAX_REWARD)
        return rewards.masked_fill(envs_hit[0], 0)  # The reward of a diverged state is meaningless.

    def on_returns_computed(self) -> None:
        storage = self._algorithm.storage
        if storage.advantages.isfinite().all():
            return
        # One invalid value spreads through the batch's mean, so normalise again without it.
        advantages = storage.returns - storage.values
        invalid = ~advantages.isfinite()
        storage.values = storage.values.nan_to_num(0, 0, 0)
        storage.returns = torch.where(invalid, storage.values, storage.returns)
        advantages = advantages.masked_fill(invalid, 0)
        if not self._algorithm.normalize_advantage_per_mini_batch:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        storage.advantages = advantages.nan_to_num(0, 0, 0)
        self._update_counts["advantages"] += int(invalid.sum())

    def on_iteration_end(self, stats: IterationStats) -> None:
        state = self._state
        env_step_fraction = torch.stack(self._envs_hit_per_step).float().mean().item()
        update_fraction = self._update_counts["gradients"] / max(1, self._update_counts["steps"])
        is_saturated = (
            env_step_fraction >= SATURATED_ENV_STEP_FRACTION
            or update_fraction >= SATURATED_UPDATE_FRACTION
            or self._update_counts["advantages"] > 0
        )
        state.saturated_iterations = state.saturated_iterations + 1 if is_saturated else 0
        self._flush_hits()
        limit = MAX_SATURATED_ITERATIONS
        if state.iteration >= state.target_iteration:  # A short job never reaches that limit.
            limit = min(2, state.iteration - state.start_iteration)
        if state.saturated_iterations >= limit:
            raise GuardsSaturated(
                f"{self._hits.first} is repeatedly invalid: the NaN guards fired in "
                f"{env_step_fraction:.0%} of env steps and {update_fraction:.0%} of updates"
            )

    def _guard_gradients(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        gradients = [weight.grad for group in optimizer.param_groups for weight in group["params"]]
        norm = torch.nn.utils.get_total_norm([grad for grad in gradients if grad is not None])
        self._update_counts["steps"] += 1
        if not norm.isfinite():
            self._update_counts["gradients"] += 1
            optimizer.zero_grad(set_to_none=True)  # The step skips parameters without a gradient.

    def _record_mask(self, guard: str, invalid: Tensor, group: str = "") -> None:
        envs = invalid.flatten(1).any(dim=1)
        self._masks.append(_Mask(guard, group, envs, invalid.flatten(0, -2).any(dim=0)))

    def _flush_hits(self) -> None:
        counts = torch.stack([mask.envs for mask in self._masks]).sum(dim=1).tolist()
        for mask, count in zip(self._masks, counts, strict=True):
            if count:
                self._add_hits(mask.guard, count, self._hits.first or self._describe_source(mask))
        for guard in ("advantages", "gradients"):
            if count := self._update_counts[guard]:
                self._add_hits(guard, count, f"the {guard}")
        self._masks.clear()
        self._envs_hit_per_step.clear()
        self._update_counts.clear()

    def _describe_source(self, mask: _Mask) -> str:
        column = int(mask.columns.int().argmax())
        if mask.guard == "observations":
            return divergence.get_observation_name(self._env, mask.group, column)
        if mask.guard == "state":
            return f"the physics state ({divergence.STATE_FIELDS[column]})"
        return "the reward"

    def _add_hits(self, guard: str, count: int, source: str) -> None:
        self._hits.counts[guard] = self._hits.counts.get(guard, 0) + count
        if not self._hits.first:
            self._hits.first = source
            print(f"[queue] the NaN guards fired for the first time, on {source}")
