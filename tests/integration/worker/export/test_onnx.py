def test_metadata_attached_by_the_runner_is_kept_and_not_repeated(tmp_path):
    import onnx

    from orchestrator.worker.export.onnx import add_missing_metadata

    path = tmp_path / "policy.onnx"
    model = onnx.helper.make_model(onnx.helper.make_graph([], "empty", [], []))
    onnx.helper.set_model_props(model, {"joint_names": "from the runner"})
    onnx.save(model, path)

    add_missing_metadata(path, {"joint_names": ["hip"], "run_path": "local"})

    onnx.checker.check_model(path)
    metadata = [(entry.key, entry.value) for entry in onnx.load(path).metadata_props]
    assert metadata == [("joint_names", "from the runner"), ("run_path", "local")]


def test_observation_inputs_concatenate_flat_groups_and_omit_recurrent_state():
    from types import SimpleNamespace

    import torch
    from tensordict import TensorDict

    from orchestrator.worker.export.onnx import build_observation_inputs

    specs = [SimpleNamespace(name=name) for name in ("obs", "camera", "h_in")]
    session = SimpleNamespace(get_inputs=lambda: specs)
    groups = {
        "actor": torch.tensor([[1.0], [2.0]]),
        "command": torch.tensor([[3.0], [4.0]]),
        "camera": torch.ones(2, 1, 4, 4, dtype=torch.uint8),
    }

    for observations in (groups, TensorDict(groups, batch_size=[2])):
        inputs = build_observation_inputs(session, observations, ["command", "actor"])
        assert list(inputs) == ["obs", "camera"]
        assert inputs["obs"].tolist() == [[3, 1], [4, 2]]
        assert (inputs["camera"].shape, inputs["camera"].dtype) == ((2, 1, 4, 4), "float32")
        assert build_observation_inputs(session, observations, [])["obs"].shape == (2, 0)
