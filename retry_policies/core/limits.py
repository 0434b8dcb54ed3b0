"""Progress detection, and the retry limits that apply to every policy's decision."""

from retry_policies.records import Decision, Diagnosis, History, PastAttempt

MAX_ATTEMPTS_WITHOUT_PROGRESS = 100
"""Large, because users may stop and restart often, and a pause lasts until the fault clears."""
MAX_IMMEDIATE_RETRIES = 10
"""Bounds uncounted retries without `wait_for`, which would otherwise be a busy loop."""

MIN_PROGRESS_ITERATIONS = 100
MIN_PROGRESS_FRACTION = 0.02
SLOW_PROGRESS_ITERATIONS = 10
SLOW_PROGRESS_SECONDS = 3600


def recurrences(history: History) -> list[PastAttempt]:
    """Return the earlier attempts that failed like the last, without significant progress since."""
    min_gain = max(MIN_PROGRESS_ITERATIONS, MIN_PROGRESS_FRACTION * history.iterations)
    failures: list[PastAttempt] = []
    next_failure = history.last
    elapsed_seconds = next_failure.seconds
    for attempt in reversed(history.attempts[:-1]):
        if attempt.outcome == history.last.outcome:
            gain = next_failure.end_iteration - attempt.end_iteration
            is_slow = elapsed_seconds >= SLOW_PROGRESS_SECONDS
            if gain >= (SLOW_PROGRESS_ITERATIONS if is_slow else min_gain):
                break
            failures.insert(0, attempt)
            next_failure = attempt
            elapsed_seconds = 0
        elapsed_seconds += attempt.seconds
    return failures


def count_failures_without_progress(history: History) -> int:
    """Count the attempts without progress whose outcome equals that of the last attempt."""
    attempts = _list_attempts_without_progress(history)
    return sum(attempt.outcome == history.last.outcome for attempt in attempts)


def enforce_limits(decision: Decision, diagnosis: Diagnosis, history: History) -> Decision:
    """Return `decision`, or a `give_up` decision if its retry would exceed a limit."""
    if decision.action == "give_up" or not (limit := _find_exceeded_limit(decision, history)):
        return decision
    reason = f"Gave up after {limit}: {diagnosis.summary}"
    remedies = history.last.remedies
    return Decision("give_up", reason, remedies, spends_attempt=decision.spends_attempt)


def _find_exceeded_limit(decision: Decision, history: History) -> str | None:
    count = 1 + sum(attempt.spent for attempt in history.attempts[:-1])
    if decision.spends_attempt and count >= history.max_attempts:
        return f"{count} {'attempt' if count == 1 else 'attempts'} (max_attempts)"
    count = len(_list_attempts_without_progress(history))
    if count >= MAX_ATTEMPTS_WITHOUT_PROGRESS:
        return f"{count} consecutive attempts without progress"
    if decision.spends_attempt or decision.wait_for or history.last.outcome == "interrupted":
        return None
    count = count_failures_without_progress(history)
    if count >= MAX_IMMEDIATE_RETRIES:
        return f"{count} {history.last.outcome} failures without progress"
    return None


def _list_attempts_without_progress(history: History) -> list[PastAttempt]:
    """Return the attempts after the last one that raised the maximum iteration."""
    attempts: list[PastAttempt] = []
    max_iteration = 0
    for attempt in history.attempts:
        if attempt.end_iteration > max(max_iteration, attempt.start_iteration):
            attempts.clear()
        else:
            attempts.append(attempt)
        max_iteration = max(max_iteration, attempt.end_iteration)
    return attempts
