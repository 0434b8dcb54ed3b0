"""Writes docs/manifest-keys.md and docs/manifest.schema.json from the manifest's model."""

import ast
import inspect
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from orchestrator.manifest.schema import EarlyStop, Entry, Eval, Manifest, Motion, Section, Slurm
from orchestrator.manifest.skill import Skill

DOCS = Path(__file__).parent.parent / "docs"
SCALAR = {"type": ["string", "number", "boolean"]}
TABLES: list[tuple[str, type[Section]]] = [
    ("At the top of the file", Manifest),
    ("In a skill and, except for `name`, in `defaults` and profiles", Entry),
    ("In `motion`", Motion),
    ("In `eval`", Eval),
    ("In `early_stop`", EarlyStop),
    ("In `slurm`", Slurm),
]
INTRODUCTION = """# Manifest keys

<!-- Written by `make docs` from orchestrator/manifest/schema.py. -->

[manifest.md](manifest.md) explains overlays, `set` and units; bare durations are seconds. For
completion in an editor, copy [manifest.schema.json](manifest.schema.json) beside the manifest and
begin that with `# yaml-language-server: $schema=manifest.schema.json`.
"""


def descriptions(model: type[Section]) -> dict[str, str]:
    """pydantic can read these docstrings itself, but every command would pay for the parsing."""
    found = {}
    for base in reversed(model.__mro__[: model.__mro__.index(Section)]):
        body = ast.parse(inspect.getsource(base)).body[0]
        assert isinstance(body, ast.ClassDef)
        for field, text in pairwise(body.body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[ast.unparse(field.target)] = " ".join(ast.literal_eval(text.value).split())
    return found


def default(model: type[Section], key: str) -> str:
    field = (Skill if model is Entry else model).model_fields[key]
    value = None if field.is_required() else field.get_default(call_default_factory=True)
    value = getattr(value, "enabled", value)
    if isinstance(value, tuple):
        value = "x".join(map(str, value))
    return "" if value in (None, [], {}) else f"`{str(value).lower()}`"


def reference() -> str:
    lines = [INTRODUCTION]
    for title, model in TABLES:
        lines += [f"## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        texts = descriptions(model)
        lines += [
            f"| `{key}` | {default(model, key)} | {texts[key]} |" for key in model.model_fields
        ]
        lines.append("")
    return "\n".join(lines)


class AsTyped(GenerateJsonSchema):
    """Describes the YAML that people write, such as `25k` or `eval: false`, not what it becomes."""

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        inner = super().function_before_schema(schema)
        structured = {"$ref", "enum", "items", "prefixItems"} & inner.keys()
        return {"anyOf": [inner, SCALAR]} if structured else dict(SCALAR)

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        described = super().generate_inner(schema)
        return {
            key: value for key, value in described.items() if key not in ("ge", "gt", "le", "lt")
        }

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return dict(SCALAR)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> dict[str, Any]:
        described = super().model_schema(schema)
        for key, text in descriptions(schema["cls"]).items():
            described["properties"][key]["description"] = text
        hyphenated = {key.replace("_", "-") for key in described["properties"] if "_" in key}
        described["patternProperties"] = {f"^{key}$": {} for key in sorted(hyphenated)}
        if schema["cls"] is Manifest:
            described["patternProperties"]["^(x-|_|\\.)"] = {}
        return described


def files() -> dict[Path, str]:
    schema = Manifest.model_json_schema(schema_generator=AsTyped)
    return {
        DOCS / "manifest-keys.md": reference(),
        DOCS / "manifest.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
