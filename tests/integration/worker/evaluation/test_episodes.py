"""Running and scoring episodes on a simulated Cartpole."""

import math

import pytest
import torch
from mjlab.managers.metrics_manager import MetricsTermCfg
from mjlab.managers.termination_manager import TerminationTermCfg
from support.evaluation import (
    BALANCING_GAINS,
    PUSHING_GAINS,
    never_fail,
    remove_success_test,
    use_single_case,
)

from orchestrator.worker.errors import ConfigError
from retry_policies import Remedies

pytestmark = pytest.mark.slow


def get_tilt(env):
    return env.scene["cartpole"].data.joint_pos[:, 1].rad2deg().abs()


def test_controller_passes_and_zero_action_fails(evaluate, policy_paths):
    result = evaluate(BALANCING_GAINS)
    assert (result.verdict, result.reasons, result.broken_test) == ("passed", [], False)
    assert [(c.name, c.episodes, c.passed, c.zero_action_passed) for c in result.cases] == [
        ("upright", 4, 4, 0),
        ("leaning", 4, 4, 0),
    ]
    assert (result.physics, result.iterations, result.pass_rate) == ("native", 7, 0.9)
    assert result.measures["success"] == result.measures["termination/time_out"] == 1
    assert result.measures["return"] > result.zero_action_measures["return"]
    assert not policy_paths.gif.exists()


def test_terminated_episode_fails_and_its_trace_freezes(evaluate):
    traces = []

    def ends_tilted(trace):
        traces.append(trace)
        return trace["tilt"][-1] > 10

    def edit(cfg):
        use_single_case(criteria={"ends tilted": ends_tilted})(cfg)
        cfg.terminations["fell"] = TerminationTermCfg(func=lambda env: get_tilt(env) > 60)

    result = evaluate(PUSHING_GAINS, edit)
    assert result.verdict == "weak"
    assert result.cases[0].failures == {"ends early by fell": 4, "ends tilted": 4}
    assert result.reasons[0] == "only: ends early by fell in 4 of 4"
    assert result.measures["termination/fell"] == 1
    steps = math.ceil(result.measures["episode_length"])
    tilts = traces[0]["tilt"][:, 0]
    assert steps < 10 and len(tilts) == 40
    assert (tilts[steps:] == tilts[-1]).all() and 10 < tilts[-1] <= 60


def test_success_test_is_broken_if_zero_action_passes(evaluate):
    result = evaluate(BALANCING_GAINS, use_single_case())
    assert (result.verdict, result.broken_test) == ("weak", True)
    assert result.reasons == ["the success test is broken: the zero action passes it"]


def test_case_calls_hooks_in_order_and_ignores_timeout(evaluate):
    calls, traces = [], []

    def hold(env):
        calls.append("hold")
        return torch.full((env.num_envs, 1), 0.25)

    def edit(cfg):
        cfg.episode_length_s = 0.05
        use_single_case(
            record=lambda env: {"tilt": get_tilt(env), "steps": env.episode_length_buf},
            seconds=0.15,
            settle=0.1,
            start=lambda env: calls.append(("start", env.common_step_counter)),
            hold=hold,
            drive=lambda env, time: calls.append(round(time, 3)),
            criteria={"never": lambda trace: traces.append(trace) or never_fail(trace)},
        )(cfg)

    result = evaluate(BALANCING_GAINS, edit, env_steps=4800)
    assert calls == [("start", 4800), 0, "hold", "hold", 0.05, 0.1, 0.15]
    assert traces[0]["time"].tolist() == pytest.approx([0.05, 0.1, 0.15])
    assert traces[0]["steps"][:, 0].tolist() == [3, 4, 5]
    assert result.measures["episode_length"] == 3


