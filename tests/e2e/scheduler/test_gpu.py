"""The real scheduler against a fake at the NVML boundary."""

from contextlib import closing
from pathlib import Path

from support.fakes.fake_nvml import GIB, set_nvml_state, use_fake_gpus
from support.workspace import FakeWorkerWorkspace, get_outcomes, read_json, wait_until

OUT_OF_MEMORY = "CUDA out of memory. Tried to allocate 2.00 GiB"


def test_oom_downgrades_the_job_after_its_memory_has_drained(fake_workspace, fake_nvml):
    script = {"hold_1": "go", "error_1": OUT_OF_MEMORY}
    use_fake_gpus(fake_workspace, fake_nvml).write_manifest(
        {"big": {"num_envs": 4096, "set": script}}
    )
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_pid("big")
    set_nvml_state(fake_nvml, used_gib=23)
    wait_until(fake_nvml.with_name("read-23-gib").exists)
    assert "Fake RTX  23.0 of 24.0 GiB · 87% load" in fake_workspace.run_command("status")
    (fake_workspace.root / "go").touch()
    wait_until((fake_workspace.get_attempt_directory("big") / "exit.json").exists)
    assert not fake_workspace.get_attempt_directory("big", 2).exists()
    set_nvml_state(fake_nvml, used_gib=0)
    fake_workspace.wait_for_exit(scheduler)
    first, second = fake_workspace.get_skills()["big"]["attempts"]
    assert (first["outcome"], second["outcome"], second["num_envs"]) == ("oom", "done", 2816)
    assert first["peak_gpu_memory"] == 23 * GIB
    assert read_json(fake_nvml)["uuids"][0] in Path(first["log"]).read_text()


def test_oom_caused_by_another_process_waits_and_keeps_the_env_count(fake_workspace, fake_nvml):
    set_nvml_state(fake_nvml, used_gib=20)
    use_fake_gpus(fake_workspace, fake_nvml).write_manifest(
        {"big": {"num_envs": 4096, "set": {"error_1": OUT_OF_MEMORY}}}
    )
    scheduler = fake_workspace.start_command()
    wait_until(lambda: "another process holds 20.0 GiB" in fake_workspace.get_wait_reason())
    set_nvml_state(fake_nvml, used_gib=0)
    fake_workspace.wait_for_exit(scheduler)
    skill = fake_workspace.get_skills()["big"]
    assert (get_outcomes(skill), skill["num_envs"]) == (["oom", "done"], 4096)


def test_gpu_loss_pauses_the_queue_and_fails_no_skill(fake_workspace, fake_nvml):
    script = {"hold_1": "go", "error_1": "CUDA error: unspecified launch failure"}
    use_fake_gpus(fake_workspace, fake_nvml).write_manifest(
        {"first": {"set": script, "max_attempts": 1}, "second": {}}
    )
    scheduler = fake_workspace.start_command()
    fake_workspace.wait_for_pid("first")
    set_nvml_state(fake_nvml, error="GPU_IS_LOST")
    (fake_workspace.root / "go").touch()
    wait_until(lambda: "Paused until the GPU is healthy" in fake_workspace.get_wait_reason())
    assert "Fake RTX does not answer" in fake_workspace.run_command("status")
    assert not fake_workspace.get_attempt_directory("second").exists()
    set_nvml_state(fake_nvml, error=None)
    fake_workspace.wait_for_exit(scheduler)
    assert fake_workspace.get_all_outcomes() == {"first": ["gpu_fault", "done"], "second": ["done"]}


def test_two_workspaces_alternate_on_one_gpu(fake_workspace, fake_nvml, tmp_path):
    with closing(FakeWorkerWorkspace(tmp_path / "other")) as other:
        use_fake_gpus(fake_workspace, fake_nvml).write_manifest(
            {"a1": {"set": {"hold_1": "go"}}, "a2": {}}
        )
        use_fake_gpus(other, fake_nvml).write_manifest({"b1": {}})
        first = fake_workspace.start_command()
        fake_workspace.wait_for_pid("a1")
        second = other.start_command()
        wait_until(lambda: "another queue is using the GPU" in other.get_wait_reason())
        (fake_workspace.root / "go").touch()
        fake_workspace.wait_for_exit(first)
        other.wait_for_exit(second)
    assert next(tmp_path.glob("device-*")).read_text().split() == ["a1", "b1", "a2"]
