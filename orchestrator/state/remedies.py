"""Pure functions that choose the remedies of a skill's next attempt."""

from dataclasses import replace
from typing import NamedTuple

from orchestrator.state.history import Attempt
from orchestrator.state.skill_state import SkillState
from retry_policies import Remedies


class AttemptSettings(NamedTuple):
    remedies: Remedies
    persistent_envs: int
    """The env count without the downgrades that apply to this run only."""


def plan_attempt(state: SkillState, device_id: str, run_id: str, env_limit: int) -> AttemptSettings:
    """Return the next attempt's settings. `env_limit` is the cached env count for the device."""
    settings = AttemptSettings(Remedies(env_limit), env_limit)
    last = state.last_attempt
    if last and last.ended:
        num_envs, persistent_envs = select_env_count(state, last, device_id, run_id, env_limit)
        remedies = replace(carry_over_remedies(state, last), num_envs=num_envs)
        settings = AttemptSettings(remedies, persistent_envs)
    return apply_retry_request(state, settings)


def carry_over_remedies(state: SkillState, last: Attempt) -> Remedies:
    """Return the remedies that the next attempt inherits from `last`."""
    decision = last.ended.decision if last.ended else None
    remedies = decision.remedies if decision else last.started.remedies
    if not state.resumable_attempts:
        remedies = replace(remedies, seed_offset=0, learning_rate_scale=1, local_logging=False)
    # If only the manifest enabled nan_safe, the manifest can also disable it.
    return replace(remedies, nan_safe=remedies.nan_safe and not last.started.asked_nan_safe)


def select_env_count(
    state: SkillState, last: Attempt, device_id: str, run_id: str, env_limit: int
) -> tuple[int, int]:
    """Return the env count for the next attempt, and the count that persists across runs."""
    assert last.ended
    started = last.started
    same_run = last.ended.run == run_id
    # A downgrade applies to one job size on one device. Within a run it applies on every GPU,
    # or a skill could alternate between two GPUs at full size.
    resized = (started.asked_envs, started.footprint) != (
        state.skill.num_envs,
        state.skill.footprint,
    )
    if resized or (started.device != device_id and not same_run):
        return env_limit, env_limit
    decision = last.ended.decision
    num_envs = decision.remedies.num_envs if decision else started.remedies.num_envs
    if decision and decision.remember and num_envs != started.remedies.num_envs:
        return num_envs, num_envs
    return num_envs if same_run else started.lasting_envs, started.lasting_envs


def apply_retry_request(state: SkillState, settings: AttemptSettings) -> AttemptSettings:
    """Apply the options of a pending `queue retry`, and the manifest's `nan_safe`."""
    remedies, persistent_envs = settings
    request = state.history.retry_request
    if request and request.num_envs:
        remedies = replace(remedies, num_envs=request.num_envs)
        persistent_envs = request.num_envs
    if state.skill.nan_safe or (request and request.nan_safe):
        remedies = replace(remedies, nan_safe=True)
    return AttemptSettings(remedies, persistent_envs)
