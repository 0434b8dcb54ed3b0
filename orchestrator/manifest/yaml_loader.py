"""Load a YAML file as dicts, lists and strings, with the line number of every value.

Scalars remain strings: only the schema determines whether `007` or `no` is a name.
Error messages never quote a scalar, which may be a secret.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from orchestrator.errors import UserError
from orchestrator.manifest.errors import LocatedError, Location, ManifestError

MAX_FILE_BYTES = 2**20
MAX_VALUE_COUNT = 200_000
"""Counted with aliases expanded. A string adds one value for every 64 characters."""
MAX_DEPTH = 32

# mjlab's params/env.yaml, from which users copy values, contains `!!python/tuple`.
_ALLOWED_TAGS = tuple(
    f"yaml.org,2002:{name}"
    for name in ("str", "int", "float", "bool", "null", "seq", "map", "python/tuple")
)
# Web pages and word processors substitute these characters, which YAML reads as content.
_UNICODE_SPACE = re.compile(r"(?:^\s*-?|:)[\u00a0\u2000-\u200a\u202f\u3000]")
_UNICODE_SPACE_HINT = "this line has a non-breaking or wide space; use an ASCII space"
_CURLY_QUOTED = re.compile("[“”„‘’].*[“”‘’]", re.DOTALL)
_SYNTAX_HINTS = {
    _UNICODE_SPACE.pattern: _UNICODE_SPACE_HINT,
    r"^\s*```": "remove the Markdown fence",
    r"^ *\t": "indent with spaces, not tabs",
    r":\s+>=?\s*[-\d.]": 'put a threshold in quotes, as in ">= 0.8"',
    r"^[\s-]*\w+:[^\s/]": "put a space after the colon",
    r":\s+[%@`]": "quote a string that starts with a symbol",
}

KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices from the document root to a value."""


@dataclass
class _Node:
    value: "str | dict[str, _Node] | list[_Node] | None"
    line: int
    value_count: int = 1
    height: int = 0
    is_aliased: bool = False
    is_blank: bool = False

    def expand(self) -> object:
        if isinstance(self.value, dict):
            return {key: child.expand() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.expand() for child in self.value]
        return self.value


class Document:
    def __init__(self, path: Path, root: _Node) -> None:
        self.path = path
        self.data: Any = root.expand()
        self._root = root

    def get_location(self, *key_path: str | int) -> Location:
        """Return the location of the value at `key_path`, or of its nearest existing parent."""
        return Location(self.path, self._find_node(key_path).line)

    def is_blank(self, *key_path: str | int) -> bool:
        """Return whether the value is omitted, as opposed to an explicit `null`."""
        return self._find_node(key_path).is_blank

    def is_aliased(self, *key_path: str | int) -> bool:
        """Return whether an alias refers to the value."""
        return self._find_node(key_path).is_aliased

    def nest_under(self, *key_path: str | int) -> None:
        """Move the root value to `key_path`, in which 0 creates a single-item list."""
        for key in reversed(key_path):
            root = self._root
            self._root = _Node({key: root} if isinstance(key, str) else [root], root.line)
            self.data = {key: self.data} if isinstance(key, str) else [self.data]

    def _find_node(self, key_path: KeyPath) -> _Node:
        node = self._root
        for key in key_path:
            child = None
            if isinstance(node.value, dict) and isinstance(key, str):
                child = node.value.get(key) or node.value.get(key.replace("_", "-"))
            elif isinstance(node.value, list) and isinstance(key, int) and key < len(node.value):
                child = node.value[key]
            if child is None:
                break
            node = child
        return node


