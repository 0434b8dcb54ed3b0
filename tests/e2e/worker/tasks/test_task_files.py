"""One real `queue run`, with an invalid manifest and both valid and broken files in `tasks/`."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from orchestrator.state.job_results import Catalog
from orchestrator.state.paths import Workspace

pytestmark = pytest.mark.slow

MANIFEST = """\
skills:
  - task: Mjlab-Cartpole-Balanse
  - task: Mjlab-Cartpole-Balance
    num_env: 16
    set:
      agent.algorithm.lerning-rate: 1e-3
      env.decimation: fast
  - task: Late-Failure
  - task: Never-Reached
"""
SHARED = """\
from mjlab.tasks import registry

def register(task, agent=registry.load_rl_cfg("Mjlab-Cartpole-Balance")):
    env = registry.load_env_cfg("Mjlab-Cartpole-Balance")
    registry.register_mjlab_task(task_id=task, env_cfg=env, play_env_cfg=env, rl_cfg=agent)
"""
IMPORT = "from _shared import register\n"
FILES = {
    "_shared.py": SHARED,
    "_unused.py": "raise RuntimeError",
    ".hidden.py": "raise RuntimeError",
    "a_importer.py": IMPORT + "import plain\nregister('Importer')",
    "plain.py": IMPORT + "register('Plain')",
    "plain/robot.xml": "<mujoco/>",
    "my task-2.py": "from . import _shared\n_shared.register('Spaced')",
    "random.py": IMPORT + "import random\nrandom.random()\nregister('Random')",
    "colorsys.py": IMPORT + "import colorsys\ncolorsys.rgb_to_hsv\nregister('Colours')",
    "pack/__init__.py": "import pack.inner",
    "pack/inner.py": IMPORT + "register('Packed')",
    "pack.bak/__init__.py": "",
    "pack.py": IMPORT + "register('Hidden')",
    "a_dependent.py": "import late",
    "late.py": IMPORT + "register('Late-Failure')\n1 / 0",
    "syntax.py": "register('Never-Reached'",
    "missing.py": "\nimport no_such_module",
    "exits.py": "import sys\nsys.exit(3)",
    "duplicate.py": IMPORT + "register('Plain')",
    "no_agent.py": IMPORT + "register('No-Agent', None)",
    "aborts.py": "import os\nos._exit(7)",
}


@pytest.fixture(scope="module")
def queue_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("my workspace")
    (root / "skills.yaml").write_text(MANIFEST)
    for name, text in FILES.items():
        (root / "tasks" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "tasks" / name).write_text(text)
    command = [sys.executable, "-P", "-m", "orchestrator", "run", "skills.yaml"]
    process = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600)
    catalog = Catalog.read(Workspace(root).catalog)
    assert catalog, process.stderr
    return SimpleNamespace(root=root, process=process, catalog=catalog)


def test_validation_errors_are_listed_and_no_job_starts(queue_run):
    assert queue_run.process.returncode == 2
    errors = [line.partition("skills.yaml:")[2] for line in queue_run.process.stderr.splitlines()]
    task, key, path, value = filter(None, errors)
    assert task.startswith("2: unknown task") and task.endswith("'Mjlab-Cartpole-Balance'?")
    assert key == "4: unknown key 'num_env'; did you mean 'num_envs'?"
    assert path.startswith("6: set: ") and path.endswith("'agent.algorithm.learning_rate'?")
    assert value.startswith("7: set: ") and "'env.decimation' takes int" in value
    results = [*queue_run.root.glob("logs/**/*"), *queue_run.root.glob("policies/**/*")]
    assert results + list(queue_run.root.rglob("*.done")) == []


def test_each_task_is_attributed_to_the_file_that_registers_it(queue_run):
    assert {task: info.file for task, info in queue_run.catalog.tasks.items() if info.file} == {
        "Importer": "a_importer.py",
        "Plain": "plain.py",
        "Spaced": "my task-2.py",
        "Random": "random.py",
        "Colours": "colorsys.py",
        "Packed": "pack",
    }


def test_task_sources_include_imported_siblings(queue_run):
    tasks = queue_run.catalog.tasks
    assert tasks["Importer"].sources == ["_shared.py", "a_importer.py", "plain", "plain.py"]
    assert tasks["Spaced"].sources == ["_shared.py", "my task-2.py"]


def test_each_broken_file_is_shown_with_its_own_error(queue_run):
    causes = {
        "a_dependent.py": "ZeroDivisionError: division by zero (late.py, line 3)",
        "late.py": "ZeroDivisionError: division by zero (late.py, line 3)",
        "syntax.py": "was never closed (syntax.py, line 1)",
        "missing.py": "No module named 'no_such_module' (missing.py, line 2)",
        "exits.py": "SystemExit: 3 (exits.py, line 2)",
        "duplicate.py": "already registered",
        "no_agent.py": "the config of No-Agent cannot be loaded",
        "aborts.py": "ended the process with status 7",
        "pack.bak": "a dot in it",
        "pack.py": "has the same name",
    }
    errors = {name: file.error for name, file in queue_run.catalog.broken.items()}
    assert errors.keys() == causes.keys()
    assert {name: error for name, error in errors.items() if causes[name] not in error} == {}


def test_broken_file_lists_the_tasks_that_it_names(queue_run):
    assert queue_run.catalog.broken["late.py"].tasks == ["Late-Failure"]
    assert queue_run.catalog.broken["syntax.py"].tasks == ["Never-Reached"]


def test_import_writes_no_bytecode(queue_run):
    assert list(queue_run.root.rglob("__pycache__")) == []
