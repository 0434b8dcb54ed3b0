"""Reads a skill's marker, and tells a deleted, a manual and a damaged one apart."""

from dataclasses import dataclass
from typing import Literal

from orchestrator.state.marker import Marker
from orchestrator.state.paths import QueuePaths

MarkerFile = Literal["valid", "missing", "manual", "damaged"]


@dataclass(frozen=True)
class Artifacts:
    """A skill's published files."""

    marker: Marker | None = None
    """The record of the published policy. If the file is not valid, it comes from a copy."""
    marker_file: MarkerFile = "missing"
    """`manual` is a file that never was a record, as after `touch`."""
    policy_intact: bool = False


def read_artifacts(paths: QueuePaths, skill_name: str) -> Artifacts:
    """Read the marker, and verify the published ONNX against it."""
    path = paths.get_marker_path(skill_name)
    policy = paths.get_policy_paths(skill_name)
    if not (marker := Marker.read(path)):
        if replaced := Marker.read(paths.get_replaced_marker_path(skill_name)):
            return Artifacts(replaced, "damaged")  # Publishing is in progress, or was interrupted.
        marker = Marker.read(path)  # Publishing may have ended since the first read.
    if marker:
        return Artifacts(marker, "valid", marker.matches_hash(policy.onnx))
    try:
        content = path.read_bytes() if not path.is_dir() else b""
    except (FileNotFoundError, NotADirectoryError):
        return Artifacts()
    copy = Marker.read(policy.training)
    marker_file: MarkerFile = "damaged" if content.startswith((b"{", b"\0")) else "manual"
    return Artifacts(copy, marker_file, copy is not None and copy.matches_hash(policy.onnx))
