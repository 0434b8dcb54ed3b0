"""Checks the tables of docs/status-json.md against the schema of `queue status --json`."""

import json
import re

from support.workspace import REPOSITORY

from orchestrator.views.status_schema import QueueStatus

SCHEMA = QueueStatus.model_json_schema(mode="serialization")


def format_type(schema):
    """Return a JSON schema's type in the notation of the reference."""
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(format_type, schema["anyOf"]))
    if "enum" in schema:
        return " or ".join(map(json.dumps, schema["enum"]))
    if "items" in schema:
        return f"[{format_type(schema['items'])}]"
    if "additionalProperties" in schema:
        return f"{{{format_type(schema['additionalProperties'])}}}"
    return schema.get("format", schema["type"])


def test_reference_lists_every_field_with_its_type():
    text = (REPOSITORY / "docs" / "status-json.md").read_text(encoding="utf-8")
    documented = {
        section.partition("\n")[0]: dict(re.findall(r"^\| `(\w+)` \| `(.+?)` \| \S", section, re.M))
        for section in text.split("\n## ")[1:]
    }
    expected = {
        name: {field: format_type(schema) for field, schema in model["properties"].items()}
        for name, model in {"QueueStatus": SCHEMA, **SCHEMA["$defs"]}.items()
        if "properties" in model
    }
    assert documented == expected
