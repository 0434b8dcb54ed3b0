"""Reads the files that a run's state depends on: its stored result, its code and its inputs."""

from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.manifest.catalog import TaskCatalog
from orchestrator.manifest.resolver import resolve_workspace_path
from orchestrator.manifest.skill import Skill, compute_digest
from orchestrator.state import fingerprints
from orchestrator.state.evaluation import hash_evaluation_settings
from orchestrator.state.marker import Marker
from orchestrator.state.paths import PolicyPaths, QueuePaths


class RunResult(NamedTuple):
    """A run's verified policy."""

    marker: Marker
    policy: PolicyPaths

    def is_complete(self) -> bool:
        """Return whether every required file exists, and the ONNX is the verified one."""
        has_files = self.policy.checkpoint.is_file() and self.policy.contract.is_file()
        return has_files and self.marker.matches_hash(self.policy.onnx)


def read_stored_result(paths: QueuePaths, skill_name: str, run_id: str) -> RunResult | None:
    """Return the result in the run's directory, or None if the run has not finished."""
    policy = paths.get_run_paths(skill_name, run_id)
    marker = Marker.read(policy.training)
    return RunResult(marker, policy) if marker else None


class RunFiles:
    """Caches what it reads, so create one for each snapshot of a queue."""

    def __init__(self, paths: QueuePaths, catalog: TaskCatalog) -> None:
        self.paths = paths
        self.catalog = catalog
        self.read_result = cache(partial(read_stored_result, paths))
        self.hash_file = cache(self._hash_file)
        self._settings_digests: dict[str, str] = {}
        self._hash_sources = cache(partial(fingerprints.hash_sources, paths.workspace.tasks))

    def get_default_seed(self, task: str) -> int | None:
        """Return the task's seed, or None for a task that is not in the catalog."""
        return self.catalog.tasks[task].seed if task in self.catalog.tasks else None

    def compute_code_digest(self, skill: Skill) -> str:
        """Return the digest of the task's sources and the motion file; "" for an unknown task."""
        if not (task := self.catalog.tasks.get(skill.task)):
            return ""
        digest = self._hash_sources(tuple(task.sources))
        if skill.motion:
            return compute_digest(digest, self.hash_file(skill.motion.file))
        return digest

    def hash_evaluation_settings(self, entry: Skill) -> str:
        """Return the digest of the entry's `eval` and `accept`, which all its runs share."""
        if entry.name not in self._settings_digests:
            self._settings_digests[entry.name] = hash_evaluation_settings(entry)
        return self._settings_digests[entry.name]

    def hash_input(self, skill_name: str, raw_path: str) -> str | None:
        """Return None for the skill's own published file, which each of its runs replaces."""
        published = self.paths.get_policy_paths(skill_name).root.resolve()
        is_own_output = self._resolve_path(raw_path).resolve().is_relative_to(published)
        return None if is_own_output else self.hash_file(raw_path)

    def _hash_file(self, raw_path: str) -> str | None:
        return fingerprints.hash_file(self._resolve_path(raw_path))

    def _resolve_path(self, raw_path: str) -> Path:
        return resolve_workspace_path(self.paths.workspace.root, raw_path)
