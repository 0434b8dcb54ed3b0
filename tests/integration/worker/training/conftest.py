import signal

import pytest
from support.workspace import TESTS_DIRECTORY

from orchestrator.manifest.skill import Skill
from orchestrator.state.job_specs import Checkpoint, TrainSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.training.progress import ProgressReporter
from retry_policies import Remedies


@pytest.fixture
def make_spec():
    """Return a factory of specs for `Test-Cartpole`. Other keywords are the skill's."""

    def make(remedies=None, checkpoints=(), **skill_keys):
        defaults = {"task": "Test-Cartpole", "iterations": 8, "logger": "tensorboard"}
        return TrainSpec(
            queue="skills",
            skill=Skill(name="pole", num_envs=16, min_envs=1, **defaults | skill_keys),
            tasks_folder=TESTS_DIRECTORY / "support" / "task_files",
            task_files=["faulty_cartpole.py"],
            attempt=1,
            device="cpu",
            remedies=Remedies(16, **remedies or {}),
            checkpoints=list(checkpoints),
        )

    return make


@pytest.fixture
def make_trainer(make_spec, tmp_path_factory):
    """Return a factory of trainers in this process. `resume` is the trainer of the last attempt."""
    from orchestrator.worker.training.trainer import Trainer

    def make(resume=None, **keys):
        saved = sorted(resume.paths.list_checkpoints().items(), reverse=True) if resume else []
        checkpoints = [Checkpoint(path=path, iterations=count) for count, path in saved]
        spec = make_spec(checkpoints=checkpoints, **keys)
        paths = JobPaths(tmp_path_factory.mktemp("attempt"))
        return Trainer(spec, paths, ProgressReporter(paths, spec.skill.iterations))

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield make
    for number, handler in handlers.items():
        signal.signal(number, handler)
