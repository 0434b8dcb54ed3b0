import pytest
from unit.retry_policies.simulated_skill import SimulatedSkill, make_observed_error

from retry_policies import LogDigest, Remedies


@pytest.mark.parametrize("failure", ["oom", "host_oom"])
def test_env_count_decreases_to_min_envs(failure):
    decisions = SimulatedSkill(min_envs=1000).fail_until_give_up(failure)
    assert [d.remedies.num_envs for d in decisions] == [2816, 1920, 1280, 1000, 1000]
    assert "31% fewer samples" in decisions[0].explanation


@pytest.mark.parametrize(
    ("message", "envs"),
    [
        (
            "Shapes must not exceed a signed 32-bit integer, got 3600000000",
            2304,
        ),
        (
            "CUDA out of memory. Tried to allocate 90.00 GiB; total capacity of 8.00 GiB",
            2048,
        ),
        (
            "CUDA out of memory. Tried to allocate 2.00 GiB; total capacity of 8.00 GiB",
            2816,
        ),
        (f"Failed to allocate {12 * 2**30} bytes on device 'cuda:0'", 2304),
    ],
)
def test_allocation_above_hard_limit_at_most_halves_env_count(message, envs):
    decision = SimulatedSkill().fail_attempt(
        make_observed_error("RuntimeError", message), log=LogDigest(gpu_bytes=8 * 2**30)
    )
    assert decision.remedies.num_envs == envs


def test_oom_during_import_gives_up():
    assert (
        SimulatedSkill().fail_attempt(make_observed_error("MemoryError", "", phase="import")).action
        == "give_up"
    )


def test_first_oom_after_long_training_keeps_env_count():
    skill = SimulatedSkill()
    assert [skill.fail_attempt("oom", iterations=5000).remedies.num_envs for _ in range(2)] == [
        4096,
        2816,
    ]


def test_shared_gpu_waits_then_downgrades_for_one_run():
    skill = SimulatedSkill()
    first, second = skill.fail_attempt("shared_oom"), skill.fail_attempt("shared_oom")
    assert (first.wait_for, first.spends_attempt, first.remedies.num_envs) == (
        "gpu_memory",
        False,
        4096,
    )
    assert (second.wait_for, second.remember, second.remedies.num_envs) == (None, False, 2816)


def test_nan_escalates_from_patch_to_rollback_to_give_up():
    skill = SimulatedSkill()
    patch, rollback, end = (skill.fail_attempt("nan", iterations=n) for n in (9000, 20, 1300))
    assert patch.remedies == Remedies(4096, nan_safe=True, seed_offset=1)
    assert patch.resume_at_most is None
    assert rollback.remedies == Remedies(4096, True, seed_offset=2, learning_rate_scale=0.5)
    assert rollback.resume_at_most == 9020 - 1250
    assert end.action == "give_up" and "'upright'" in end.explanation


def test_overflow_enlarges_only_the_full_buffer():
    skill = SimulatedSkill()
    assert skill.fail_attempt("overflow").remedies == Remedies(4096, njmax=500)
    assert skill.fail_attempt("overflow").remedies == Remedies(4096, nan_safe=True, njmax=750)


def test_total_buffer_size_is_converted_to_size_per_env():
    failure = make_observed_error(
        "ValueError", "naconmax overflow (naconmax must be >= 409600)", nconmax=35
    )
    assert SimulatedSkill().fail_attempt(failure).remedies.nconmax == 125


def test_bad_checkpoint_resumes_from_earlier_one():
    skill = SimulatedSkill()
    skill.fail_attempt("interrupted", iterations=300)
    assert skill.fail_attempt("bad_checkpoint").resume_at_most == 299


def test_logger_failure_enables_local_logging():
    assert SimulatedSkill().fail_attempt("logger").remedies.local_logging


@pytest.mark.parametrize(
    ("failure", "wait"),
    [("lost_gpu", "gpu_health"), ("disk_full", "disk_space"), ("interrupted", None)],
)
def test_external_failure_does_not_count_as_attempt(failure, wait):
    decision = SimulatedSkill(max_attempts=1).fail_attempt(failure)
    assert (decision.action, decision.wait_for, decision.spends_attempt) == ("retry", wait, False)


@pytest.mark.parametrize(
    ("failure", "attempts"),
    {
        "config": 1,
        "unknown": 2,
        "hang": 3,
        "nan": 3,
        "logger": 3,
        "overflow": 5,
        "gpu_fault": 5,
        "quota": 10,
        "lost_gpu": 100,
        "disk_full": 100,
        "interrupted": 100,
    }.items(),
)
def test_attempts_without_progress_are_bounded(failure, attempts):
    assert len(SimulatedSkill().fail_until_give_up(failure)) == attempts


def test_repeating_an_iteration_is_not_progress():
    skill = SimulatedSkill()
    actions = []
    for _ in range(101):
        skill.iteration = 0
        actions.append(skill.fail_attempt("interrupted", iterations=50).action)
    assert actions == ["retry"] * 100 + ["give_up"]


@pytest.mark.parametrize("failure", ["unknown", "hang", "nan"])
def test_infrequent_failures_are_limited_only_by_max_attempts(failure):
    skill = SimulatedSkill()
    assert [skill.fail_attempt(failure, iterations=3000).action for _ in range(8)] == [
        "retry"
    ] * 7 + ["give_up"]
