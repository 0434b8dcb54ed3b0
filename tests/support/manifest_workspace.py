"""A workspace for loading manifests in the test process."""

from textwrap import dedent

import pytest

from orchestrator.errors import UserError
from orchestrator.manifest.catalog import TaskCatalog, TaskInfo
from orchestrator.manifest.loader import parse_manifest
from orchestrator.manifest.resolver import SkillResolver


class ManifestWorkspace:
    """A workspace with a fake task catalog, so that no test imports mjlab."""

    def __init__(self, root):
        self.root = root
        self.manifest = root / "skills.yaml"
        self.catalog = TaskCatalog(
            tasks={
                "Walk": TaskInfo(iterations=1000, seed=42),
                "Mjlab-Jump-High": TaskInfo(iterations=500, seed=1),
            }
        )

    def write_file(self, name, content):
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())

    def load_skills(self, content, profile=None, device="cuda", started=()):
        self.write_file("skills.yaml", content)
        parsed = parse_manifest(self.manifest, profile, self.root / "tasks")
        skills = SkillResolver(parsed, self.catalog, device).get_validated_skills(set(started))
        return {skill.name: skill for skill in skills}

    def get_errors(self, content, profile=None):
        with pytest.raises(UserError) as exception:
            self.load_skills(content, profile)
        return str(exception.value).replace(f"{self.root}/", "").splitlines()

    def load_skill(self, keys):
        """Load a manifest whose only skill has the YAML lines `keys`, starting on line 3."""
        (skill,) = self.load_skills(self._make_manifest(keys)).values()
        return skill

    def get_error(self, keys):
        (error,) = self.get_errors(self._make_manifest(keys))
        return error

    def _make_manifest(self, keys):
        return "skills:\n- task: Walk\n" + "".join(f"  {line}\n" for line in keys.split("\n"))
