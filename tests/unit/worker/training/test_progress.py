import os

from orchestrator.state.paths import JobPaths
from orchestrator.worker.training import progress


def test_log_and_curves_stay_bounded_over_25000_iterations(tmp_path):
    directory = JobPaths(tmp_path)
    stdout = os.dup(1)
    reporter = progress.ProgressReporter(directory, 25_000)
    with directory.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
    try:
        for iteration in range(25, 25_001, 25):
            os.write(1, f"iteration {iteration}\n".encode() + b"x" * 60_000 + b"\n")
            reporter.record_iteration(iteration, 1, {"Train/mean_reward": iteration})
            assert directory.log.stat().st_size <= 16 * 2**20
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
    text = directory.log.read_text()
    assert text.startswith("iteration 25\n") and "iteration 25000\n" in text
    assert len(directory.curves.read_text().splitlines()) == 500
    assert len(reporter.progress.reward_trend) <= 16