def read_document(path: Path, errors: list[LocatedError]) -> Document:
    """Parse `path`. Append recoverable errors to `errors`; raise ManifestError on a fatal one."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ManifestError([LocatedError(Location(path, 1), "file size exceeds the 1 MiB limit")])
    try:
        root = _Composer(path, yaml.parse(content, yaml.CSafeLoader), errors).compose_document()
    except yaml.reader.ReaderError as error:
        location = Location(path, content.count(b"\n", 0, error.position) + 1)
        message = f"{error.reason}; save the file as UTF-8 text"
        raise ManifestError([*errors, LocatedError(location, message)]) from None
    except yaml.MarkedYAMLError as error:
        raise ManifestError([*errors, _describe_syntax_error(path, content, error)]) from None
    return Document(path, root)


class _Composer:
    """Builds nodes from parser events, and enforces the size limits before aliases expand."""

    def __init__(self, path: Path, events: Iterator[Any], errors: list[LocatedError]) -> None:
        self.path = path
        self.events = events
        self.errors = errors
        self.anchors: dict[str, _Node] = {}

    def compose_document(self) -> _Node:
        root = _Node(None, 1)
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._compose_node(next(self.events), 0)
                if root.value and node.value:
                    raise self._make_fatal_error(node.line, "expected one document; remove '---'")
                root = node if node.value else root
        return root

    def _compose_node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = "undefined alias; quote a string that starts with *"
                raise self._make_fatal_error(line, message)
            self.anchors[event.anchor].is_aliased = True
            return self.anchors[event.anchor]
        if event.tag and not event.tag.endswith(_ALLOWED_TAGS):
            self._add_error(line, "YAML tags are not supported; quote a string that starts with !")
        if isinstance(event, yaml.ScalarEvent):
            node = self._compose_scalar(event, line)
        else:
            node = self._compose_collection(isinstance(event, yaml.SequenceStartEvent), line, depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _compose_scalar(self, event: yaml.ScalarEvent, line: int) -> _Node:
        text = event.value
        if not event.style and event.tag != "tag:yaml.org,2002:str":
            if text in ("", "~", "null", "Null", "NULL"):
                return _Node(None, line, is_blank=not text)
            if not text.isascii() and _UNICODE_SPACE.search(text):
                self._add_error(line, _UNICODE_SPACE_HINT)
            elif _CURLY_QUOTED.fullmatch(text):
                self._add_error(line, 'curly quotes are not YAML quotes; use ASCII, as in "text"')
        return _Node(text, line, value_count=1 + len(text) // 64)

    def _compose_collection(self, is_sequence: bool, line: int, depth: int) -> _Node:
        node = _Node(None, line)
        children: list[_Node] = []
        while depth + node.height <= MAX_DEPTH:
            if isinstance(event := next(self.events), yaml.CollectionEndEvent):
                node.value = children if is_sequence else self._compose_mapping(children)
                return node
            children.append(self._compose_node(event, depth + 1))
            node.value_count += children[-1].value_count
            node.height = max(node.height, children[-1].height + 1)
            if node.value_count > MAX_VALUE_COUNT:
                message = f"more than {MAX_VALUE_COUNT:,} values with aliases expanded"
                raise self._make_fatal_error(line, message)
        raise self._make_fatal_error(line, f"nested more than {MAX_DEPTH} levels deep")

    def _compose_mapping(self, children: list[_Node]) -> dict[str, _Node]:
        explicit: dict[str, _Node] = {}
        merged: dict[str, _Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self._add_error(key.line, "a key must be a string")
            elif key.value == "<<":
                for source in node.value if isinstance(node.value, list) else [node]:
                    if isinstance(source.value, dict):
                        merged = source.value | merged
                    else:
                        self._add_error(key.line, "'<<' expects a mapping or a list of mappings")
            elif first := explicit.get(key.value):
                message = f"duplicate key '{key.value}' (first on line {first.line})"
                self._add_error(key.line, message)
            else:
                if not node.is_aliased:
                    node.line = key.line
                explicit[key.value] = node
        return merged | explicit

    def _add_error(self, line: int, message: str) -> None:
        self.errors.append(LocatedError(Location(self.path, line), message))

    def _make_fatal_error(self, line: int, message: str) -> ManifestError:
        self._add_error(line, message)
        return ManifestError(self.errors)


def _describe_syntax_error(path: Path, content: bytes, error: yaml.MarkedYAMLError) -> LocatedError:
    error_line = error.problem_mark.line + 1 if error.problem_mark else 1
    context_line = error.context_mark.line + 1 if error.context_mark else error_line
    message = f"not valid YAML: {error.problem}"
    lines = content.decode("utf-8-sig", errors="replace").split("\n")
    # The parser often reports the line after the one that causes the error.
    for line in (error_line, error_line - 1, context_line):
        if 0 < line <= len(lines) and (hint := _find_syntax_hint(lines[line - 1][:1000])):
            return LocatedError(Location(path, line), f"{message}; {hint}")
    if context_line != error_line:
        message += f" ({error.context} from line {context_line})"
    return LocatedError(Location(path, error_line), message)


def _find_syntax_hint(line: str) -> str | None:
    without_strings = re.sub(r""" "[^"]*"| '[^']*'""", ' ""', line)
    code = re.sub(r"(^|\s)#.*", "", without_strings)
    return next((hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, code)), None)
