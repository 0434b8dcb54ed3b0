import os

import pytest
from support.fakes.fake_nvml import install_fake_nvml, set_nvml_state

from orchestrator.errors import UserError
from orchestrator.state.paths import Workspace
from orchestrator.state.workspace import KnownGpu
from orchestrator.system import device


@pytest.fixture
def select_gpu(fake_nvml, tmp_path, monkeypatch):
    install_fake_nvml(fake_nvml, monkeypatch.setattr)
    monkeypatch.setattr(device, "PCI_DEVICES", tmp_path / "pci")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return lambda requested=None: device.select_gpu(Workspace(tmp_path), requested)


@pytest.mark.parametrize("visible", ["1", "1,0", "GPU-second"])
def test_cuda_visible_devices_selects_the_gpu(select_gpu, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert select_gpu().uuid.startswith("GPU-second")


@pytest.mark.parametrize("visible", ["", "-1"])
def test_hidden_gpus_select_the_cpu_unless_cuda_is_requested(select_gpu, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert select_gpu() is None
    assert select_gpu("cuda").name == "Fake RTX"


def test_missing_driver_selects_the_cpu_only_without_nvidia_hardware(
    select_gpu, fake_nvml, tmp_path
):
    set_nvml_state(fake_nvml, error="LIBRARY_NOT_FOUND")
    assert select_gpu() is None
    pci_device = tmp_path / "pci" / "0000:01:00.0"
    pci_device.mkdir(parents=True)
    (pci_device / "vendor").write_text("0x10de\n")
    (pci_device / "class").write_text("0x030000\n")
    with pytest.raises(UserError, match="has an NVIDIA GPU, but it cannot be used"):
        select_gpu()
    assert select_gpu("cpu") is None


def test_missing_known_gpu_is_an_error(select_gpu, fake_nvml, tmp_path):
    KnownGpu(uuid="GPU-old", name="Old RTX").write(Workspace(tmp_path).known_gpu)
    set_nvml_state(fake_nvml, uuids=[])
    with pytest.raises(UserError, match="Old RTX, which was not found"):
        select_gpu()


def test_unified_memory_and_unsupported_queries_are_not_errors(select_gpu, fake_nvml):
    set_nvml_state(fake_nvml, unsupported=["memory", "load"])
    reading = select_gpu().read()
    assert (reading.unified, reading.load, reading.temperature) == (True, None, 61)
    assert reading.total == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.usefixtures("select_gpu")
@pytest.mark.parametrize(
    ("visible", "raw_value", "message"),
    [
        ("", "0,7", "GPU '7' cannot be used"),
        ("", "0,GPU-first", "GPU 0 twice"),
        ("", ",", "such as"),
        ("1", "0,1", "has no GPU 1"),
    ],
)
def test_invalid_gpu_list_is_rejected(monkeypatch, visible, raw_value, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(UserError, match=message):
        device.parse_gpu_list(raw_value)


@pytest.mark.usefixtures("select_gpu")
def test_gpu_indices_are_relative_to_cuda_visible_devices(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert [gpu.label for gpu in device.parse_gpu_list("0")] == ["GPU 1"]
