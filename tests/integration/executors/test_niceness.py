import os

from support.workspace import wait_until

from orchestrator.executors.local import LocalExecutor
from orchestrator.state.job_specs import GpuProbeSpec
from orchestrator.state.paths import JobPaths

WORKER = """
import os

niceness_values = []

def preload():
    niceness_values.append(os.nice(0))

def run(directory):
    (directory.root / "niceness_values").write_text(str([*niceness_values, os.nice(0)]))
    return 0
"""


def test_niceness_applies_to_both_preloading_and_the_job(tmp_path, monkeypatch):
    (tmp_path / "recording_worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    executor = LocalExecutor(tmp_path, None, "recording_worker", niceness=3)
    job = executor.submit_job(JobPaths(tmp_path), GpuProbeSpec())
    wait_until(lambda: not job.alive)
    executor.close()
    assert (tmp_path / "niceness_values").read_text() == str([min(19, os.nice(0) + 3)] * 2)
