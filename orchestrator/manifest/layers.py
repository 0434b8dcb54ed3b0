"""Settings layers: the defaults, an entry, a profile, and a profile's entry."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from orchestrator.manifest import overrides
from orchestrator.manifest.errors import LocatedError, Location
from orchestrator.manifest.schema import Entry, Section, Settings
from orchestrator.manifest.yaml_loader import Document, KeyPath

_MERGED_BY_KEY = ("env", "eval", "early_stop", "accept")


@dataclass
class Layer:
    location: Location
    values: dict[str, Any] = field(default_factory=dict)
    locations: dict[str, Location] = field(default_factory=dict)
    """The location of each skill key and of each path in `set`."""

    def apply_overlay(self, overlay: "Layer") -> "Layer":
        """Return the merged layer, in which `overlay` takes precedence."""
        values = self.values | overlay.values
        for key in _MERGED_BY_KEY:
            if self.values.get(key) and overlay.values.get(key) is not None:
                values[key] = self.values[key] | overlay.values[key]
        if self.values.get("set") and overlay.values.get("set") is not None:
            # An override of `a` discards the earlier overrides of `a.b`.
            prefixes = tuple(f"{path}." for path in overlay.values["set"])
            inherited = self.values["set"].items()
            retained = {path: value for path, value in inherited if not path.startswith(prefixes)}
            values["set"] = retained | overlay.values["set"]
        return Layer(overlay.location, values, self.locations | overlay.locations)

    def add_override(self, override: overrides.Override, location: Location) -> None:
        """Add `override` to `set`, or to the skill key that it aliases. Raise ValueError."""
        path = override.path
        if hint := overrides.REJECTED_PATH_HINTS.get(path):
            raise ValueError(f"is not allowed: {hint}")
        if not override.has_value and path[:1].isdecimal():
            raise ValueError("was split at a comma; write a decimal as 0.5 and a tuple as [8, 8]")
        if not override.has_value:
            raise ValueError("has no value; write 'path: value', or 'path: null' for None")
        if path in Entry.model_fields:
            raise ValueError("is a skill key, not a path; move it out of 'set'")
        if path in self.values["set"]:
            raise ValueError(f"is a duplicate (first on line {self.locations[path].line})")
        if key := overrides.SKILL_KEY_ALIASES.get(path):
            self.values[key] = self._validate_alias(key, override.value)
        else:
            self.values["set"][path] = override.value
        self.locations[key or path] = location

    def _validate_alias(self, key: str, raw_value: object) -> object:
        try:
            value = getattr(Settings.model_validate({key: raw_value}), key)
        except ValidationError as error:
            message = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"is an alias of '{key}': {message}") from None
        if self.values.get(key) not in (None, value):
            line = self.locations[key].line
            raise ValueError(f"is an alias of '{key}', which line {line} sets to another value")
        return value


def build_layer(
    settings: Settings | None, document: Document, key_path: KeyPath, errors: list[LocatedError]
) -> Layer:
    """Build the layer for the `settings` at `key_path`. Append invalid overrides to `errors`."""
    layer = Layer(document.get_location(*key_path))
    if settings is None:
        return layer
    for key in settings.model_fields_set - {"skills"}:
        value = getattr(settings, key)
        # `null` resets an inherited value, but a key whose children are commented out does not.
        if value is None and document.is_blank(*key_path, key):
            continue
        if isinstance(value, Section) and key in _MERGED_BY_KEY:
            value = {"enabled": True} | value.model_dump(exclude_unset=True)
        layer.values[key] = value
        layer.locations[key] = document.get_location(*key_path, key)
    if settings.set is not None:
        layer.values["set"] = {}
        for override in overrides.parse_overrides(settings.set, document, (*key_path, "set")):
            location = document.get_location(*override.key_path)
            try:
                layer.add_override(override, location)
            except ValueError as error:
                errors.append(LocatedError(location, f"set: '{override.path}' {error}"))
    return layer
