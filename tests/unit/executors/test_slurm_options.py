import pytest

from orchestrator.errors import UserError
from orchestrator.executors.slurm.executor import SlurmExecutor
from orchestrator.manifest.loader import read_slurm_settings


def load_flags(tmp_path, section):
    (tmp_path / "skills.yaml").write_text(f"slurm:\n  {section}\n")
    return SlurmExecutor(tmp_path, read_slurm_settings(tmp_path / "skills.yaml")).flags


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        ("", {"gres": "gpu:1", "time": 240, "signal": "TERM@180"}),
        ("gpus: a100:1", {"gres": "gpu:a100:1"}),
        ("time: 1-12:00:00", {"time": 36 * 60}),
        ("time: 04:30:00", {"time": 270}),
        ("time: 2m", {"time": 2, "signal": "TERM@30"}),
        ("memory: 32G", {"mem": "32768M"}),
        ("options: {--mail_type: END, exclusive: ''}", {"mail-type": "END", "exclusive": ""}),
    ],
)
def test_slurm_section_maps_to_sbatch_flags(tmp_path, section, expected):
    assert expected.items() <= load_flags(tmp_path, section).items()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("partiton: gpu", "did you mean 'partition'"),
        ("time: 240", "give 240 a unit"),
        ("gpus: 2", "one GPU"),
        ("options: {requeue: ''}", "decides 'requeue' itself"),
        ('partition: "gpu\\nrm -r ~"', "control character"),
    ],
)
def test_validation_error_names_its_line(tmp_path, section, message):
    with pytest.raises(UserError, match=f"skills.yaml:2: .*{message}"):
        load_flags(tmp_path, section)
