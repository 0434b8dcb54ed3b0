import threading
import time

from orchestrator.executors.slurm import client


def test_job_submitted_during_a_query_is_pending_although_the_result_lacks_it(monkeypatch):
    submitted = threading.Event()
    monkeypatch.setattr(client, "run_command", lambda *_: submitted.wait() and "old.1 RUNNING\n")
    cache = client.JobStateCache()
    cache.blocking = False
    state_during_query = cache.get_state("old.1")
    cache.submit_times["new.2"] = time.monotonic()
    submitted.set()
    cache.blocking = True
    assert state_during_query == "UNKNOWN"
    states = [cache.get_state(name) for name in ("old.1", "new.2", "gone.3")]
    assert states == ["RUNNING", "PENDING", "NOT_FOUND"]
