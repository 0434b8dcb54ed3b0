"""Walk with one exported policy, get up with another, and switch between them.

This file needs only NumPy and onnxruntime, and may be copied to a robot on its own.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

Readings = Mapping[str, ArrayLike]
"""By observation term name: its current value, before clip, scale and history."""
Clocks = Mapping[str, Callable[[float], ArrayLike]]
"""By the name of a time-dependent term: its value as a function of the seconds since a switch."""

_SWITCHING_TERMS = ("projected_gravity", "base_ang_vel", "joint_pos")
_POSITION_ACTIONS = (["JointPositionAction"], ["FilteredJointPositionAction"])


class Mismatch(ValueError):
    """The policies do not fit each other, their contracts or their inputs."""


class PolicyFolder:
    """A `policy.onnx` with its `contract.json`. It has no state, so robots may share one."""

    def __init__(self, folder: str | Path, name: str | None = None) -> None:
        directory = Path(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.name = name or directory.name
        self.contract = json.loads((directory / "contract.json").read_bytes())
        self.session = onnxruntime.InferenceSession(
            (directory / "policy.onnx").read_bytes(), options, providers=["CPUExecutionProvider"]
        )
        self.terms = {term["name"]: term for term in self.contract["observations"]}
        self.inputs = {port.name: port.shape for port in self.session.get_inputs()}
        self.outputs = {port.name: port.shape for port in self.session.get_outputs()}
        self.action = self.contract["actions"][0]
        if [term["kind"] for term in self.contract["actions"]] not in _POSITION_ACTIONS:
            raise Mismatch(f"{self.name} does not act by joint position targets alone")
        described = sum(term["size"] for term in self.terms.values()), len(self.action["targets"])
        exported = self.inputs.get("obs", [0])[-1], self.outputs["actions"][-1]
        if described != exported:
            raise Mismatch(
                f"{self.name}: its contract has {described} inputs and actions, its ONNX {exported}"
            )

    def get_term_sizes(self, role: str) -> dict[str, int]:
        """Return the size of one frame of each observation term that has this role."""
        terms = (term for term in self.terms.values() if term["role"] == role)
        return {term["name"]: term["size"] // max(1, term["history"]) for term in terms}


class Policy:
    """One policy with its state: history, clock, last action, commands and recurrent state."""

    def __init__(self, files: PolicyFolder, clocks: Clocks) -> None:
        if missing := files.get_term_sizes("clock").keys() - clocks.keys():
            raise Mismatch(f"{files.name} needs a clock for {', '.join(sorted(missing))}")
        self.files = files
        self.clocks = clocks
        self.reset()

    def reset(self) -> None:
        """Return to the state of a policy that has just been loaded."""
        command_sizes = self.files.get_term_sizes("command")
        self.step_count = 0
        self.last_action = np.zeros(len(self.files.action["targets"]))
        self.commands = {name: np.zeros(size) for name, size in command_sizes.items()}
        self.filtered_commands = dict(self.commands)
        self.history: dict[str, list[np.ndarray]] = {}
        self.recurrent_state = {
            name: np.zeros(shape, np.float32)
            for name, shape in self.files.inputs.items()
            if name.endswith("_in")
        }

    def act(self, readings: Readings, battery_voltage: float | None = None) -> np.ndarray:
        """Return the unfiltered joint targets."""
        files = self.files
        frames = [self._observe_term(term, readings) for term in files.terms.values()]
        feed = {"obs": np.concatenate(frames, dtype=np.float32)[None], **self.recurrent_state}
        if "time_step" in files.inputs:
            feed["time_step"] = np.full((1, 1), self.step_count, np.float32)
        outputs = dict(zip(files.outputs, files.session.run(None, feed), strict=True))
        self.recurrent_state = {
            name: outputs[name.removesuffix("_in") + "_out"] for name in self.recurrent_state
        }
        action_limit = files.contract["clip_actions"] or math.inf
        self.last_action = outputs["actions"][0].clip(-action_limit, action_limit)
        self.step_count += 1
        offsets = self.last_action * files.action["scale"]
        if battery_voltage and files.action.get("nominal_voltage"):
            offsets *= files.action["nominal_voltage"] / battery_voltage
        return _clip_values(files.action["offset"] + offsets, files.action["clip"])

    def _observe_term(self, term: dict[str, Any], readings: Readings) -> np.ndarray:
        name = term["name"]
        if term["role"] == "clock":
            value = self.clocks[name](self.step_count / self.files.contract["control_hz"])
        elif term["role"] == "command":
            value = self._filter_command(name)
        elif term["role"] == "last_action":
            value = self.last_action
        else:
            value = readings[name]
        frame = _clip_values(np.ravel(value), term["clip"]) * term["scale"]
        # As in mjlab, a history starts filled with its first frame.
        previous = self.history.get(name) or [frame] * max(1, term["history"])
        self.history[name] = [*previous[1:], frame]
        return np.concatenate(self.history[name])

    def _filter_command(self, name: str) -> np.ndarray:
        term = self.files.terms[name]
        previous = self.filtered_commands[name]
        change = (self.commands[name] - previous) * (term.get("filter_weight") or 1)
        max_change = (term.get("rate_limit") or math.inf) / self.files.contract["control_hz"]
        change[0] = np.clip(change[0], -max_change, max_change)
        self.filtered_commands[name] = previous + change
        return self.filtered_commands[name]


@dataclass(frozen=True)
class Switching:
    """The conditions for a switch in each direction."""

    fallen_degrees: float = 50
    fallen_seconds: float = 0.06
    """The recovery takes over once the tilt has exceeded `fallen_degrees` for this long."""
    stable_degrees: float = 15
    stable_spin: float = 1.5
    """The trunk's angular speed in rad/s."""
    stable_pose: float = 0.35
    """The joints' RMS distance from the walker's default, in rad. A seated trunk is upright too."""
    dwell_seconds: float = 0.5
    """The walker takes over once the stand has been stable for this long."""

    def __post_init__(self) -> None:
        if self.stable_degrees >= self.fallen_degrees:
            raise ValueError(
                f"stable_degrees={self.stable_degrees} must be below "
                f"fallen_degrees={self.fallen_degrees}"
            )


