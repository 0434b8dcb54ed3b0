"""A real run keeps its contract, and is stale after an edit to any file that its task read."""

import importlib.util
from pathlib import Path

import pytest
from support.workspace import read_json

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("trained_contract")]

TASK = """
from pathlib import Path

import mujoco
from mjlab.tasks.registry import load_env_cfg, load_rl_cfg, register_mjlab_task

ASSETS = Path(__file__).parents[1] / "assets"
SCALE = 0.5

def load_spec():
    return mujoco.MjSpec.from_file(str(ASSETS / "robot.xml"))

cfg = load_env_cfg("Mjlab-Cartpole-Balance")
cfg.episode_length_s = float((ASSETS / "seconds.txt").read_text())
cfg.scene.entities["cartpole"].spec_fn = load_spec
cfg.actions["effort"].scale = SCALE
cfg.deploy_manifest = lambda: {"action_scale": SCALE}
register_mjlab_task("Scaled", cfg, cfg, load_rl_cfg("Mjlab-Cartpole-Balance"))
"""
OTHER_TASK = """
from pathlib import Path

(Path(__file__).parents[1] / "assets" / "unrelated.txt").read_text()
"""


@pytest.fixture(scope="module")
def trained(module_workspace):
    package = Path(importlib.util.find_spec("mjlab").origin).parent
    files = {
        "assets/robot.xml": '<mujoco><include file="parts.xml"/></mujoco>',
        "assets/parts.xml": (package / "tasks/cartpole/cartpole.xml").read_text(),
        "assets/seconds.txt": "1",
        "assets/unrelated.txt": "",
        "tasks/scaled.py": TASK,
        "tasks/other.py": OTHER_TASK,
    }
    (module_workspace.root / "assets").mkdir()
    for name, text in files.items():
        (module_workspace.root / name).write_text(text)
    module_workspace.write_manifest({"only": {"task": "Scaled"}})
    module_workspace.run_command()
    return module_workspace


@pytest.mark.parametrize(
    ("name", "expected"),
    [("robot.xml", True), ("parts.xml", True), ("seconds.txt", True), ("unrelated.txt", False)],
)
def test_edit_to_a_file_that_the_task_reads_makes_it_stale(trained, name, expected):
    path = trained.root / "assets" / name
    original = path.read_text()
    path.write_text(original + "\n")
    is_stale = trained.get_skills()["only"]["stale"]
    path.write_text(original)
    assert is_stale == expected


def test_export_after_an_action_scale_edit_keeps_the_trained_contract(trained):
    policy = trained.get_policy_directory("only")
    original = {name: (policy / name).read_bytes() for name in ("policy.onnx", "contract.json")}
    (trained.root / "tasks" / "scaled.py").write_text(TASK.replace("0.5", "2.0"))
    for path in list(trained.root.rglob("policy.onnx")):
        path.unlink()
    trained.write_manifest({"only": {"task": "Scaled", "eval": {"episodes": 1, "frames": 0}}})
    trained.run_command()

    assert {name: (policy / name).read_bytes() for name in original} == original
    assert read_json(policy / "contract.json")["actions"][0]["scale"] == [0.5]
    assert read_json(policy / "manifest.json")["action_scale"] == 0.5
    skill = trained.get_skills()["only"]
    assert (skill["state"], skill["stale"], skill["evaluation"]) == ("done", True, None)
    assert [attempt["start_iteration"] for attempt in skill["attempts"]] == [0, 3]
    assert "changed from 0.5 to 2.0" in skill["note"]
