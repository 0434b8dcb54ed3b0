"""The deploy-side module, on two synthetic policies of different widths."""

import json
import subprocess
import sys

import numpy as np
import pytest
from onnx.helper import make_node
from support.onnx_graphs import make_tensor_info, save_graph

from orchestrator import handover as module
from orchestrator.handover import Handover, Mismatch, Policy, PolicyFolder

UPRIGHT = {"projected_gravity": [0, 0, -1], "base_ang_vel": [0, 0, 0], "joint_pos": [0.1, 0]}
FALLEN = UPRIGHT | {"projected_gravity": [1, 0, 0], "joint_pos": [0.7, -0.4]}
CLOCKS = {"phase": lambda seconds: [seconds]}


def make_term(name, size, role="reading", **overrides):
    defaults = {"history": 0, "scale": [1], "clip": None, "offset": None}
    return {"name": name, "size": size, "role": role} | defaults | overrides


def write_policy(path, terms, width=None, hz=50, **action):
    """A linear policy with a recurrent sum, in which every input matters."""
    path.mkdir()
    width = width or sum(each["size"] for each in terms)
    nodes = [make_node("MatMul", ["obs", "gains"], ["now"])]
    nodes += [make_node("Add", ["now", "h_in"], ["actions"]), make_node("Tanh", ["now"], ["h_out"])]
    ports = (
        [make_tensor_info("obs", 1, width), make_tensor_info("h_in", 1, 2)],
        [make_tensor_info("actions", 1, 2), make_tensor_info("h_out", 1, 2)],
    )
    gains = np.random.default_rng(width).uniform(0.05, 0.2, (width, 2))
    save_graph(path / "policy.onnx", nodes, *ports, gains=gains)
    defaults = {"kind": "JointPositionAction", "targets": ["hip", "knee"], "clip": None}
    actions = [defaults | {"scale": [1, 1], "offset": [0, 0]} | action]
    contract = {"control_hz": hz, "observations": terms, "actions": actions, "clip_actions": None}
    (path / "contract.json").write_text(json.dumps(contract))
    return PolicyFolder(path)


BASE_TERMS = [
    make_term("projected_gravity", 3),
    make_term("base_ang_vel", 3),
    make_term("actions", 2, "last_action"),
]
NARROW = [*BASE_TERMS, make_term("joint_pos", 2, offset=[0, 0]), make_term("twist", 3, "command")]
WIDE = [
    *NARROW[:3],
    make_term("joint_pos", 6, history=3, offset=[0, 0]),
    NARROW[4],
    make_term("phase", 1, "clock"),
]


@pytest.fixture(params=["the walker is wide", "the recovery is wide"])
def pair(request, tmp_path):
    folders = [
        write_policy(tmp_path / "wide", WIDE),
        write_policy(tmp_path / "narrow", NARROW, scale=[2, 3]),
    ]
    return folders if "walker" in request.param else folders[::-1]


def run_steps(handover, readings, steps):
    return [handover.step(readings) for _ in range(steps)]


def differs_from_fresh_policies(pair):
    """Falls twice. After each switch, the policy must act as one that was just loaded."""
    handover, differences = Handover(*pair, CLOCKS), []
    for readings in (FALLEN, UPRIGHT) * 2:
        handover.command("twist", [0.3, 0, 0])
        run_steps(
            handover, FALLEN if handover.recovering else UPRIGHT | {"joint_pos": [0.2, 0.2]}, 5
        )
        before = handover.recovering
        while handover.recovering == before:
            first = handover.step(readings)
        fresh = Policy(pair[handover.recovering], CLOCKS)
        actual = [first, *run_steps(handover, readings, 2)]
        differences.append(not np.allclose(actual, [fresh.act(readings) for _ in actual]))
    return any(differences)


def test_each_switch_resets_its_policy(pair):
    assert not differs_from_fresh_policies(pair)


@pytest.mark.parametrize(
    "kept", ["history", "step_count", "last_action", "commands", "recurrent_state"]
)
def test_state_that_outlived_a_switch_would_be_caught(tmp_path, monkeypatch, kept):
    pair, reset = (
        (write_policy(tmp_path / "wide", WIDE), write_policy(tmp_path / "narrow", NARROW)),
        Policy.reset,
    )

    def partial_reset(self):
        old = {name: value for name, value in vars(self).items() if name == kept}
        reset(self)
        vars(self).update(old)

    monkeypatch.setattr(Policy, "reset", partial_reset)
    assert differs_from_fresh_policies(pair)


