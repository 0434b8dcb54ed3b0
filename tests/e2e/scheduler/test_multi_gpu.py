"""`--gpus`: the real scheduler on two GPUs of a fake NVML."""

import pytest
from support.fakes.fake_nvml import set_nvml_state, use_fake_gpus
from support.workspace import get_outcomes, read_json, wait_for_output, wait_until

RUN = ("run", "skills.yaml", "--gpus", "0,1")
HELD = {"set": {"hold_1": "go"}}


@pytest.fixture
def gpu_workspace(fake_workspace, fake_nvml):
    return use_fake_gpus(fake_workspace, fake_nvml)


def get_starts_by_gpu(fake_nvml):
    files = [fake_nvml.with_name(f"device-{uuid}") for uuid in read_json(fake_nvml)["uuids"]]
    return [file.read_text().split() if file.exists() else [] for file in files]


def test_each_gpu_runs_one_job_at_a_time_and_dependencies_wait(gpu_workspace, fake_nvml):
    gpu_workspace.write_manifest(
        {"long": HELD, "after": {"init_from": "long"}, "b": {}, "c": {}, "d": HELD, "e": {}}
    )
    scheduler = gpu_workspace.start_command(*RUN)
    wait_until(lambda: get_starts_by_gpu(fake_nvml) == [["long"], ["b", "c", "d"]])
    first, second = (
        line for line in gpu_workspace.run_command("status").splitlines() if "Fake RTX" in line
    )
    assert first.startswith("GPU 0") and first.endswith("long")
    assert second.startswith("GPU 1") and second.endswith("d")
    (gpu_workspace.root / "go").touch()
    gpu_workspace.wait_for_exit(scheduler)
    assert sorted(name for names in get_starts_by_gpu(fake_nvml) for name in names) == sorted(
        gpu_workspace.get_skills()
    )
    source_checkpoint = read_json(gpu_workspace.get_attempt_directory("after") / "spec.json")[
        "init_from"
    ]
    assert source_checkpoint == str(gpu_workspace.get_policy_directory("long") / "checkpoint.pt")


def test_gpu_loss_reschedules_the_job_on_the_other_gpu(gpu_workspace, fake_nvml):
    fault = {"hold_1": "go", "error_1": "CUDA error: unspecified launch failure"}
    gpu_workspace.write_manifest(
        {"faulted": {"set": fault}, "slow": {"set": {"hold_1": "later"}}, "last": {}}
    )
    scheduler = gpu_workspace.start_command(*RUN)
    wait_until(lambda: get_starts_by_gpu(fake_nvml) == [["faulted"], ["slow"]])
    set_nvml_state(fake_nvml, lost=read_json(fake_nvml)["uuids"][:1])
    (gpu_workspace.root / "go").touch()
    wait_until(
        lambda: gpu_workspace.get_wait_reason().startswith("GPU 0: Paused until the GPU is healthy")
    )
    (gpu_workspace.root / "later").touch()
    gpu_workspace.wait_for_exit(scheduler)
    assert get_starts_by_gpu(fake_nvml) == [["faulted"], ["slow", "faulted", "last"]]
    assert get_outcomes(gpu_workspace.get_skills()["faulted"]) == ["gpu_fault", "done"]


def test_downgrade_applies_on_the_other_gpu(gpu_workspace, fake_nvml):
    oom = {"hold_1": "go", "error_1": "CUDA out of memory. Tried to allocate 2.00 GiB"}
    gpu_workspace.write_manifest({"small": {}, "big": {"num_envs": 4096, "set": oom}})
    scheduler = gpu_workspace.start_command(*RUN)
    wait_until(gpu_workspace.get_marker_path("small").exists)
    (gpu_workspace.root / "go").touch()
    gpu_workspace.wait_for_exit(scheduler)
    assert get_starts_by_gpu(fake_nvml) == [["small", "big"], ["big"]]
    assert gpu_workspace.get_skills()["big"]["num_envs"] == 2816


def test_stop_reaches_both_jobs_after_a_one_gpu_scheduler_adopts_them(gpu_workspace, fake_nvml):
    endless = {"iterations": 10**6, "set": {"seconds": 0.05}}
    gpu_workspace.write_manifest({"a": endless, "b": endless, "c": {}})
    killed = gpu_workspace.start_command(*RUN)
    gpu_workspace.wait_for_iteration("a", 1)
    gpu_workspace.wait_for_iteration("b", 1)
    killed.kill()
    killed.wait()
    scheduler = gpu_workspace.start_command()
    wait_for_output(scheduler, "b: adopting")
    gpu_workspace.run_command("stop")
    gpu_workspace.wait_for_exit(scheduler, expected_status=4)
    assert gpu_workspace.get_all_outcomes() == {"a": ["interrupted"], "b": ["interrupted"], "c": []}


def test_invalid_gpu_list_starts_nothing(gpu_workspace, fake_nvml):
    gpu_workspace.write_manifest({"a": {}})
    assert "GPU '7'" in gpu_workspace.run_command(*RUN[:-1], "0,7", expected_status=2)
    assert get_starts_by_gpu(fake_nvml) == [[], []]


def test_retry_uses_the_gpu_of_the_previous_run(gpu_workspace, fake_nvml):
    gpu_workspace.write_manifest({"a": {"max_attempts": 1, "set": {"error_1": "a bug"}}})
    gpu_workspace.run_command("run", "skills.yaml", "--gpus", "1", expected_status=1)
    gpu_workspace.run_command("retry")
    assert get_starts_by_gpu(fake_nvml) == [[], ["a", "a"]]
