import json
import runpy

import jsonschema
import pytest
import yaml
from support.workspace import REPOSITORY

from orchestrator.manifest.catalog import TaskCatalog
from orchestrator.manifest.loader import parse_manifest, read_profile_names
from orchestrator.manifest.resolver import SkillResolver

SCHEMA = json.loads((REPOSITORY / "docs" / "manifest.schema.json").read_text())
EXAMPLES = ["README.md", "docs/manifest.md", "docs/slurm.md", "skills.yaml", "examples/mjlab.yaml"]


def test_generated_reference_and_schema_are_up_to_date():
    generator = runpy.run_path(REPOSITORY / "scripts" / "manifest_reference.py")
    for path, content in generator["files"]().items():
        assert path.read_text() == content, "run `make docs`"


@pytest.mark.parametrize("text", ["skils: []", "defaults: {eval: {episode: 3}}", "skills: {a: b}"])
def test_schema_rejects_invalid_manifest(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_is_valid_in_every_profile(tmp_path, name):
    text = (REPOSITORY / name).read_text()
    path = tmp_path / "skills.yaml"
    path.write_text(text.partition("```yaml")[2].partition("```")[0] or text)
    jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
    for profile in [None, *read_profile_names(path)]:
        manifest = parse_manifest(path, profile, tmp_path / "tasks")
        assert SkillResolver(manifest, TaskCatalog(), "cuda").get_unvalidated_skills()
