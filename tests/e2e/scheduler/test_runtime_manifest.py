from support.workspace import read_json


def test_malformed_published_manifest_is_reported_and_stops_nothing(fake_workspace):
    content = '{"name": '
    fake_workspace.write_manifest({"walk": {}})
    fake_workspace.run_command()
    policy_directory = fake_workspace.get_policy_directory("walk")
    (policy_directory / "manifest.json").write_text(content)
    fake_workspace.write_manifest({"walk": {"eval": True}, "next": {}})
    output = fake_workspace.run_command()
    assert f"{policy_directory / 'manifest.json'} was skipped" in output
    assert "Finished: 2 done (1 weak)" in output
    assert (policy_directory / "manifest.json").read_text() == content
    assert read_json(policy_directory / "evaluation.json")["verdict"] == "weak"
