import json
import signal

import pytest

from orchestrator.state.job_results import JobResult
from orchestrator.worker.training.callbacks import TrainingCallback

pytestmark = pytest.mark.slow


class AfterIteration(TrainingCallback):
    def __init__(self, iteration, action):
        self.iteration = iteration
        self.action = action

    def on_iteration_end(self, stats):
        if stats.iteration == self.iteration:
            self.action()


@pytest.mark.parametrize("offset", [0, 1])
def test_iteration_numbers_do_not_depend_on_where_learn_starts(make_trainer, offset):
    import torch

    first = make_trainer(iterations=2)
    first.run()
    trainer = make_trainer(resume=first, iterations=5)
    learn = trainer.runner.learn

    def learn_from_offset(*args, **kwargs):
        trainer.runner.current_learning_iteration += offset
        learn(*args, **kwargs)

    trainer.runner.learn = learn_from_offset
    trainer.run()

    points = [json.loads(line) for line in trainer.paths.curves.read_text().splitlines()]
    assert [point["iteration"] for point in points] == [3, 4, 5]
    assert max(trainer.paths.list_checkpoints()) == 5
    for iterations, path in trainer.paths.list_checkpoints().items():
        content = torch.load(path)
        assert content["iter"] + 1 == iterations
        assert content["infos"]["env_state"]["common_step_counter"] == 8 * iterations


@pytest.mark.parametrize(("iteration", "outcome"), [(2, "interrupted"), (4, "done")])
def test_sigterm_saves_the_iteration_in_progress(make_trainer, iteration, outcome):
    trainer = make_trainer(iterations=4)
    terminate = AfterIteration(iteration, lambda: signal.raise_signal(signal.SIGTERM))
    trainer.callbacks.insert(0, terminate)

    trainer.run()

    assert JobResult.read(trainer.paths.result).outcome == outcome
    assert max(trainer.paths.list_checkpoints()) == iteration


def test_checkpoint_every_saves_between_the_runners_own_saves(make_trainer):
    trainer = make_trainer(iterations=4, checkpoint_every=0, set={"agent.save_interval": 100})
    trainer.run()
    assert sorted(trainer.paths.list_checkpoints()) == [1, 2, 3, 4]


def test_runner_can_save_under_its_own_file_name(make_trainer):
    import torch

    trainer = make_trainer(iterations=3)
    path = trainer.paths.root / "best.pt"
    save = AfterIteration(2, lambda: trainer.runner.save(str(path), infos={"score": 7}))
    trainer.callbacks.append(save)

    trainer.run()

    content = torch.load(path)
    assert (content["iter"], content["infos"]["score"]) == (1, 7)


def test_export_only_attempt_has_a_checkpoint_for_the_final_check(make_trainer):
    first = make_trainer(iterations=2)
    first.run()
    trainer = make_trainer(resume=first, iterations=2)

    assert trainer.checkpointer.save_latest().is_file()
    trainer.run()

    assert JobResult.read(trainer.paths.result).export.iterations == 2
    assert not trainer.paths.curves.exists()


def test_learning_rate_cap_overrides_the_checkpoint(make_trainer):
    keys = {"set": {"agent.algorithm.learning_rate": 1e-3, "agent.algorithm.schedule": "fixed"}}
    first = make_trainer(iterations=1, **keys)
    first.run()
    trainer = make_trainer(resume=first, remedies={"learning_rate_scale": 0.5}, **keys)

    trainer.run()

    assert trainer.runner.alg.optimizer.param_groups[0]["lr"] == 5e-4
