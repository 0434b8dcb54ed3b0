import pytest

from retry_policies import Evidence, Observed, Policies, read_log


@pytest.fixture
def make_evidence(tmp_path):
    def build(log="", **observed):
        path = tmp_path / "train.log"
        path.write_bytes(log if isinstance(log, bytes) else log.encode())
        return Evidence(read_log(path), Observed(**observed))

    return build


@pytest.fixture
def diagnose(make_evidence):
    return lambda log="", **observed: Policies().diagnose(make_evidence(log, **observed))
