"""Writes a policy set: the passed policies, their contracts and one runtime manifest."""

import json
from collections.abc import Mapping
from pathlib import Path

from orchestrator.errors import UserError
from orchestrator.scheduler.publishing import (
    OnProblem,
    add_evaluation_summary,
    read_runtime_manifest,
)
from orchestrator.state import atomic_io
from orchestrator.state.paths import PolicyPaths, QueuePaths
from orchestrator.state.skill_state import SkillState

SCHEMA_VERSION = 2
SHARED_FIELDS = ("model_api", "obs_len", "action_len", "robot")
"""Also stated at the top level if every policy has the same value."""


def write_bundle(
    paths: QueuePaths, states: list[SkillState], directory: Path, on_problem: OnProblem
) -> None:
    """Write the published policies of `states`, and delete the others of an earlier bundle."""
    previous_files = _list_bundled_files(directory)
    copies: dict[str, Path] = {}
    entries = []
    for state in states:
        name = state.skill.name
        policy = paths.get_policy_paths(name)
        files = {"file": f"{name}.onnx", "contract": f"{name}.contract.json"}
        copies |= {files["file"]: policy.onnx, files["contract"]: policy.contract}
        manifest = read_runtime_manifest(policy.runtime_manifest, on_problem) or {}
        entries.append(
            add_evaluation_summary({"name": name, **manifest, **files}, state.read_evaluation())
        )
    for name in copies.keys() - previous_files:
        target = directory / name
        if target.exists() and target.read_bytes() != copies[name].read_bytes():
            raise UserError(f"--output: {target} exists and is not part of a bundle")
    for name, source in copies.items():
        atomic_io.copy_file(source, directory / name)
    text = json.dumps(build_set_manifest(entries), indent=1)
    atomic_io.write_text(PolicyPaths(directory).runtime_manifest, text + "\n")
    for name in previous_files - copies.keys():
        (directory / name).unlink(missing_ok=True)


def build_set_manifest(entries: list[dict[str, object]]) -> dict[str, object]:
    """Return the set-level manifest, whose `policies` array has one entry for each policy."""
    shared = {
        field: value
        for field in SHARED_FIELDS
        if (value := entries[0].get(field)) and all(each.get(field) == value for each in entries)
    }
    policies = [{k: v for k, v in entry.items() if k != "schema_version"} for entry in entries]
    return {"schema_version": SCHEMA_VERSION, **shared, "policies": policies}


def _list_bundled_files(directory: Path) -> set[str]:
    """Raise UserError if `directory` has a `manifest.json` that `write_bundle` did not write."""
    if directory.exists() and not directory.is_dir():
        raise UserError(f"--output: '{directory}' is a file, not a directory")
    path = PolicyPaths(directory).runtime_manifest
    if not path.exists():
        return set()
    entries = (read_runtime_manifest(path, lambda problem: None) or {}).get("policies")
    if not isinstance(entries, list) or not all(map(_is_bundle_entry, entries)):
        raise UserError(f"--output: {path} exists and is not the manifest of a bundle")
    return {entry[field] for entry in entries for field in ("file", "contract")}


def _is_bundle_entry(entry: object) -> bool:
    names = [entry.get("file"), entry.get("contract")] if isinstance(entry, Mapping) else [None]
    return all(isinstance(name, str) and Path(name).name == name for name in names)
