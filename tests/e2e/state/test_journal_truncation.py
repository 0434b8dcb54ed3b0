import pytest
from support.workspace import get_outcomes


@pytest.mark.parametrize("script", [{}, {"error_1": "injected"}], ids=["success", "failure"])
def test_run_finishes_after_journal_is_truncated_during_attempt(fake_workspace, script):
    fake_workspace.write_manifest({"first": {"set": {"hold_1": "release"} | script}, "second": {}})
    process = fake_workspace.start_command()
    fake_workspace.wait_for_pid("first")
    (fake_workspace.root / "queue" / "skills" / "journal.jsonl").write_bytes(b"")
    (fake_workspace.root / "release").touch()
    fake_workspace.wait_for_exit(process)
    first, second = fake_workspace.get_skills().values()
    assert (first["state"], get_outcomes(second)) == ("done", ["done"])
