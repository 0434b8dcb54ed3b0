from orchestrator.scheduler.watchdog import (
    EXPORT_TIMEOUT_SECONDS,
    STARTUP_TIMEOUT_SECONDS,
    Watchdog,
)
from orchestrator.state.job_results import Progress


def get_seconds_until_stall(progress, stall_timeout=None):
    watchdog = Watchdog(stall_timeout)
    return next(now for now in range(10**6) if watchdog.is_stalled(now, progress))


def make_progress(**fields):
    return Progress(phase="train", start_iteration=0, iteration=5, **fields)


def test_timeout_scales_with_the_slowest_iteration():
    assert get_seconds_until_stall(make_progress(slowest_iteration=1)) == 301
    assert get_seconds_until_stall(make_progress(slowest_iteration=100)) == 2001


def test_stall_timeout_applies_only_between_iterations():
    assert get_seconds_until_stall(make_progress(slowest_iteration=100), 10) == 11
    compiling = Progress(phase="train", start_iteration=5, iteration=5)
    assert get_seconds_until_stall(compiling, 10) == STARTUP_TIMEOUT_SECONDS + 1
    assert get_seconds_until_stall(Progress(phase="export"), 10) == EXPORT_TIMEOUT_SECONDS + 1


def test_job_that_still_steps_is_not_stalled():
    watchdog = Watchdog(None)
    assert not any(watchdog.is_stalled(now, make_progress(steps=now // 200)) for now in range(3000))


def test_system_suspend_is_not_a_stall():
    watchdog = Watchdog(60)
    assert not any(watchdog.is_stalled(now, make_progress()) for now in (0, 1, 2, 86_400, 86_401))
