"""A fake NVML, backed by a JSON file that a test edits while the queue runs."""

import json
from types import SimpleNamespace

import pynvml

GIB = 2**30


def set_nvml_state(path, **changes):
    state = json.loads(path.read_text()) if path.exists() else {}
    path.with_suffix(".new").write_text(json.dumps(state | changes))
    path.with_suffix(".new").replace(path)


def install_fake_nvml(path, set_attribute=setattr):
    def read_state():
        state = json.loads(path.read_text())
        if state.get("error"):
            raise pynvml.NVMLError(getattr(pynvml, f"NVML_ERROR_{state['error']}"))
        return state

    def get_handle_by_uuid(uuid):
        if uuid not in read_state()["uuids"]:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        if uuid in read_state().get("lost", []):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
        return uuid

    def get_handle_by_index(index):
        if index >= len(read_state()["uuids"]):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
        return read_state()["uuids"][index]

    def make_query(name, get_value):
        def query(*_):
            if name in read_state().get("unsupported", []):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return get_value()

        return query

    def get_memory():
        used_gib = read_state().get("used_gib", 0)
        path.with_name(f"read-{used_gib}-gib").touch()  # Lets a test wait for this reading.
        return SimpleNamespace(used=used_gib * GIB, total=24 * GIB)

    functions = {
        "nvmlInit": read_state,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(read_state()["uuids"]),
        "nvmlDeviceGetHandleByIndex": get_handle_by_index,
        "nvmlDeviceGetHandleByUUID": get_handle_by_uuid,
        "nvmlDeviceGetUUID": lambda handle: handle,
        "nvmlDeviceGetIndex": lambda handle: read_state()["uuids"].index(handle),
        "nvmlDeviceGetName": lambda handle: "Fake RTX",
        "nvmlDeviceGetMemoryInfo": make_query("memory", get_memory),
        "nvmlDeviceGetUtilizationRates": make_query("load", lambda: SimpleNamespace(gpu=87)),
        "nvmlDeviceGetTemperature": make_query("temperature", lambda: 61),
    }
    for name, function in functions.items():
        set_attribute(pynvml, name, function)


def use_fake_gpus(workspace, state_path):
    del workspace.env["CUDA_VISIBLE_DEVICES"]
    workspace.env |= {
        "FAKE_NVML_STATE": str(state_path),
        "FAKE_DEVICE_DIRECTORY": str(state_path.parent),
    }
    return workspace
