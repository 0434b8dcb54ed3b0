"""Manifest entries and overrides that are given on the command line."""

import tempfile
from pathlib import Path

import yaml

from orchestrator.cli.selection import load_planner
from orchestrator.errors import UserError
from orchestrator.manifest.errors import Location
from orchestrator.manifest.layers import Layer
from orchestrator.manifest.loader import ParsedManifest, read_entry_file
from orchestrator.manifest.overrides import Override, normalize_path
from orchestrator.manifest.resolver import derive_skill_name
from orchestrator.manifest.schema import validate_name
from orchestrator.scheduler.planner import Amendment
from orchestrator.state.atomic_io import write_text
from orchestrator.views.status_reader import StatusReader


def parse_assignments(assignments: list[str]) -> dict[str, object]:
    """Convert `--set PATH=VALUE` options to the value of `set`."""
    overrides: dict[str, object] = {}
    for assignment in assignments:
        raw_path, _, value = assignment.partition("=")
        path = normalize_path(raw_path)
        if not path or not value:
            raise UserError(f"--set takes PATH=VALUE, not '{assignment}'")
        if path in overrides:
            raise UserError(f"--set: '{path}' is given twice")
        overrides[path] = {"null": None, "{}": {}}.get(value, value)
    return overrides


def build_override_amendment(skill_name: str, assignments: list[str]) -> Amendment:
    """Return a function that applies `--set` options on top of a skill's entry and profile."""
    location = Location(Path("--set"), 1)
    overlay = Layer(location, {"set": {}})
    for path, value in parse_assignments(assignments).items():
        try:
            overlay.add_override(Override(path, value, (), has_value=True), location)
        except ValueError as error:
            raise UserError(f"--set: '{path}' {error}") from None

    def apply_overlay(manifest: ParsedManifest) -> None:
        layer = manifest.profile_entries.get(skill_name, Layer(location))
        manifest.profile_entries[skill_name] = layer.apply_overlay(overlay)

    return apply_overlay


def build_entry(
    task: str, name: str | None, iterations: str | None, assignments: list[str]
) -> dict[str, object]:
    """Return the entry that the options of `queue add` describe."""
    try:
        name = validate_name(derive_skill_name(task) if name is None else name.strip())
    except ValueError as error:
        raise UserError(f"--name: {error}") from None
    if name.startswith("_"):
        raise UserError(
            f"--name: '{name}' starts with '_', and such files in tasks/ are not queued"
        )
    entry: dict[str, object] = {"name": name, "task": task}
    if iterations is not None:
        entry["iterations"] = int(iterations) if iterations.isdecimal() else iterations
    if assignments:
        entry["set"] = parse_assignments(assignments)
    return entry


def write_entry_file(reader: StatusReader, entry: dict[str, object]) -> Path:
    """Validate the manifest with `entry` added, then write the entry's file and return its path."""
    target = reader.paths.workspace.tasks / f"{entry['name']}.yaml"
    if target.exists():
        raise UserError(f"{target} already exists; edit it, or choose another --name")
    text = yaml.safe_dump(entry, sort_keys=False, allow_unicode=True)
    with tempfile.TemporaryDirectory(prefix="mjlab-queue-") as directory:
        draft = Path(directory, target.name)
        draft.write_text(text, encoding="utf-8")

        def append_draft(manifest: ParsedManifest) -> None:
            if not manifest.discover:
                raise UserError(f"{manifest.path} has 'discover: false', so it ignores {target}")
            manifest.entries += read_entry_file(draft, manifest.errors)

        try:
            load_planner(reader, amend=append_draft)
        except UserError as error:
            message = str(error).replace(str(draft), target.name)
            raise UserError(f"{message}\nNothing was added.") from None
    write_text(target, text)
    return target
