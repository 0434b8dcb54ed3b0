"""A policy directory's `contract.json`: what the ONNX's input and output mean."""

from typing import Literal

from orchestrator.state.record import Record, RecordPart

Role = Literal["reading", "command", "last_action", "clock"]


class ObservationTerm(RecordPart):
    group: str
    name: str
    role: Role = "reading"
    """A clock is a term that changes with the time since the episode began."""
    offset: list[float] | None = None
    """Of joint angles, the default pose that they are measured from, where it is known."""
    size: int
    """With its history."""
    history: int
    """Frames, oldest first; 0 for the current one alone."""
    scale: list[float]
    clip: list[float | None] | None
    """Applied before `scale`. None in place of a bound leaves that side open."""
    filter_weight: float | None = None
    """Of a command, the weight of the new value in a low-pass filter that precedes the policy."""
    rate_limit: float | None = None
    """Of a command, the largest change of its first element per second, after that filter."""


class ActionTerm(RecordPart):
    name: str
    kind: str
    targets: list[str]
    scale: list[float]
    offset: list[float]
    """A target is `offset + scale * action`."""
    clip: list[list[float | None]] | None = None
    """Bounds on each target."""
    nominal_voltage: float | None = None
    """If set, `scale` is multiplied by this / the battery's voltage."""
    filter_weights: list[float] | None = None
    """For each target, the weight of the new value in a low-pass filter."""
    firmware_gains: list[float] | None = None
    """The servos' position gains that the policy was trained with."""


class Contract(Record):
    control_hz: float
    observations: list[ObservationTerm]
    actions: list[ActionTerm]
    """Both in the order of the ONNX's vectors."""
    clip_actions: float | None
    """Applied to the ONNX's output before anything else."""
