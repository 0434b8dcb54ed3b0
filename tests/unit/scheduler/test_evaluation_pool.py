import asyncio
from unittest.mock import Mock

import pytest

from orchestrator.scheduler import evaluation_job, evaluation_pool


class PoolDriver:
    """An EvaluationPool on eight cores, whose jobs run until the test finishes them."""

    def __init__(self, runner):
        self.runner = runner
        self.pool = evaluation_pool.EvaluationPool(Mock(), Mock())
        self.jobs = []

    async def run_job(self, planner, executor, name, timeout, on_problem):
        self.jobs.append((name, asyncio.get_running_loop().create_future()))
        await self.jobs[-1][1]
        raise evaluation_job.EvaluationError

    def finish_job(self, index):
        self.jobs[index][1].set_result(None)

    def poll_running(self, enqueued=""):
        for name in enqueued:
            state = Mock(state="done", read_evaluation=lambda: None)
            state.skill.name = state.selected_run.entry.name = name
            self.pool.enqueue_skill(state)
        for _ in range(10):
            self.runner.run(self._poll_once())
        return "".join(name for name, future in self.jobs if not future.done())

    async def _poll_once(self):
        self.pool.poll_jobs()


@pytest.fixture
def driver(monkeypatch):
    with asyncio.Runner() as runner:
        instance = PoolDriver(runner)
        monkeypatch.setattr(evaluation_job, "run_evaluation_job", instance.run_job)
        monkeypatch.setattr(evaluation_job, "build_run_spec", lambda _, run: run.entry.name)
        monkeypatch.setattr(evaluation_pool, "hash_evaluation_settings", lambda skill: "")
        monkeypatch.setattr(evaluation_pool.os, "sched_getaffinity", lambda _: range(8))
        yield instance


def test_one_evaluation_runs_during_training_and_four_after_it(driver):
    assert driver.poll_running("abcdef") == "a"
    driver.pool.training_finished = True
    assert driver.poll_running() == "abcd"
    driver.finish_job(1)
    assert driver.poll_running() == "acde"
    driver.pool.close()
    assert driver.poll_running() == ""


def test_retrained_skill_waits_for_its_older_evaluation(driver):
    driver.pool.training_finished = True
    assert driver.poll_running("a") == "a"
    assert driver.poll_running("ab") == "ab"
    driver.finish_job(0)
    assert driver.poll_running() == "ba"
