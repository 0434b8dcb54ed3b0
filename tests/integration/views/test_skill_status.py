import pytest
from support.recorded_queue import RecordedQueue, make_case

from orchestrator.state.evaluation import EvaluationFailure
from orchestrator.state.events import RetryRequested


@pytest.fixture
def queue(tmp_path):
    return RecordedQueue(tmp_path, "walk")


def test_num_envs_and_nan_safe_follow_a_retry_request(queue):
    queue.record_failure("walk", "oom", give_up=True)
    status = queue.get_status("walk")
    assert (status.state, status.num_envs, status.nan_safe) == ("failed", 2816, False)
    queue.journal.append(RetryRequested(skill="walk", num_envs=512, nan_safe=True))
    status = queue.get_status("walk")
    assert (status.state, status.num_envs, status.nan_safe) == ("pending", 512, True)


@pytest.mark.parametrize(("persistent", "expected"), [(True, 2816), (False, 4096)])
def test_num_envs_shows_only_downgrades_that_outlast_the_run(queue, persistent, expected):
    queue.record_failure("walk", "oom", remember=persistent)
    assert queue.get_status("walk").num_envs == expected


def test_json_note_joins_evaluation_error_verdict_and_last_failure(queue):
    queue.record_failure("walk", "nan", 0, 600)
    queue.record_success("walk", 400)
    queue.record_evaluation("walk", make_case("standing", 38))
    onnx_sha256 = queue.get_status("walk").evaluation.onnx_sha256
    failure = EvaluationFailure(onnx_sha256=onnx_sha256, error="No OpenGL.")
    failure.write(queue.paths.get_evaluation_failure_path("walk"))
    assert queue.get_status("walk").model_dump()["note"] == (
        "Its evaluation failed: No OpenGL. Weak: falls from standing in 62 of 100. "
        "It ended in nan. Resuming after nan."
    )
