import os
import signal
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from support.fakes.fake_nvml import set_nvml_state
from support.manifest_workspace import ManifestWorkspace
from support.workspace import REPOSITORY, FakeWorkerWorkspace, TestWorkspace

# Set before mjlab is imported, here and in every process that a test starts.
os.environ.setdefault("MUJOCO_GL", "disable")
os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ["WANDB_MODE"] = "offline"
# As a script's background job, pytest ignores SIGINT, and its subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shipped_tasks():
    """Register the tasks of `tasks/`; their modules are then `workspace_tasks.<package>`."""
    from orchestrator.worker.tasks.loader import load_task_files

    assert [file.error for file in load_task_files(REPOSITORY / "tasks") if file.error] == []


@pytest.fixture
def workspace(tmp_path):
    """A workspace whose `Test-Cartpole` is a real mjlab task with fault injection."""
    with closing(TestWorkspace(tmp_path, "faulty_cartpole.py")) as created:
        yield created


@pytest.fixture(scope="module")
def module_workspace(tmp_path_factory):
    with closing(TestWorkspace(tmp_path_factory.mktemp("module"), "faulty_cartpole.py")) as created:
        yield created


@pytest.fixture
def fake_workspace(tmp_path):
    with closing(FakeWorkerWorkspace(tmp_path)) as created:
        yield created


@pytest.fixture
def manifest_workspace(tmp_path):
    return ManifestWorkspace(tmp_path)


@pytest.fixture
def fake_nvml(tmp_path):
    """The fake NVML's state file. Its two GPU UUIDs, and so their locks, are unique to the test."""
    path = tmp_path / "nvml.json"
    token = uuid.uuid4()
    set_nvml_state(path, uuids=[f"GPU-first-{token}", f"GPU-second-{token}"])
    yield path
    for lock in Path("/tmp").glob(f"mjlab-queue-GPU-*-{token}.*"):
        lock.unlink()


@pytest.fixture
def inline_workspace(tmp_path, monkeypatch):
    from support.inline_workspace import InlineWorkspace

    return InlineWorkspace(tmp_path / "my robot", monkeypatch)
