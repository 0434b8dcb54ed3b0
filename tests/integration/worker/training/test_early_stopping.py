"""`EarlyStopping` with scripted checks, each of which ends within one iteration."""

from types import SimpleNamespace

import pytest

from orchestrator.manifest.schema import EarlyStop
from orchestrator.state.paths import JobPaths
from orchestrator.worker.training.callbacks import MEAN_REWARD, IterationStats, TrainingState
from orchestrator.worker.training.progress import ProgressReporter

pytestmark = pytest.mark.slow

TARGET = 12
WEAK = 0.5
MARGINAL = 0.81
GOOD = 0.9
PERFECT = 1.0
KILLED = None


class FakeCheckRunner:
    """`results` maps an iteration to its check's success, which is `WEAK` by default."""

    def __init__(self, paths, results):
        self.paths = paths
        self.results = results
        self.job = None
        self.checked_iterations = []

    def start_check(self, iteration):
        import torch

        self.job = iteration
        self.checked_iterations.append(iteration)
        self.paths.early_stop_check.root.mkdir(exist_ok=True)
        torch.save({"iter": iteration - 1}, self.paths.checked_checkpoint)

    def is_running(self):
        return False

    def collect_result(self):
        from orchestrator.worker.training.check_runner import CheckError

        success = self.results.get(self.job, WEAK)
        self.job = None
        if success is KILLED:
            raise CheckError("killed")
        return SimpleNamespace(
            verdict="passed" if success >= 0.8 else "weak",
            reasons=[],
            pass_rate=0.8,
            cases=[SimpleNamespace(episodes=100)],
            measures={"success": success},
        )


@pytest.fixture
def train(make_spec, tmp_path):
    """Return a function that drives the callback as the trainer does, with a constant reward."""
    import torch

    from orchestrator.worker.training.early_stopping import EarlyStopping

    def run(results, curriculum_end=0, has_test=True, saturated=(), **rule):
        paths = JobPaths(tmp_path)
        reporter = ProgressReporter(paths, TARGET)
        state = TrainingState(0, 0, TARGET)
        checks = FakeCheckRunner(paths, results)
        env_cfg = SimpleNamespace(
            success_test=has_test, last_curriculum_iteration=lambda: curriculum_end
        )
        config = SimpleNamespace(env=env_cfg, agent=SimpleNamespace(num_steps_per_env=24))
        spec = make_spec(early_stop=EarlyStop(**{"every": 2} | rule))
        callback = EarlyStopping(spec, config, state, reporter, checks)
        reason = None
        while not reason and state.iteration < TARGET:
            state.iteration += 1
            state.saturated_iterations = int(state.iteration in saturated)
            reason = callback.on_iteration_end(
                IterationStats(state.iteration, 1, {}, {MEAN_REWARD: 1.0})
            )
        reason = reason or callback.select_earlier_checkpoint()
        published = state.iteration
        if reason and reason.checkpoint:
            published = torch.load(reason.checkpoint)["iter"] + 1
        return SimpleNamespace(
            iterations=(state.iteration, published),
            message=reason and reason.message,
            checked=checks.checked_iterations,
            notes=reporter.progress.notes,
        )

    return run


@pytest.mark.parametrize(
    ("results", "options", "stopped", "published"),
    [
        pytest.param({}, {}, 12, 12, id="never-passes"),
        pytest.param({2: GOOD, 4: GOOD}, {}, 5, 4, id="two-passes"),
        pytest.param({2: PERFECT, 4: GOOD}, {}, 5, 2, id="best-pass-is-published"),
        pytest.param({2: GOOD}, {"passes": 1}, 3, 2, id="one-pass-required"),
        pytest.param({2: GOOD, 6: GOOD, 8: GOOD}, {}, 9, 8, id="failure-resets-the-count"),
        pytest.param({2: MARGINAL, 4: MARGINAL, 6: GOOD}, {}, 7, 6, id="margin-is-required"),
        pytest.param({6: GOOD, 8: GOOD}, {"curriculum_end": 5}, 9, 8, id="after-the-curriculum"),
        pytest.param({3: GOOD, 5: GOOD}, {"saturated": [2]}, 6, 5, id="not-while-saturated"),
        pytest.param({4: GOOD}, {}, 12, 4, id="final-check-fails"),
        pytest.param({4: PERFECT, 12: GOOD}, {}, 12, 12, id="final-check-passes"),
        pytest.param({4: GOOD, 12: KILLED}, {}, 12, 12, id="final-check-is-killed"),
        pytest.param({2: KILLED, 4: GOOD, 6: GOOD}, {}, 7, 6, id="checks-continue-after-a-kill"),
        pytest.param({}, {"plateau": 5}, 5, 5, id="plateau"),
        pytest.param({}, {"plateau": 5, "curriculum_end": 3}, 8, 8, id="plateau-after-curriculum"),
        pytest.param({2: GOOD}, {"plateau": 5}, 5, 2, id="plateau-after-a-pass"),
    ],
)
def test_stop_iteration_and_published_checkpoint(train, results, options, stopped, published):
    assert train(results, **options).iterations == (stopped, published)


@pytest.mark.parametrize(
    ("results", "options", "expected"),
    [
        ({}, {}, None),
        ({4: GOOD, 12: KILLED}, {}, None),
        ({2: GOOD, 4: GOOD}, {}, "stopped early after passing 2 consecutive checks"),
        ({4: GOOD}, {}, "iteration 4 is published, as it passed and 12 did not"),
        ({}, {"plateau": 5}, "stopped early: no reward improvement in 5 iterations"),
    ],
)
def test_stop_reason(train, results, options, expected):
    assert train(results, **options).message == expected


@pytest.mark.parametrize(
    ("killed", "expected_checks"),
    [((2, 4, 6), [2, 4, 6]), ((2, 4, 8, 10), [2, 4, 6, 8, 10])],
)
def test_only_three_consecutive_errors_disable_checks(train, killed, expected_checks):
    assert train(dict.fromkeys(killed, KILLED)).checked == expected_checks


@pytest.mark.parametrize(
    ("results", "options", "expected"),
    [
        ({}, {"has_test": False}, "early_stop needs a success test"),
        ({}, {"curriculum_end": 12}, "the curriculum ends at iteration 12"),
        ({4: GOOD, 12: KILLED}, {}, "iteration 12 is published; its check gave no verdict"),
        (dict.fromkeys((2, 4, 6), KILLED), {}, "checks disabled: repeated errors (killed)"),
    ],
)
def test_note_explains_why_training_did_not_stop(train, results, options, expected):
    [note] = train(results, **options).notes
    assert expected in note