def test_task_without_rules_has_measures_and_no_verdict(evaluate):
    sizes = set()

    def measure_effort(env):
        sizes.add(env.num_envs)
        return env.action_manager.action[:, 0].abs()

    def edit(cfg):
        remove_success_test(cfg)
        cfg.metrics["effort"] = MetricsTermCfg(func=measure_effort)

    result = evaluate(PUSHING_GAINS, edit, episodes=5, remedies=Remedies(3))
    assert (result.verdict, result.reasons, result.cases) == (None, [], [])
    assert result.measures["episode_length"] == 40
    assert result.measures["termination/time_out"] == 1
    assert result.measures["metric/effort"] > 0.3
    assert result.zero_action_measures["metric/effort"] == 0
    assert max(sizes) == 3


def test_seed_determines_episodes(evaluate):
    first, again, other = (
        evaluate(BALANCING_GAINS, remove_success_test, seed=s).measures for s in (1, 1, 2)
    )
    assert first == again != other


def test_accept_decides_verdict_without_success_test(evaluate):
    assert evaluate(BALANCING_GAINS, remove_success_test, {"return": ">= 1.8"}).verdict == "passed"
    weak = evaluate(PUSHING_GAINS, remove_success_test, {"return": ">= 1.8"})
    assert weak.verdict == "weak"
    assert weak.reasons == [f"return is {weak.measures['return']:.4g}, not >= 1.8"]


def test_unknown_measure_error_suggests_closest_name(evaluate):
    with pytest.raises(ConfigError, match=r"'success/leening'; did you mean 'success/leaning'\?"):
        evaluate(BALANCING_GAINS, accept={"success/leening": ">= 0.5"})


def test_non_finite_actions_fail(evaluate):
    result = evaluate((math.nan,) * 5, remove_success_test, {"episode_length": "< 10"})
    assert (result.verdict, result.reasons) == ("weak", ["episode_length is not finite"])
    assert result.measures == {}


def test_non_finite_record_fails_without_a_failed_criterion(evaluate):
    edit = use_single_case(
        record=lambda env: {"tilt": get_tilt(env) * math.nan},
        criteria={"tilts": lambda trace: (trace["tilt"] > 30).any(0)},
    )
    assert evaluate(BALANCING_GAINS, edit).cases[0].failures == {
        "reaches values that are not finite": 4
    }


def test_verdict_only_stops_at_first_failed_case_and_renders_nothing(evaluate, policy_paths):
    weak = evaluate(PUSHING_GAINS, frames=5, verdict_only=True)
    assert (weak.verdict, [case.name for case in weak.cases]) == ("weak", ["upright"])
    assert weak.zero_action_measures == {} and not policy_paths.gif.exists()
    passing = evaluate(BALANCING_GAINS, verdict_only=True)
    assert (passing.verdict, passing.zero_action_measures["success"]) == ("passed", 0)
    assert evaluate(BALANCING_GAINS, use_single_case(), verdict_only=True).broken_test


def test_falls_back_to_warp_if_record_reads_unsupported_field(evaluate):
    edit = use_single_case(
        record=lambda env: {"tilt": get_tilt(env) + env.sim.data.nacon[0]},
        seconds=0.1,
    )
    assert evaluate(BALANCING_GAINS, edit, episodes=1).physics == "warp"


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"criteria": {"x": lambda t: t["tlit"]}}, "criterion 'x' raised KeyError: 'tlit'"),
        ({"criteria": {"x": lambda t: t["tilt"] > 1}}, r"shape \[8\], .* got shape \[40, 8\]"),
        ({"criteria": {"x": lambda t: t["tilt"][0]}}, "is torch.float32; expected bool"),
        ({"seconds": 0.01}, "case 'only' is shorter than one control step"),
        ({"record": lambda env: {"tilt": 1.0}}, "record 'tilt' must be a tensor"),
        ({"settle": 0.1, "hold": lambda env: 0}, r"hold must be a tensor of shape \[8, 1\]"),
    ],
)
def test_invalid_case_error_names_the_cause(evaluate, case, message):
    with pytest.raises(ConfigError, match=message):
        evaluate(BALANCING_GAINS, use_single_case(**case))


def test_onnx_input_shape_mismatch_is_rejected(evaluate):
    with pytest.raises(ConfigError, match=r"'obs' has shape \[3\] in the ONNX and \[5\] in"):
        evaluate((0, 0, 0))
