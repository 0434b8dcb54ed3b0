import random
import tracemalloc

import pytest
from unit.retry_policies.log_samples import (
    OVERFLOW_WARNING,
    START,
    TORCH_OOM,
    make_iteration,
    make_traceback,
)

from retry_policies import read_log
from retry_policies.core.log_parser import excerpt

FAILURE = make_traceback(TORCH_OOM).encode()


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(excerpt, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(excerpt, "START_BYTES", 1024)
    monkeypatch.setattr(excerpt, "WINDOW_BYTES", 2048)


def test_missing_log_raises_os_error(tmp_path):
    with pytest.raises(OSError):
        read_log(tmp_path / "absent.log")


def test_empty_log_is_unknown(diagnose):
    assert diagnose("", exit_code=1).failure_class == "unknown"


@pytest.mark.parametrize(
    "filler",
    [b"x", b"\0", b" ", b"50%|###\r", random.Random(0).randbytes(5000), make_iteration().encode()],
    ids=["one line", "zeros", "spaces", "progress bar", "binary", "iterations"],
)
def test_failure_is_found_after_any_filler(small_chunks, diagnose, filler):
    assert diagnose(filler * (200_000 // len(filler)) + FAILURE).failure_class == "oom"


def test_failure_is_found_between_repeated_warnings(small_chunks, diagnose):
    noise = "Exception ignored in: <function f>\n" + make_traceback("AttributeError: gone")
    log = START + make_iteration() + OVERFLOW_WARNING * 5000 + FAILURE.decode() + noise * 2000
    assert diagnose(log).failure_class == "oom"


def test_error_before_healthy_iteration_is_excluded(small_chunks, make_evidence):
    log = make_evidence(
        (START + OVERFLOW_WARNING * 500).encode()
        + FAILURE
        + (OVERFLOW_WARNING * 500 + make_iteration()).encode()
    ).log
    assert (log.errors, log.lines, log.iteration) == ((), (), 40)


def test_memory_use_is_bounded(tmp_path):
    path = tmp_path / "large.log"
    with path.open("wb") as file:
        file.truncate(64 * 2**20)
    tracemalloc.start()
    try:
        read_log(path)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()
