"""Parse a manifest and the entry files in `tasks/` into the layers of one profile."""

from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import UserError
from orchestrator.manifest.errors import (
    LocatedError,
    ManifestError,
    find_closest_match,
    format_suggestion,
)
from orchestrator.manifest.layers import Layer, build_layer
from orchestrator.manifest.schema import EntryFile, Manifest, Slurm
from orchestrator.manifest.validation import validate_document
from orchestrator.manifest.yaml_loader import Document, read_document


@dataclass
class ParsedManifest:
    """The content of the manifest files, not yet validated against the task catalog."""

    path: Path
    defaults: Layer
    entries: list[Layer]
    profile: Layer
    profile_entries: dict[str, Layer]
    discover: bool
    notify: list[str]
    errors: list[LocatedError]


def parse_manifest(path: Path, profile_name: str | None, tasks_directory: Path) -> ParsedManifest:
    """Parse the manifest at `path`. Recoverable errors are returned in `errors`, not raised."""
    errors: list[LocatedError] = []
    document = _read_without_templates(path, errors)
    manifest = validate_document(Manifest, document, errors)
    profiles = manifest.profiles or {}
    if profile_name is not None and profile_name not in profiles and not errors:
        suggestion = format_suggestion(profile_name, list(profiles))
        raise UserError(f"{path}: there is no profile '{profile_name}'{suggestion}")
    parsed = ParsedManifest(
        path,
        defaults=build_layer(manifest.defaults, document, ("defaults",), errors),
        entries=_build_entries(manifest, document, errors),
        profile=Layer(document.get_location()),
        profile_entries={},
        discover=manifest.discover,
        notify=manifest.notify or [],
        errors=errors,
    )
    # All profiles are validated, although only the selected one is retained.
    for name, profile in profiles.items():
        layer = build_layer(profile, document, ("profiles", name), errors)
        skills = profile.skills if profile and profile.skills else {}
        entries = {
            skill: build_layer(settings, document, ("profiles", name, "skills", skill), errors)
            for skill, settings in skills.items()
        }
        if name == profile_name:
            parsed.profile = layer
            parsed.profile_entries = entries
    if manifest.discover:
        for file in sorted(tasks_directory.glob("[!_.]*")):
            if file.suffix in (".yaml", ".yml") and file.is_file():
                parsed.entries += read_entry_file(file, errors)
    return parsed


def read_profile_names(path: Path) -> list[str]:
    """Return the manifest's profile names without validating it."""
    data = read_document(path, []).data
    profiles = data.get("profiles") if isinstance(data, dict) else None
    return list(profiles) if isinstance(profiles, dict) else []


def read_slurm_settings(path: Path) -> Slurm:
    """Return the manifest's `slurm` section. Raise ManifestError on any schema error."""
    errors: list[LocatedError] = []
    manifest = validate_document(Manifest, _read_without_templates(path, errors), errors)
    if errors:
        raise ManifestError(errors)
    return manifest.slurm or Slurm()


def _read_without_templates(path: Path, errors: list[LocatedError]) -> Document:
    """Drop top-level keys that only define anchors, unless they resemble a manifest key."""
    document = read_document(path, errors)
    for key in list(document.data) if isinstance(document.data, dict) else []:
        if key.startswith(("x-", "_", ".")) or (
            document.is_aliased(key) and not find_closest_match(key, Manifest.model_fields, 0.8)
        ):
            del document.data[key]
    return document


def _build_entries(file: EntryFile, document: Document, errors: list[LocatedError]) -> list[Layer]:
    return [
        build_layer(entry, document, ("skills", index), errors)
        for index, entry in enumerate(file.skills or [])
        if entry is not None
    ]


def read_entry_file(path: Path, errors: list[LocatedError]) -> list[Layer]:
    """Read a file that contains a `skills:` list, a top-level list, or a single entry."""
    file_errors: list[LocatedError] = []
    try:
        document = _read_without_templates(path, file_errors)
    except ManifestError as error:
        errors += error.errors
        return []
    errors += file_errors
    if isinstance(document.data, list):
        document.nest_under("skills")
    elif document.data and "skills" not in document.data:
        document.nest_under("skills", 0)
    return _build_entries(validate_document(EntryFile, document, errors), document, errors)
