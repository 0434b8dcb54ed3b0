"""The env count downgrade, which is the remedy for both GPU and host memory failures."""

from dataclasses import replace

from retry_policies.core.evidence import Evidence
from retry_policies.records import Decision, History

LONG_TRAINING_ITERATIONS = 100
LONG_TRAINING_SECONDS = 600


def downgrade(num_envs: int) -> int:
    """Return 70 % of `num_envs`, rounded down by less than 10 % to a multiple of a power of 2."""
    return _round_down(num_envs * 0.7)


def decide_downgrade(
    evidence: Evidence, history: History, max_env_fraction: float | None = None
) -> Decision:
    """Retry with fewer envs. `max_env_fraction` is an upper bound, if the error implies one."""
    remedies = history.last.remedies
    env_count = remedies.num_envs
    if evidence.observed.phase == "import":
        reason = "Out of memory during import, which does not depend on num_envs"
        return Decision("give_up", reason, remedies)
    if max_env_fraction is None and _is_first_failure_after_long_training(history):
        reason = f"Resuming once with the same {env_count} envs, which trained for a long time"
        return Decision("retry", reason, remedies)
    if env_count <= history.min_envs:
        reason = f"Out of memory even with {env_count} envs (min_envs is {history.min_envs})"
        return Decision("give_up", reason, remedies)

    new_count = downgrade(env_count)
    if max_env_fraction is not None:
        half_count = (env_count + 1) // 2
        new_count = min(new_count, max(_round_down(env_count * max_env_fraction), half_count))
    new_count = max(new_count, history.min_envs)
    reason = (
        f"Resuming with {new_count} envs instead of {env_count}: "
        f"{1 - new_count / env_count:.0%} fewer samples in each remaining iteration"
    )
    return Decision("retry", reason, replace(remedies, num_envs=new_count))


def _round_down(count: float) -> int:
    integer = max(1, int(count + 1e-6))
    step = 1 << max(0, integer.bit_length() - 4)
    while step > 1 and integer - integer % step <= 0.9 * count:
        step //= 2
    return integer - integer % step


def _is_first_failure_after_long_training(history: History) -> bool:
    last = history.last
    for attempt in history.attempts[:-1]:
        has_same_envs = attempt.remedies.num_envs == last.remedies.num_envs
        if attempt.spent and attempt.outcome == last.outcome and has_same_envs:
            return False
    iteration_count = last.end_iteration - last.start_iteration
    return iteration_count >= LONG_TRAINING_ITERATIONS and last.seconds >= LONG_TRAINING_SECONDS
