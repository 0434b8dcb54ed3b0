"""One saved workspace for each released format, with a done, a failed and a stopped skill.

The archives exclude the files that identify the host that created them.
"""

import itertools
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.inline_workspace import Crash
from support.workspace import TestWorkspace, get_outcomes

from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.reconciliation import reconcile_queue
from orchestrator.state.paths import JobPaths, QueuePaths
from orchestrator.state.record import FORMAT
from orchestrator.views.status_reader import StatusReader

ARCHIVE_DIRECTORY = Path(__file__).parent / "saved_workspaces"


@pytest.fixture(params=range(1, FORMAT + 1))
def saved_workspace(request, tmp_path):
    with closing(TestWorkspace(tmp_path)) as workspace:
        shutil.unpack_archive(ARCHIVE_DIRECTORY / f"format-{request.param}.zip", workspace.root)
        yield workspace


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def get_stop_iteration(workspace):
    """Return the iteration count of the stopped skill's newest checkpoint."""
    return max(JobPaths(workspace.get_attempt_directory("halfway")).list_checkpoints())


def test_status_reads_saved_workspace(saved_workspace):
    finished, broken, halfway = saved_workspace.get_skills().values()
    assert (finished["state"], finished["verdict"]) == ("done", "weak")
    assert (
        Path(finished["onnx"]) == saved_workspace.get_policy_directory("finished") / "policy.onnx"
    )
    assert Path(finished["gif"]).is_file()
    assert (broken["state"], get_outcomes(broken)) == ("failed", ["config"])
    assert (halfway["state"], halfway["iteration"]) == (
        "pending",
        get_stop_iteration(saved_workspace),
    )


@pytest.mark.slow
def test_run_resumes_saved_workspace(saved_workspace):
    published = read_all_files(saved_workspace.get_policy_directory("finished"))
    stop_iteration = get_stop_iteration(saved_workspace)
    saved_workspace.run_command(expected_status=1)
    assert read_all_files(saved_workspace.get_policy_directory("finished")) == published
    finished, broken, halfway = saved_workspace.get_skills().values()
    assert (get_outcomes(finished), get_outcomes(broken)) == (["done"], ["config"])
    assert get_outcomes(halfway) == ["interrupted", "done"]
    assert halfway["attempts"][1]["start_iteration"] == stop_iteration
    assert "return" in saved_workspace.run_command("eval", "finished")


@pytest.mark.parametrize("record", ["journal.jsonl", "finished.done"])
@pytest.mark.parametrize("command", [("run", "skills.yaml"), ("status",), ("retry", "broken")])
def test_newer_format_is_rejected_without_changes(saved_workspace, record, command):
    path = saved_workspace.root / "queue" / "skills" / record
    path.write_text(f'{{"format": {FORMAT + 1}, "new_field": 1}}\n')
    before = read_all_files(saved_workspace.root)
    assert "newer mjlab-queue" in saved_workspace.run_command(*command, expected_status=2)
    assert read_all_files(saved_workspace.root) == before


def reconcile_saved_queue(root):
    reader = StatusReader(QueuePaths(root / "skills.yaml", None), "cpu")
    planner = Planner(reader.paths, "cpu", executor=None, only=None)
    planner.skills = [state.skill for state in reader.load_states().values()]
    reconcile_queue(planner, print, print, print)


def test_migration_of_format_1_survives_a_crash_at_any_write(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for write_count in itertools.count():
        root = tmp_path / str(write_count)
        shutil.unpack_archive(ARCHIVE_DIRECTORY / "format-1.zip", root)
        published = read_all_files(root / "policies")
        with monkeypatch.context() as patch, suppress(Crash):
            patch.setattr(os, "fsync", Mock(side_effect=[None] * write_count + [Crash]))
            reconcile_saved_queue(root)
            break
        reconcile_saved_queue(root)

        assert read_all_files(root / "policies") == published
        shutil.rmtree(root / "policies")
        reconcile_saved_queue(root)
        reader = StatusReader(QueuePaths(root / "skills.yaml", None), "cpu")
        summary = [(skill.state, skill.iteration, skill.verdict) for skill in reader.read().skills]
        assert summary == [("done", 3, "weak"), ("failed", 0, None), ("pending", 4, None)]
        assert all(state.selected_run.run.config for state in reader.skill_states.values())
    assert write_count > 10
