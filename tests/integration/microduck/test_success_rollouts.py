"""The success tests on real physics: doing nothing fails them, and their cases start as named."""

import pytest
from integration.microduck.constants import FLAT, ROUGH

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]


def make_prepared_env(make_harness, task):
    def prepare(cfg):
        cfg.success_test()["prepare"](cfg)
        del cfg.terminations["time_out"]
        cfg.rewards.clear()  # No criterion may need them, and they are half of a step's time.

    env = make_harness(task, num_envs=4, edit=prepare).env
    return env, env.cfg.success_test()


def roll_out_zero_action(env, test, case, seconds=None):
    """Roll out the zero action as an evaluator would. Returns the trace and the actor's inputs."""
    import torch

    zeros, dt = torch.zeros(env.num_envs, 14), env.step_dt
    case["start"](env)
    case["drive"](env, 0.0)
    env.reset()
    for _ in range(round(case.get("settle", 0) / dt)):
        env.step(case["hold"](env) if "hold" in case else zeros)
    times = [dt * (step + 1) for step in range(round((seconds or case["seconds"]) / dt))]
    records, inputs = [], []
    for time in times:
        case["drive"](env, time)
        observations, _, terminated, truncated, _ = env.step(zeros)
        assert not (terminated | truncated).any()
        records.append({name: value.clone() for name, value in test["record"](env).items()})
        inputs.append(observations["actor"])
    trace = {name: torch.stack([record[name] for record in records]) for name in records[0]}
    return trace | {"time": torch.tensor(times)}, torch.stack(inputs)


@pytest.mark.parametrize("task", [*FLAT, "GroundPick-Rough"])
def test_the_zero_action_fails_every_case(make_harness, task):
    import torch

    env, test = make_prepared_env(make_harness, task)
    assert test["pass_rate"] == (0.8 if task in ROUGH else 0.9)
    cases = list(test["cases"].items())
    # VelStand's other cases are Velocity's.
    for name, case in cases[:2] if "VelStand" in task else cases:
        trace, _ = roll_out_zero_action(env, test, case)
        failed = torch.stack([criterion(trace) for criterion in case["criteria"].values()])
        # Servo friction holds the odd well-balanced robot upright, which "still" must accept.
        assert failed.any(0).sum() >= (2 if name == "still" else 4), name


def test_cases_start_settled_in_their_pose_with_the_final_randomization(make_harness):
    env, test = make_prepared_env(make_harness, "StandUp-Flat")
    for name, lean in (("face up", -1), ("seated", 0), ("face down", 1)):
        trace, _ = roll_out_zero_action(env, test, test["cases"][name], seconds=0.02)
        assert trace["gravity"][0, :, 0].tolist() == pytest.approx([lean] * 4, abs=0.2), name
        assert trace["velocity"].abs().max() < 0.03 and trace["body_contact"].all(), name
    trunk = env.sim.mj_model.body("robot/trunk")
    assert abs(env.sim.model.body_ipos[:, trunk.id].numpy() - trunk.ipos).max() > 0.008
    assert "interval" not in env.event_manager.available_modes


def test_pinned_commands_outlast_redraws_and_change_on_time(make_harness):
    env, test = make_prepared_env(make_harness, "SitStand-Flat")
    _, inputs = roll_out_zero_action(env, test, test["cases"]["stand, sit, stand"])
    assert inputs[:, 0, 48].tolist() == [0] * 199 + [1] * 200 + [0] * 201
    assert inputs[..., 49:].abs().max() == 0


def test_rough_tasks_have_the_flat_cases_at_a_pass_rate_of_80_percent(load_cfg):
    for task in ROUGH:
        rough = load_cfg(task).success_test()
        flat = load_cfg(task.replace("Rough", "Flat")).success_test()
        assert rough["pass_rate"] == 0.8 and list(rough["cases"]) == list(flat["cases"])


def test_the_push_and_head_cases_apply_their_disturbances(make_harness):
    env, test = make_prepared_env(make_harness, "Velocity-Flat")
    _, inputs = roll_out_zero_action(env, test, test["cases"]["head"], seconds=0.1)
    assert inputs[-1, :, 51:55].abs().flatten().tolist() == pytest.approx(
        [0.55, 0.55, 0.7, 0.155] * 4
    )
    for time, speed in ((1.98, 0), (2.0, 0.3), (7.0, 0.3)):
        env.sim.data.qvel[:] = 0
        test["cases"]["push"]["drive"](env, time)
        assert env.sim.data.qvel[:, :2].norm(dim=1).tolist() == pytest.approx([speed] * 4)
