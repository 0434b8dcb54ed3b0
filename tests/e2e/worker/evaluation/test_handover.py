from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from support.workspace import TestWorkspace, read_json

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("handover")]


@pytest.fixture(scope="module")
def go1s(tmp_path_factory):
    with closing(TestWorkspace(tmp_path_factory.mktemp("go1s"), "wide_go1.py")) as workspace:
        tasks = {"walk": "Mjlab-Velocity-Flat-Unitree-Go1", "wide": "Test-Wide-Go1"}
        skills = {name: {"task": task} for name, task in tasks.items()}
        skills["pole"] = {"task": "Mjlab-Cartpole-Balance"}
        small = {"enabled": False, "episodes": 2, "frames": 5, "size": "96x64"}
        workspace.write_manifest(skills, {"iterations": 1, "eval": small})
        workspace.run_command()
        yield workspace


def test_the_module_gives_the_targets_that_the_policy_gives_in_mjlab(go1s):
    from orchestrator.handover import Policy, PolicyFolder
    from orchestrator.worker.evaluation.onnx_policy import OnnxPolicy
    from orchestrator.worker.native import make_env
    from orchestrator.worker.tasks.builder import TaskConfig
    from orchestrator.worker.tasks.loader import import_task_file

    import_task_file(go1s.root / "tasks" / "wide_go1.py")
    config, folder = (
        TaskConfig.from_registry("Test-Wide-Go1"),
        PolicyFolder(go1s.get_policy_directory("wide")),
    )
    deployed = Policy(folder, {"phase": lambda seconds: np.sin(9 * seconds)})
    with closing(make_env(config.env)) as env:
        in_mjlab = OnnxPolicy(go1s.get_policy_directory("wide") / "policy.onnx", env, config.agent)
        observations, _ = env.reset()
        terms = {
            n: env.observation_manager.get_term_cfg("actor", n)
            for n in folder.get_term_sizes("reading")
        }
        for _ in range(10):
            deployed.commands["command"] = env.command_manager.get_command("twist")[0].numpy()
            targets = deployed.act(
                {n: t.func(env, **t.params)[0].numpy() for n, t in terms.items()}
            )
            observations = env.step(in_mjlab(observations, [0]))[0]
            expected = env.action_manager.get_term("joint_pos")._processed_actions[0]
            assert np.allclose(targets, expected, atol=1e-5)


def test_the_chain_is_judged_and_filmed_and_the_walkers_own_verdict_stays(go1s):
    output = go1s.run_command("eval", "walk", "--recovery", "wide")
    assert "handover: 0 of 2 pass" in output and "is not handed back in time" in output
    assert "is not knocked over" not in output
    gif = Image.open(output.splitlines()[-1].strip())
    assert gif.n_frames * gif.info["duration"] >= 15_000
    assert not read_json(go1s.get_policy_directory("walk") / "evaluation.json")


def test_a_recovery_that_does_not_fit_is_refused(go1s):
    assert "pole does not act by joint" in go1s.run_command(
        "eval", "walk", "--recovery", "pole", expected_status=1
    )
    assert "wide" in go1s.run_command("eval", "walk", "--recovery", "wied", expected_status=2)
    assert "needs the skill that walks" in go1s.run_command(
        "eval", "--recovery", "wide", expected_status=2
    )
