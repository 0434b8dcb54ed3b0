"""Applies a `set` path to a task's config, with the same effect as that flag of `train`."""

import copy
import dataclasses
import enum
import typing
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from orchestrator.manifest.errors import find_closest_match
from orchestrator.manifest.overrides import normalize_path, parse_literal, parse_sequence
from orchestrator.worker.errors import ConfigError

Config = TypeVar("Config")
Key = str | int


class UnknownPathError(ConfigError):
    """The config has no such path."""


def get_children(value: object) -> dict[Any, object]:
    """Return the members of a dataclass, sequence or dict, by field name, index or key."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else {}


def apply_override(config: Config, path: str, value: object) -> Config:
    """Return a copy. Only `path` changes, even if another group shares one of its terms."""
    steps = _resolve_path(config, path)
    if steps is None:
        match = find_closest_match(path, list(_iter_paths(config, "")), cutoff=0.6)
        hint = f"; did you mean '{match}'?" if match else ""
        raise UnknownPathError(f"unknown path '{path}'{hint}")
    container, key = steps[-1]
    changed = _convert_value(value, container, key, path)
    for container, key in reversed(steps):
        changed = _replace_child(container, key, changed)
    return typing.cast(Config, changed)


def rerun_post_init(config: object, original: object) -> None:
    """Run `__post_init__` on every dataclass that differs from its `original`."""
    if config is not original:
        original_children = get_children(original)
        for key, child in get_children(config).items():
            rerun_post_init(child, original_children.get(key))
        if original is not None and hasattr(config, "__post_init__"):
            config.__post_init__()


def _resolve_path(container: object, path: str) -> list[tuple[object, Key]] | None:
    # A key may contain dots, as joint name patterns do.
    for key, child in get_children(container).items():
        name = normalize_path(str(key))
        if path == name:
            return [(container, key)]
        if path.startswith(f"{name}.") and (rest := _resolve_path(child, path[len(name) + 1 :])):
            return [(container, key), *rest]
    return None


def _replace_child(container: object, key: Key, child: object) -> object:
    if isinstance(container, tuple | list):
        return type(container)(
            child if index == key else item for index, item in enumerate(container)
        )
    changed = copy.copy(container)
    if isinstance(changed, dict):
        changed[key] = child
    else:
        object.__setattr__(changed, str(key), child)  # The dataclass may be frozen.
    return changed


def _convert_value(value: object, container: object, key: Key, path: str) -> object:
    current = get_children(container)[key]
    parsed = parse_literal(value)
    if parsed is None and isinstance(container, dict) and dataclasses.is_dataclass(current):
        return None  # mjlab omits a term that is None.
    if isinstance(current, enum.Enum) and str(value) in type(current).__members__:
        return type(current)[str(value)]
    expected = _get_annotation(container, key) or _infer_type(current)
    candidates = [parsed, parse_sequence(value) or value, value]
    if isinstance(current, str) and parsed is not None:
        candidates.insert(0, value)
    # pydantic would build a default config from `{}`, and lose the task's.
    if value == {} and dataclasses.is_dataclass(current):
        candidates.clear()
    for candidate in candidates:
        with suppress(ValidationError, PydanticUserError):
            (converted,) = _make_validator(expected).validate_python((candidate,))
            if not _is_bool_as_number(candidate, converted):
                return _convert_to_tuples(converted) if isinstance(current, tuple) else converted
    if dataclasses.is_dataclass(current) or isinstance(current, dict):
        entries = ", ".join(map(str, get_children(current)))
        raise ConfigError(f"'{path}' is a group; set one of its entries ({entries})")
    if callable(current):
        raise ConfigError(f"'{path}' is code, which only a task file can change")
    name = expected.__name__ if isinstance(expected, type) else str(expected).replace("typing.", "")
    raise ConfigError(f"'{path}' takes {name} (now {current!r:.60}), not {value!r:.60}")


def _make_validator(expected: Any) -> TypeAdapter:
    # Wrapped in a tuple, since pydantic rejects `config` for a top-level dataclass.
    return TypeAdapter(tuple[expected], config=ConfigDict(arbitrary_types_allowed=True))


def _is_bool_as_number(given: object, converted: object) -> bool:
    """pydantic would convert `clip_actions: false` to a limit of 0."""
    if isinstance(given, list) and isinstance(converted, list | tuple):
        return any(map(_is_bool_as_number, given, converted))
    return isinstance(given, bool) and not isinstance(converted, bool)


def _get_annotation(container: object, key: Key) -> object:
    if not dataclasses.is_dataclass(container):
        return None
    with suppress(NameError, TypeError, PydanticUserError):  # Not every annotation resolves.
        annotation = typing.get_type_hints(type(container))[str(key)]
        _make_validator(annotation)
        return None if annotation is Any else annotation
    return None


def _infer_type(current: object) -> object:
    if type(current) is int:
        return int | float  # A parameter whose current value is 1 may accept 0.5.
    if isinstance(current, tuple | list) and current:
        item_types = {type(item) for item in current}
        item: Any = float if item_types == {int, float} else Any
        if item_types in ({int}, {float}, {str}):
            item = _infer_type(current[0])
        return tuple[item, ...] if isinstance(current, tuple) else list[item]
    return Any if current is None else type(current)


def _convert_to_tuples(value: object) -> object:
    return tuple(map(_convert_to_tuples, value)) if isinstance(value, list | tuple) else value


def _iter_paths(container: object, prefix: str) -> Iterator[str]:
    for key, child in get_children(container).items():
        yield (path := prefix + normalize_path(str(key)))
        yield from _iter_paths(child, f"{path}.")
