"""Validate a document against the schema, and convert pydantic's errors to located ones."""

import re
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orchestrator.manifest import schema
from orchestrator.manifest.errors import LocatedError, Location
from orchestrator.manifest.schema import Section
from orchestrator.manifest.units import format_value
from orchestrator.manifest.yaml_loader import Document, KeyPath

Model = TypeVar("Model", bound=Section)

_MESSAGES_BY_ERROR_TYPE = {
    "model_type": "expected 'key: value' lines",
    "dict_type": "expected 'key: value' lines",
    "list_type": "expected a list, with '- ' before each entry",
    "string_too_short": "is empty",
    "string_pattern_mismatch": "has a control character",
    "string_type": "expected a single string",
}


class _InvalidValue(NamedTuple):
    details: ErrorDetails
    container: Any
    """The dict or list from which the value can be removed; None for the document root."""
    key_path: KeyPath


def validate_document(model: type[Model], document: Document, errors: list[LocatedError]) -> Model:
    """Append invalid values to `errors` and remove them, so that later validation can continue."""
    while True:
        try:
            return model.model_validate(document.data or {})
        except ValidationError as error:
            # Locate all values before removing any, because two errors may refer to one value.
            invalid_values = [_locate_value(document, details) for details in error.errors()]
        for invalid in invalid_values:
            if not _copy_hyphenated_key(model, invalid):
                errors.append(_convert_error(model, document, invalid))
        for _, container, key_path in invalid_values:
            if container is None:
                document.data = None
            elif isinstance(container, list):
                container[int(key_path[-1])] = None  # Preserves the indices of later entries.
            else:
                container.pop(key_path[-1], None)


def _locate_value(document: Document, details: ErrorDetails) -> _InvalidValue:
    """Find the innermost mapping value or `skills` entry that contains the error."""
    invalid = _InvalidValue(details, None, ())
    value = document.data
    for key in details["loc"]:
        is_skill_list = isinstance(value, list) and invalid.key_path == ("skills",)
        if not is_skill_list and not (isinstance(value, dict) and key in value):
            break
        invalid = _InvalidValue(details, value, (*invalid.key_path, key))
        value = value[key]
    return invalid


def _copy_hyphenated_key(model: type[Section], invalid: _InvalidValue) -> bool:
    """Copy a key such as `num-envs` to `num_envs`. Return whether that resolves the error."""
    if invalid.details["type"] != "extra_forbidden":
        return False
    raw_key = str(invalid.details["loc"][-1])
    key = raw_key.replace("-", "_")
    section = _get_parent_section(model, invalid.details["loc"])
    if key in invalid.container or key not in section.model_fields:
        return False
    invalid.container[key] = invalid.container[raw_key]
    return True


def _convert_error(
    model: type[Section], document: Document, invalid: _InvalidValue
) -> LocatedError:
    details = invalid.details
    location = document.get_location(*details["loc"])
    keys = [key for key in invalid.key_path if isinstance(key, str)]
    if details["type"] == "extra_forbidden":
        return _describe_unknown_key(keys[-1], _get_parent_section(model, details["loc"]), location)
    if keys[-2:-1] == ["env"]:
        # The variable name is omitted: in `{TOKEN=abc}` it includes the value.
        return LocatedError(location, "env: expected 'NAME: value', with a single string as value")
    prefix = f"{keys[-1]}: " if keys else ""
    if details["type"] == "missing":
        return LocatedError(location, f"{prefix}key '{details['loc'][-1]}' is required")
    if details["type"] == "literal_error":
        message = f"{prefix}cannot be {format_value(details['input'])}"
        choices = details["ctx"]["expected"].split("'")[1::2]
        return LocatedError(location, message, str(details["input"]), choices)
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return LocatedError(location, prefix + _MESSAGES_BY_ERROR_TYPE.get(details["type"], message))


def _describe_unknown_key(key: str, section: type[Section], location: Location) -> LocatedError:
    normalized_key = key.replace("-", "_")
    if normalized_key in section.model_fields:
        return LocatedError(location, f"duplicate key '{key}' (also written '{normalized_key}')")
    if section is schema.Manifest and normalized_key in schema.Settings.model_fields:
        return LocatedError(location, f"'{key}' belongs in a skill or under 'defaults'")
    if key.isdecimal():
        return LocatedError(location, f"unknown key '{key}'; inside {{...}}, a comma ends a number")
    if key.lstrip("-").startswith(("env.", "agent.")):
        return LocatedError(location, f"'{key}' belongs under 'set'")
    name, *inline_value = re.split(r"[:=]", key, maxsplit=1)
    if inline_value:  # Omitted from the message, because it may be a secret.
        return LocatedError(location, f"write '{name}: value', with a colon and a space")
    return LocatedError(location, f"unknown key '{key}'", key, list(section.model_fields))


def _get_parent_section(root_model: type[Section], key_path: KeyPath) -> type[Section]:
    match key_path:
        case ("slurm", _):
            return schema.Slurm
        case ("skills", _, _):
            return schema.Entry
        case ("profiles", _, _):
            return schema.Profile
        case ("defaults", _) | ("profiles", _, "skills", _, _):
            return schema.Settings
        case (*_, section_key, _):
            return schema.SKILL_SECTIONS[str(section_key)]
    return root_model
