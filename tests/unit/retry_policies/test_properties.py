from itertools import cycle, islice

from hypothesis import given, settings
from hypothesis import strategies as st
from unit.retry_policies.simulated_skill import FAILURES, SimulatedSkill

from retry_policies import downgrade
from retry_policies.core.limits import MAX_ATTEMPTS_WITHOUT_PROGRESS

fast_settings = settings(max_examples=60, deadline=None, database=None)
failures = st.sampled_from(sorted(FAILURES))


@fast_settings
@given(st.lists(failures, min_size=1, max_size=6), st.integers(1, 1000))
def test_failures_without_progress_end_in_give_up(pattern, max_attempts):
    skill = SimulatedSkill(max_attempts=max_attempts)
    assert any(
        skill.fail_attempt(name).action == "give_up"
        for name in islice(cycle(pattern), MAX_ATTEMPTS_WITHOUT_PROGRESS)
    )


@fast_settings
@given(
    st.lists(st.tuples(failures, st.sampled_from([0, 1, 90, 3000])), min_size=1, max_size=20),
    st.integers(1, 70_000),
    st.integers(1, 5000),
    st.integers(1, 12),
)
def test_remedies_accumulate_within_limits(steps, num_envs, min_envs, max_attempts):
    skill = SimulatedSkill(num_envs, min_envs, max_attempts)
    for name, progress in steps:
        old = skill.remedies
        decision = skill.fail_attempt(name, iterations=progress)
        new = decision.remedies
        assert min(min_envs, num_envs) <= new.num_envs <= old.num_envs
        assert new.nan_safe >= old.nan_safe and new.local_logging >= old.local_logging
        assert new.seed_offset >= old.seed_offset
        assert 0 < new.learning_rate_scale <= old.learning_rate_scale
        assert (new.njmax or 0) >= (old.njmax or 0) and (new.nconmax or 0) >= (old.nconmax or 0)
        if decision.action == "give_up":
            break
        assert sum(attempt.spent for attempt in skill.history.attempts) < max_attempts


@fast_settings
@given(st.integers(15, 10**7))
def test_downgrade_is_between_63_and_70_percent(num_envs):
    assert 63 * num_envs < 100 * downgrade(num_envs) <= 70 * num_envs


def test_downgrade_is_rounded_and_positive():
    assert [downgrade(n) for n in (4096, 64, 10, 2, 1)] == [2816, 44, 7, 1, 1]
