import pytest
from support.recorded_queue import RecordedQueue, make_case

REWARD_HACKING = "Reward rises while success falls"
GUARD_HITS = "NaN guards keep firing"
BROKEN_TEST = "Broken test"


@pytest.fixture
def queue(tmp_path):
    return RecordedQueue(tmp_path, "walk")


def get_warning_titles(queue):
    page = queue.write_report()
    return [title for title in (REWARD_HACKING, GUARD_HITS, BROKEN_TEST) if title in page]


def test_rising_reward_with_falling_success_warns(queue):
    queue.record_success("walk")
    queue.record_evaluation("walk", make_case("slow", 95), make_case("fast", 90), at=400)
    assert get_warning_titles(queue) == []
    queue.record_evaluation("walk", make_case("slow", 96), make_case("fast", 31))
    assert get_warning_titles(queue) == [REWARD_HACKING]
    assert "“fast” fell from 90 of 100 to 31 of 100" in queue.write_report()


def test_evaluations_of_other_trainings_are_ignored(queue):
    queue.record_success("walk")
    queue.record_evaluation("walk", make_case("slow", 95), at=400)
    queue.record_evaluation("walk", make_case("slow", 95))
    queue.record_success("walk", from_scratch=True)
    queue.record_evaluation("walk", make_case("slow", 95), at=500, recipe="another")
    queue.record_evaluation("walk", make_case("slow", 5))
    assert get_warning_titles(queue) == []


def test_guard_hits_are_summed_over_attempts(queue):
    queue.record_failure("walk", "oom", 0, 500, hits={"state": 15, "rewards": 15})
    assert get_warning_titles(queue) == []
    queue.record_success("walk", 500, hits={"state": 15})
    assert get_warning_titles(queue) == [GUARD_HITS]
    assert "1,000 guarded iterations: state 30, rewards 15" in queue.write_report()


def test_success_test_that_zero_action_passes_warns(queue):
    queue.record_success("walk", points=0)
    queue.record_evaluation("walk", make_case("still", 100, zero_action=100), broken_test=True)
    assert get_warning_titles(queue) == [BROKEN_TEST]