class Handover:
    """Runs the walker, and the recovery policy from a fall until a stable stand."""

    def __init__(
        self,
        walk: PolicyFolder,
        recovery: PolicyFolder,
        clocks: Clocks | None = None,
        switching: Switching | None = None,
    ) -> None:
        _validate_pair(walk, recovery)
        self.walk = Policy(walk, clocks or {})
        self.recovery = Policy(recovery, clocks or {})
        self.switching = switching or Switching()
        self.joints: list[str] = walk.action["targets"]
        self.control_hz: float = walk.contract["control_hz"]
        self.readings = recovery.get_term_sizes("reading") | walk.get_term_sizes("reading")
        """The names and sizes of what `step` needs."""
        self.recovering = False
        self.unfiltered_targets = np.array(walk.action["offset"], float)
        self._targets = self.unfiltered_targets
        self._offset_differences = {
            name: np.subtract(walk.terms[name]["offset"], term["offset"])
            for name, term in recovery.terms.items()
            if term["offset"] and name in walk.terms
        }
        self._steps_with_condition = 0

    def command(self, name: str, values: ArrayLike) -> None:
        """Set a command of the walker until the next switch. It is ignored during a recovery."""
        sizes = self.walk.files.get_term_sizes("command")
        array = np.array(values, float)
        if array.shape != (sizes.get(name),) or not np.isfinite(array).all():
            raise Mismatch(f"the walker's commands are {sizes} finite values, not {name}: {array}")
        if not self.recovering:
            self.walk.commands[name] = array

    def step(self, readings: Readings, battery_voltage: float | None = None) -> np.ndarray:
        """Return one control step's joint targets, from readings as the walker defines them."""
        values = {name: np.ravel(readings.get(name, ())) for name in self.readings}
        for name, size in self.readings.items():
            if len(values[name]) != size or not np.isfinite(values[name]).all():
                raise Mismatch(f"the reading {name} must be {size} finite values: {values[name]}")
        if battery_voltage is not None and not 0 < battery_voltage < math.inf:
            raise Mismatch(f"battery_voltage={battery_voltage} must be positive and finite")
        self._update_switch(values)
        policy = self.walk
        if self.recovering:
            policy = self.recovery
            values |= {name: values[name] + d for name, d in self._offset_differences.items()}
        self.unfiltered_targets = policy.act(values, battery_voltage)
        # The filter's state outlasts a switch, so the targets do not jump.
        weights = np.array(policy.files.action.get("filter_weights") or 1.0)
        self._targets = weights * self.unfiltered_targets + (1 - weights) * self._targets
        return self._targets.copy()

    def _update_switch(self, values: dict[str, np.ndarray]) -> None:
        rules = self.switching
        gravity, angular_velocity, pose = (values[name] for name in _SWITCHING_TERMS)
        tilt = math.degrees(math.atan2(math.hypot(*gravity[:2]), -gravity[2]))
        if self.recovering:
            seconds = rules.dwell_seconds
            condition_holds = (
                tilt < rules.stable_degrees
                and np.linalg.norm(angular_velocity) < rules.stable_spin
                and np.sqrt(np.square(pose).mean()) < rules.stable_pose
            )
        else:
            seconds = rules.fallen_seconds
            condition_holds = tilt > rules.fallen_degrees
        self._steps_with_condition = self._steps_with_condition + 1 if condition_holds else 0
        if self._steps_with_condition >= max(1, round(seconds * self.control_hz)):
            self.recovering = not self.recovering
            self._steps_with_condition = 0
            self.walk.reset()
            self.recovery.reset()


def _clip_values(values: np.ndarray, bounds: ArrayLike | None) -> np.ndarray:
    """An open side is null in the JSON, and so NaN here."""
    if bounds is None:
        return values
    low, high = np.array(bounds, float).T
    return np.fmin(np.fmax(values, low), high)


def _validate_pair(walk: PolicyFolder, recovery: PolicyFolder) -> None:
    if missing := set(_SWITCHING_TERMS) - walk.get_term_sizes("reading").keys():
        raise Mismatch(f"{walk.name} does not observe {', '.join(sorted(missing))}")
    shared = walk.get_term_sizes("reading").keys() & recovery.terms.keys()

    def get_properties(policy: PolicyFolder) -> dict[str, object]:
        metadata = policy.session.get_modelmeta().custom_metadata_map
        sizes = policy.get_term_sizes("reading")
        return {
            "the control rate": policy.contract["control_hz"],
            "the joints or their order": policy.action["targets"],
            "the joints' stiffness": metadata.get("joint_stiffness"),
            "the joints' damping": metadata.get("joint_damping"),
            **{f"the size of {name}": sizes.get(name) for name in shared},
            **{f"whether {n} has a known zero": bool(policy.terms[n]["offset"]) for n in shared},
        }

    recovery_properties = get_properties(recovery)
    for name, value in get_properties(walk).items():
        if value != recovery_properties[name]:
            raise Mismatch(
                f"{walk.name} and {recovery.name} differ in {name}: "
                f"{value!s:.80} and {recovery_properties[name]!s:.80}"
            )
