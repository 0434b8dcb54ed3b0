from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
from typer.testing import CliRunner

from orchestrator.cli import app, launch
from orchestrator.cli.run_options import RunOptions, parse_until
from orchestrator.errors import UserError
from orchestrator.state.workspace import GpuInfo, SchedulerState

BASE = RunOptions(Path("/work space/skills.yaml"), executor="local")
NOW = datetime(2027, 1, 1, 23, 30)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"profile": ""},
        {"profile": "smoke", "only": ["a", "b.yaml"], "until": "8 am"},
        {"device": "cuda", "gpus": "1,0"},
        {"executor": "slurm"},
    ],
)
def test_options_round_trip_through_the_command_line(monkeypatch, changes):
    parsed = []
    monkeypatch.setattr(launch, "detach_scheduler", lambda options: parsed.append(options) or 0)
    options = replace(BASE, **changes)
    assert CliRunner().invoke(app, ["run", *options.to_arguments(), "--detach"]).exit_code == 0
    assert parsed == [options]


@pytest.mark.parametrize(
    ("device", "uuids", "slurm", "expected"),
    [
        ("cpu", [], False, {"device": "cpu"}),
        ("cuda", ["GPU-b"], False, {"device": "cuda", "gpus": "GPU-b"}),
        ("cuda", ["GPU-b", "GPU-a"], False, {"device": "cuda", "gpus": "GPU-b,GPU-a"}),
        ("cpu", [], True, {"executor": "slurm"}),
    ],
)
def test_devices_are_restored_from_the_scheduler_state(device, uuids, slurm, expected):
    gpus = [GpuInfo(uuid=uuid, name="", label="") for uuid in uuids]
    previous = SchedulerState(pid=1, birth="", device=device, gpus=gpus, slurm=slurm)
    assert BASE.with_devices_of(previous) == replace(BASE, **expected)


@pytest.mark.parametrize(
    ("raw_value", "expected"),
    [
        ("08:00", datetime(2027, 1, 2, 8)),
        ("8 am", datetime(2027, 1, 2, 8)),
        ("23:45", datetime(2027, 1, 1, 23, 45)),
    ],
)
def test_until_is_the_next_occurrence_of_the_time(raw_value, expected):
    assert parse_until(raw_value, NOW) == expected


def test_invalid_until_is_rejected():
    with pytest.raises(UserError, match="time of day"):
        parse_until("25:00", NOW)
