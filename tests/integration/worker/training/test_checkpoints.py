from itertools import pairwise
from math import inf, nan

import pytest

from orchestrator.state.job_specs import Checkpoint
from orchestrator.worker.errors import ConfigError

pytestmark = pytest.mark.slow


def write_checkpoint(path, iterations, defect=None):
    import torch

    actor = {"mlp.weight": torch.full((64,), 1.5), "obs_normalizer._std": torch.ones(2)}
    content = {
        "iter": iterations - 1,
        "actor_state_dict": actor,
        "optimizer_state_dict": {"state": {0: {"exp_avg": torch.zeros(2)}}},
        "infos": {"env_state": {"common_step_counter": 24 * iterations}, "best": torch.tensor(inf)},
    }
    match defect:
        case "nan weight":
            actor["mlp.weight"][3] = nan
        case "large normaliser":
            actor["obs_normalizer._std"][0] = 1e7
        case "inf optimizer":
            content["optimizer_state_dict"]["state"][0]["exp_avg"][0] = inf
        case "no iteration":
            del content["iter"]
    torch.save(content, path)
    data = path.read_bytes()
    match defect:
        case "truncated":
            path.write_bytes(data[: len(data) // 2])
        case "zeroed":
            path.write_bytes(data.replace(actor["mlp.weight"].numpy().tobytes(), bytes(256)))
        case "missing":
            path.unlink()
    return Checkpoint(path=path, iterations=iterations)


@pytest.mark.parametrize(
    ("defect", "reason"),
    [
        ("nan weight", "actor_state_dict.mlp.weight is not finite"),
        ("large normaliser", "obs_normalizer._std is not finite or too large (1e+07)"),
        ("inf optimizer", "optimizer_state_dict.state.0.exp_avg is not finite"),
        ("no iteration", "KeyError: 'iter'"),
        ("truncated", "BadZipFile"),
        ("zeroed", "CRC mismatch"),
        ("missing", "FileNotFoundError"),
    ],
)
def test_invalid_checkpoint_is_skipped_with_its_reason(make_spec, tmp_path, defect, reason):
    from orchestrator.worker.training.checkpoints import CheckpointInfo, select_checkpoint

    newest = write_checkpoint(tmp_path / "model_9.pt", 10, defect)
    valid = write_checkpoint(tmp_path / "model_4.pt", 5)
    notes = []

    selected = select_checkpoint(make_spec(checkpoints=[newest, valid]), notes.append)

    assert selected == CheckpointInfo(valid.path, iterations=5, env_steps=120, user_supplied=False)
    [note] = notes
    assert "iteration 10" in note and reason in note


@pytest.mark.parametrize(
    ("defects", "has_resume_from", "expected"),
    [
        ([], False, None),
        (["truncated"], False, None),
        ([], True, (3, True)),
        (["truncated"], True, (3, True)),
        ([None], True, (10, False)),
    ],
)
def test_resume_from_is_the_last_choice(make_spec, tmp_path, defects, has_resume_from, expected):
    from orchestrator.worker.training.checkpoints import select_checkpoint

    spec = make_spec(checkpoints=[write_checkpoint(tmp_path / "own.pt", 10, d) for d in defects])
    if has_resume_from:
        spec.resume_from = write_checkpoint(tmp_path / "user.pt", 3).path

    selected = select_checkpoint(spec, print)

    assert (selected and (selected.iterations, selected.user_supplied)) == expected


def test_invalid_resume_from_is_a_config_error(make_spec, tmp_path):
    from orchestrator.worker.training.checkpoints import select_checkpoint

    spec = make_spec()
    spec.resume_from = write_checkpoint(tmp_path / "user.pt", 3, "zeroed").path

    with pytest.raises(ConfigError, match=r"resume_from .*user\.pt: .*CRC mismatch"):
        select_checkpoint(spec, print)


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't allocate memory")])
def test_allocation_failure_does_not_invalidate_a_checkpoint(tmp_path, error):
    from unittest.mock import patch

    from orchestrator.worker.training.checkpoints import load_checkpoint

    path = write_checkpoint(tmp_path / "model_0.pt", 1).path

    with patch("torch.load", side_effect=error), pytest.raises(type(error)):
        load_checkpoint(path)


def test_pruning_keeps_the_newest_checkpoints_and_spaced_older_ones():
    from orchestrator.worker.training.checkpointer import select_prunable

    kept = []
    for iteration in range(1, 25_001, 50):
        kept.append(iteration)
        kept = sorted(set(kept) - set(select_prunable(kept, 25_000)))
        assert len(kept) <= 14
    assert kept[-3:] == [24_851, 24_901, 24_951]
    assert max(later - earlier for earlier, later in pairwise(kept)) <= 2550