def test_it_switches_with_hysteresis_and_only_after_a_stable_stand(pair):
    handover = Handover(*pair, CLOCKS)
    leaning = UPRIGHT | {"projected_gravity": [0.5, 0, -0.87]}
    seated, wobbling = UPRIGHT | {"joint_pos": [1, 1]}, UPRIGHT | {"base_ang_vel": [3, 0, 0]}
    for readings, steps, recovering in (
        *[(leaning, 99, False), (FALLEN, 2, False), (UPRIGHT, 1, False), (FALLEN, 3, True)],
        *[(leaning, 99, True), (seated, 99, True), (UPRIGHT, 24, True), (wobbling, 1, True)],
        *[(UPRIGHT, 24, True), (UPRIGHT, 1, False)],
    ):
        run_steps(handover, readings, steps)
        assert handover.recovering == recovering


def test_the_recovery_sees_the_joints_from_its_own_default_pose(tmp_path):
    other = write_policy(
        tmp_path / "other", [*BASE_TERMS, make_term("joint_pos", 2, offset=[0.5, 0.1])]
    )
    handover = Handover(write_policy(tmp_path / "walk", NARROW), other)
    expected = Policy(other, {}).act(FALLEN | {"joint_pos": [0.2, -0.5]})
    assert np.allclose(run_steps(handover, FALLEN, 3)[-1], expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"hz": 100}, "the control rate"),
        ({"targets": ["knee", "hip"]}, "the joints or their order"),
        ({"kind": "JointEffortAction"}, "position targets"),
        ({"width": 5}, r"its contract has \(13, 2\)"),
        ({"terms": [make_term("base_ang_vel", 2)]}, "the size of base_ang_vel"),
        ({"terms": [make_term("joint_pos", 2)]}, "known zero"),
        ({"terms": WIDE}, "needs a clock for phase"),
    ],
)
def test_a_mismatch_is_rejected_by_name(tmp_path, keys, message):
    with pytest.raises(Mismatch, match=message):
        other = write_policy(tmp_path / "other", **{"terms": NARROW} | keys)
        Handover(write_policy(tmp_path / "walk", NARROW), other)


def test_a_bad_reading_or_command_never_reaches_the_joints(pair):
    handover = Handover(*pair, CLOCKS)
    for joints in ([0], [0, np.nan], ()):
        with pytest.raises(Mismatch, match="joint_pos must be 2 finite values"):
            handover.step(UPRIGHT | {"joint_pos": joints})
    with pytest.raises(Mismatch, match="twist"):
        handover.command("twsit", [0, 0, 0])


def test_the_file_runs_on_its_own():
    code = f"import runpy, sys; runpy.run_path({module.__file__!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"orchestrator", "pydantic", "torch", "mjlab"} & set(loaded)


def test_targets_are_filtered_across_a_switch_and_scaled_by_the_battery(tmp_path):
    runtime = {"kind": "FilteredJointPositionAction", "filter_weights": [0.7, 0.5]}
    runtime |= {"nominal_voltage": 7.4, "offset": [0.1, 0.2]}
    pair = [write_policy(tmp_path / name, NARROW, **runtime) for name in ("walk", "recovery")]
    nominal = Handover(*pair)
    discharged = Handover(*pair)
    expected = np.array([0.1, 0.2])
    for readings in (UPRIGHT, *[FALLEN] * 4):
        nominal.step(readings)
        target = (nominal.unfiltered_targets - [0.1, 0.2]) * 7.4 / 6.5 + [0.1, 0.2]
        expected += (target - expected) * [0.7, 0.5]
        assert np.allclose(discharged.step(readings, battery_voltage=6.5), expected)
    assert discharged.recovering
    with pytest.raises(Mismatch, match="battery_voltage=0"):
        discharged.step(UPRIGHT, battery_voltage=0)


def test_a_command_passes_through_its_filter_and_rate_limit(tmp_path):
    twist = make_term("twist", 3, "command", filter_weight=0.2, rate_limit=1.0)
    files = write_policy(tmp_path / "walk", [*NARROW[:4], twist])
    handover = Handover(files, files)
    handover.command("twist", [0.5, 0, 1])
    run_steps(handover, UPRIGHT, 2)
    assert np.allclose(handover.walk.filtered_commands["twist"], [0.04, 0, 0.36])
