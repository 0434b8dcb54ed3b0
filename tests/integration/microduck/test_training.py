"""The tasks as mjlab's own tools and the robot's runtime meet them."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import yaml
from integration.microduck.constants import BUDGETS, FLAT, HOME, SERVOS, TASKS

REPOSITORY = Path(__file__).parents[3]

pytestmark = pytest.mark.xdist_group("microduck")


@pytest.mark.parametrize("path", ["skills.yaml", "examples/microduck-upstream.yaml"])
def test_manifests_list_the_14_skills_with_their_budgets(path):
    manifest = yaml.safe_load((REPOSITORY / path).read_text())
    skills = [manifest["defaults"] | skill for skill in manifest["skills"]]
    assert {skill["name"]: (skill["iterations"], skill["num_envs"]) for skill in skills} == {
        task.lower(): (BUDGETS[task.split("-")[0]], 2048 if "Rough" in task else 4096)
        for task in TASKS
    }
    assert all(
        word in skill["task"].lower() for skill in skills for word in skill["name"].split("-")[:1]
    )


@pytest.mark.slow
def test_exactly_the_14_are_registered_and_their_curricula_end_within_budget(load_cfg):
    from mjlab.tasks.registry import list_tasks, load_rl_cfg

    assert {task for task in list_tasks() if task.startswith("Duck-")} == {
        f"Duck-{t}" for t in TASKS
    }
    for task in TASKS:
        budget = load_rl_cfg(f"Duck-{task}").max_iterations
        assert (
            0 < load_cfg(task).last_curriculum_iteration() < budget == BUDGETS[task.split("-")[0]]
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["VelStand-Rough", "Swizzle-Flat", "GroundPick-Flat", "BallKick-Flat"]
)
def test_config_survives_mjlabs_train_command(shipped_tasks, task, tmp_path):
    import mjlab
    import tyro
    from mjlab.scripts.train import TrainConfig
    from mjlab.utils.os import dump_yaml

    default = TrainConfig.from_task(f"Duck-{task}")
    flags = "--env.curriculum-scale 0.5 --agent.mirror True --env.starts.{} ((0,0.25),)"
    start = next(iter(default.env.starts))
    parsed = tyro.cli(
        TrainConfig, args=flags.format(start).split(), default=default, config=mjlab.TYRO_FLAGS
    )
    assert parsed.agent.mirror and parsed.env.starts[start] == ((0, 0.25),)
    assert parsed.env.last_curriculum_iteration() == default.env.last_curriculum_iteration() / 2
    parsed.env.curriculum_scale, parsed.env.starts = 1.0, default.env.starts
    assert parsed.env == default.env
    dump_yaml(tmp_path / "env.yaml", asdict(parsed.env))


def make_runner(harness, task, log_directory=None, **options):
    from mjlab.rl import RslRlVecEnvWrapper
    from mjlab.tasks.registry import load_rl_cfg, load_runner_cls

    agent = replace(load_rl_cfg(f"Duck-{task}"), logger="tensorboard", **options)
    agent.algorithm.schedule = "fixed"
    return load_runner_cls(f"Duck-{task}")(
        RslRlVecEnvWrapper(harness.env), asdict(agent), log_directory
    )


@pytest.mark.slow
def test_training_with_mirroring_exports_the_runtimes_onnx(make_harness, tmp_path):
    import onnxruntime

    from orchestrator.worker.export.contract import describe_contract

    runner = make_runner(
        make_harness("Rollers-Flat", 4), "Rollers-Flat", str(tmp_path), mirror=True, mirror_loss=2
    )
    runner.learn(1)
    symmetry = runner.alg.symmetry
    assert symmetry.use_data_augmentation and symmetry.use_mirror_loss
    assert symmetry.mirror_loss_coeff == 2
    session = onnxruntime.InferenceSession(next(tmp_path.glob("*.onnx")))
    ports = [(port.name, port.shape) for port in (*session.get_inputs(), *session.get_outputs())]
    assert ports == [("obs", [1, 61]), ("actions", [1, 14])]
    metadata = session.get_modelmeta().custom_metadata_map
    assert [name for name in metadata["joint_names"].split(",") if "wheel" not in name] == SERVOS
    assert metadata["joint_stiffness"].split(",") == [
        "0.596" if name.endswith(("hip_pitch", "knee", "neck_pitch")) else "0.554"
        for name in SERVOS
    ]
    assert (metadata["layout"], metadata["mouth"]) == ("legacy", "robot")

    contract = describe_contract(runner)
    (action,) = contract.actions
    assert action.scale == [0.8] * 14 and action.nominal_voltage == 7.4
    assert action.filter_weights == [0.7] * 5 + [0.5] * 4 + [0.7] * 5
    twist = next(term for term in contract.observations if term.name == "twist")
    assert (twist.filter_weight, twist.rate_limit) == (0.2, 1.0)


@pytest.mark.slow
def test_the_runner_does_not_hide_nan_advantages_from_the_nan_guard(get_harness):
    runner = make_runner(get_harness("SitStand-Flat"), "SitStand-Flat")
    runner.alg.storage.values[3, 0] = float("nan")
    runner.alg.compute_returns(runner.env.get_observations())
    assert runner.alg.storage.advantages.isnan().any()
    assert runner.alg.storage.returns[:, 1:].isfinite().all()


@pytest.mark.slow
def test_the_rate_anneals_from_the_last_stage_to_the_end_of_the_budget(get_harness):
    harness = get_harness("SitStand-Flat")
    optimizer, rates = make_runner(harness, "SitStand-Flat", anneal_to=0.25).alg.optimizer, []
    for iteration in (0, 3000, 5250, 7500):
        harness.env.common_step_counter = 24 * iteration
        optimizer.step()
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([1e-3, 1e-3, 5e-4, 2.5e-4])


@pytest.mark.slow
def test_a_one_footed_skill_rejects_mirroring(get_harness):
    with pytest.raises(ValueError, match=r"agent\.mirror"):
        make_runner(get_harness("BallKick-Flat"), "BallKick-Flat", mirror=True)


@pytest.mark.slow
@pytest.mark.parametrize("task", [task for task in FLAT if task != "BallKick-Flat"])
def test_mirrored_observations_are_those_of_the_mirrored_state(
    get_harness, import_duck_module, task
):
    import torch
    from tensordict import TensorDict

    twist = {"GroundPick-Flat": (0.1,), "SitStand-Flat": (1,)}.get(task)
    asymmetric = [angle + 0.02 * index for index, angle in enumerate(HOME)]
    image = (
        [-a for a in asymmetric[9:]]
        + asymmetric[5:7]
        + [-a for a in asymmetric[7:9] + asymmetric[:5]]
    )

    def observe(joints, side):
        harness = get_harness(task, start="home", twist=twist or (0.3, 0.2 * side, 0.4 * side))
        harness.commands["head"].pin(0.1, 0.2, 0.3 * side, 0.2 * side)
        harness.commands["body"].pin(1, 2 * side, 3, 4 * side, 5, 6 * side)
        harness.settle_commands()
        harness.step_to(joints, 10, 8 * side, 0.3, (0.1, 0.2 * side, 0.3), (side, 2, 3 * side))
        critic = torch.cat(list(harness.compute_raw_observations("critic").values()), dim=1)[:1]
        return harness, TensorDict({"actor": critic[:, :61], "critic": critic}, batch_size=[1])

    (_, original), (harness, mirrored) = observe(asymmetric, 1), observe(image, -1)
    actions = torch.tensor([asymmetric]) - torch.tensor(HOME)
    both, both_actions = import_duck_module("mdp.symmetry").MirrorAugmentation(harness.env)(
        None, original, actions
    )
    for group in ("actor", "critic"):
        expected = torch.cat((original[group], mirrored[group]))
        torch.testing.assert_close(both[group], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(both_actions[1], torch.tensor(image) - torch.tensor(HOME))


@pytest.mark.slow
def test_deploy_manifests_say_how_the_runtime_must_drive_each_skill(load_cfg):
    manifests = {task: json.loads(json.dumps(load_cfg(task).deploy_manifest())) for task in TASKS}
    kinds = {"GroundPick": "episodic", "BallKick": "episodic", "Roulade": "episodic"}
    encodings = {"GroundPick": "phase", "SitStand": "posture_flag"}
    claims = {"schema_version": 2, "model_api": 1, "obs_len": 61, "action_len": 14}
    claims["robot"] = {"model": "microduck", "hw_rev": 1, "servos": "xl330", "control_hz": 50}
    scales = {"Velocity": 0.9, "VelStand": 0.9, "Rollers": 0.8, "Swizzle": 0.8}
    for task, manifest in manifests.items():
        family = task.split("-")[0]
        assert manifest | claims == manifest and manifest["description"]
        assert manifest["action_scale"] == scales.get(family, 1.0)
        assert manifest["entry_pose"] == "standing"
        assert manifest["kind"] == (kinds | {"SitStand": "scripted"}).get(family, "perpetual")
        assert manifest["command"]["encoding"] == encodings.get(family, "constant")
        assert manifest["mode"] == ("roller" if family in ("Rollers", "Swizzle") else "walk")
        assert ("duration_s" in manifest) == (family in kinds)
    pick = manifests["GroundPick-Flat"]
    sit = manifests["SitStand-Flat"]
    assert (pick["slot"], sit["slot"]) == ("ground_pick", "sitstand")
    assert (sit["command"]["sit"], sit["command"]["stand"], sit["ramp_s"]) == (1, 0, 2)
    assert pick["command"]["end_phase"] == 0.7
    assert pick["duration_s"] == pick["command"]["period_s"] * pick["command"]["end_phase"]
