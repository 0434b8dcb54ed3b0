"""Each known way in which a NaN or a huge value enters training, on the GPU's physics engine."""

import json
from math import inf, nan

import pytest

from orchestrator.state.job_results import JobResult
from orchestrator.worker.errors import GuardsSaturated, TrainingDiverged
from orchestrator.worker.training.callbacks import IterationStats

pytestmark = pytest.mark.slow

NAN_SAFE = {"nan_safe": True, "seed_offset": 1}


def assert_valid_policy(trainer):
    import torch

    assert JobResult.read(trainer.paths.result).outcome == "done"
    checkpoint = torch.load(trainer.paths.policy.checkpoint)
    for network in ("actor_state_dict", "critic_state_dict"):
        assert all(tensor.isfinite().all() for tensor in checkpoint[network].values())
        assert checkpoint[network]["obs_normalizer._std"].max() < 10


@pytest.mark.parametrize(
    ("fault", "iterations", "source"),
    [
        ("physics nan", 8, "the physics state (qvel)"),
        ("physics inf", 8, "the physics state (qvel)"),
        ("position nan", 8, "the physics state (qpos)"),
        ("event nan", 8, "observation actor/"),
        ("observation inf", 8, "observation actor/trap"),
        ("physics 1e8", 8, "the physics state (qvel)"),
        ("observation 1e25", 8, "observation actor/trap"),
        ("reward 1e12", 8, "the reward"),
        ("gradient nan", 8, "the gradients"),
        ("gradient nan", 5, "the gradients"),  # In the last update before the export.
    ],
)
def test_fault_is_detected_then_survived_with_guards(make_trainer, fault, iterations, source):
    keys = {"physics": "warp", "iterations": iterations, "set": {"env.fault": fault}}
    unguarded = make_trainer(**keys)
    with pytest.raises(TrainingDiverged):
        unguarded.run()
    assert not unguarded.paths.policy.checkpoint.exists()

    guarded = make_trainer(resume=unguarded, remedies=NAN_SAFE, **keys)
    guarded.run()

    assert 0 < guarded.state.start_iteration <= 4
    assert guarded.reporter.progress.guard_hits.first.startswith(source)
    assert_valid_policy(guarded)
    rows = [json.loads(line)["scalars"] for line in guarded.paths.curves.read_text().splitlines()]
    assert all(row["Loss/value"] < 1e6 for row in rows)
    if fault == "physics nan":
        assert any(row.get("Episode_Termination/nan_state") for row in rows)


def test_mjlab_itself_survives_a_nan_reward(make_trainer):
    trainer = make_trainer(physics="warp", set={"env.fault": "reward nan"})
    trainer.run()
    assert_valid_policy(trainer)


def test_rejected_step_is_recognised_whatever_rsl_rl_says(make_trainer, monkeypatch):
    import torch

    def check_nan(observations, rewards, dones):
        if not observations["actor"].isfinite().all():
            raise ValueError("reworded")

    monkeypatch.setattr("rsl_rl.runners.on_policy_runner.check_nan", check_nan)
    trainer = make_trainer(set={"env.fault": "observation inf"})

    with pytest.raises(TrainingDiverged, match="observation actor/trap is not finite"):
        trainer.run()

    saved = torch.load(trainer.paths.get_checkpoint_path(4))
    assert saved["infos"]["env_state"]["common_step_counter"] == 4 * 8


@pytest.fixture
def guarded(make_trainer):
    """A guarded trainer after one env step, and its guards."""
    import torch

    trainer = make_trainer(remedies=NAN_SAFE, iterations=100)
    trainer.runner.env.step(torch.zeros(16, 1))
    return trainer, trainer.callbacks[1]


def test_step_guards_replace_only_invalid_values(guarded):
    import torch

    trainer, guards = guarded
    # Diverged state, observation, reward, expected observation, expected reward.
    rows = [
        (False, 1e4, -1e3, 1e4, -1e3),
        (False, nan, 1, 0, 1),
        (False, -inf, 1, 0, 1),
        (False, 2e4, 1, 0, 1),
        (False, 1, nan, 1, 0),
        (False, 1, inf, 1, 0),
        (False, 1, -1e9, 1, -1e3),
        (True, 1, 5, 1, 0),
    ]
    diverged, values, rewards, expected_values, expected_rewards = torch.tensor(rows * 2).T
    trainer.runner.env.unwrapped.diverged_fields = diverged.bool()[:, None]
    observations = {"actor": values[:, None], "image": torch.full((16, 1), 20_000)}

    rewards = guards.on_env_step(observations, rewards)
    guards.on_iteration_end(IterationStats(1, 1, {}, {}))

    assert observations["actor"][:, 0].equal(expected_values)
    assert (observations["image"] == 20_000).all()
    assert rewards.equal(expected_rewards)
    hits = trainer.reporter.progress.guard_hits
    assert hits.counts == {"state": 2, "rewards": 6, "observations": 6}


def test_nan_advantage_is_dropped_without_zeroing_the_batch(guarded):
    trainer, guards = guarded
    storage = trainer.runner.alg.storage
    storage.returns.normal_()
    storage.values[0, 0] = nan
    storage.advantages.fill_(nan)

    guards.on_returns_computed()
    guards.on_iteration_end(IterationStats(1, 1, {}, {}))

    assert storage.returns.isfinite().all() and storage.values.isfinite().all()
    assert storage.advantages.std().item() == pytest.approx(1)
    assert trainer.reporter.progress.guard_hits.counts == {"advantages": 1}
    assert trainer.state.saturated_iterations == 1


@pytest.mark.parametrize(
    ("invalid_env_counts", "target", "expected_iteration"),
    [
        pytest.param([1] * 8, 100, None, id="below-a-tenth"),
        pytest.param([4] * 8, 100, 5, id="five-consecutive"),
        pytest.param([4, 4, 4, 4, 0, 4, 4, 4], 100, None, id="interrupted"),
        pytest.param([0, 4, 4], 3, 3, id="last-two"),
        pytest.param([0, 0, 4], 3, None, id="last-one"),
        pytest.param([4], 1, 1, id="only-iteration"),
    ],
)
def test_saturated_guards_end_the_attempt(guarded, invalid_env_counts, target, expected_iteration):
    import torch

    trainer, guards = guarded
    state = trainer.state
    state.target_iteration = target
    raised_at = None
    for count in invalid_env_counts:
        guards.on_env_step({}, torch.where(torch.arange(16) < count, nan, 0))
        state.iteration += 1
        try:
            guards.on_iteration_end(IterationStats(state.iteration, 1, {}, {}))
        except GuardsSaturated:
            raised_at = state.iteration
            break
    assert raised_at == expected_iteration
