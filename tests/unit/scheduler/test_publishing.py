import pytest

from orchestrator.scheduler.publishing import read_runtime_manifest


@pytest.mark.parametrize("content", [b"", b"[1]", b"null", b"\xff\xfe{"])
def test_malformed_runtime_manifest_is_reported_with_its_path(tmp_path, content):
    path = tmp_path / "manifest.json"
    path.write_bytes(content)
    problems = []
    assert read_runtime_manifest(path, problems.append) is None
    assert str(path) in problems[0]
