"""Resolve a parsed manifest and the task catalog into a list of skills."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from orchestrator.manifest.catalog import MOTION_OVERRIDE_PATH, TaskCatalog, make_override_key
from orchestrator.manifest.errors import LocatedError, Location, ManifestError
from orchestrator.manifest.layers import Layer
from orchestrator.manifest.loader import ParsedManifest
from orchestrator.manifest.skill import Skill, build_skill, compute_digest


class SkillResolver:
    """Builds the manifest's skills in order, followed by those discovered in `tasks/`."""

    def __init__(self, manifest: ParsedManifest, catalog: TaskCatalog, device: str) -> None:
        self.manifest = manifest
        self.catalog = catalog
        self.device = device
        self.skills: dict[str, Skill] = {}
        self._errors = list(manifest.errors)
        self._key_locations: dict[str, dict[str, Location]] = {}
        self._name_locations: dict[str, Location] = {}
        for entry in manifest.entries:
            self._add_skill(entry)
        if manifest.discover:
            self._add_discovered_skills()
        import_errors = {
            task: f"tasks/{name} fails to import: {file.error}"
            for name, file in catalog.broken.items()
            for task in file.tasks
        }
        for skill in self.skills.values():
            if skill.task not in catalog.tasks:
                skill.unavailable = import_errors.get(skill.task)
            if skill.init_from in self.skills and skill.init_from not in skill.needs:
                skill.needs = [*skill.needs, skill.init_from]

    def get_override_keys(self) -> set[str]:
        """Return the keys that `TaskCatalog.overrides` must contain for validation."""
        return {
            make_override_key(skill.task, path, value)
            for skill in self.skills.values()
            for path, value in self._get_overrides(skill).items()
        }

    def get_unvalidated_skills(self) -> list[Skill]:
        """Return the skills without validating tasks, overrides or referenced files."""
        for skill in self.skills.values():
            skill.needs = [name for name in skill.needs if name in self.skills]
        self._validate_acyclic()
        if self._errors:
            raise ManifestError(self._errors)
        return list(self.skills.values())

    def get_validated_skills(self, started: set[str]) -> list[Skill]:
        """Return the skills, or raise ManifestError. Input files of `started` may be missing."""
        for name, layer in self.manifest.profile_entries.items():
            if name not in self.skills and not self.catalog.broken:
                message = f"the profile names an unknown skill '{name}'"
                self._errors.append(LocatedError(layer.location, message, name, self.skills))
        for skill in self.skills.values():
            self._validate_task(skill)
            self._validate_dependencies(skill)
            if skill.name not in started and not skill.skip:
                self._validate_input_files(skill)
        return self.get_unvalidated_skills()

    def _add_skill(self, entry: Layer, is_discovered: bool = False) -> None:
        layer = self.manifest.defaults.apply_overlay(entry)
        task = layer.values.get("task") or self.manifest.profile.values.get("task")
        if not task:
            self._errors.append(LocatedError(entry.location, "this skill has no 'task'"))
            return
        name = self._register_name(entry.values.get("name") or derive_skill_name(task), entry)
        profile_entry = self.manifest.profile_entries.get(name, Layer(entry.location))
        layer = layer.apply_overlay(self.manifest.profile).apply_overlay(profile_entry)
        values = {key: value for key, value in layer.values.items() if value is not None}
        values["name"] = name
        values.setdefault("task", task)

        # Drop a self-reference that is inherited from `defaults` or the profile.
        explicit_keys = entry.values.keys() | profile_entry.values.keys()
        if "needs" in values and "needs" not in explicit_keys:
            values["needs"] = [dependency for dependency in values["needs"] if dependency != name]
        if values.get("init_from") == name and "init_from" not in explicit_keys:
            del values["init_from"]

        if is_discovered:
            inherited_paths = values.get("set", {}).keys() - profile_entry.locations.keys()
            values["optional_paths"] = sorted(inherited_paths)
        self._key_locations[name] = layer.locations
        self.skills[name] = build_skill(values, self.catalog.tasks.get(values["task"]), self.device)

    def _register_name(self, name: str, entry: Layer) -> str:
        """Return `name`, or a unique substitute, so that a duplicate entry is still validated."""
        location = entry.locations.get("name", entry.location)
        if first := self._name_locations.get(name.casefold()):
            origin = f"line {first.line}" if first.file == location.file else first.file.name
            message = f"duplicate name '{name}' (first: {origin}); give each skill a unique 'name'"
            self._errors.append(LocatedError(location, message))
            name = f"{name} ({location.line})"
        self._name_locations[name.casefold()] = location
        return name

    def _add_discovered_skills(self) -> None:
        listed_tasks = {skill.task for skill in self.skills.values()}
        for task, info in self.catalog.tasks.items():
            if task not in listed_tasks and info.file and info.file.endswith(".py"):
                name = derive_skill_name(task)
                if name.casefold() in self._name_locations:
                    name = f"{name}-{compute_digest(task)[:4]}"
                location = Location(self.manifest.path.parent / "tasks" / info.file, 1)
                entry = Layer(location, {"task": task, "name": name}, {"task": location})
                self._add_skill(entry, is_discovered=True)

    def _get_overrides(self, skill: Skill) -> dict[str, object]:
        """Return `set` and the motion, with its size and mtime so that an edit is revalidated."""
        if not skill.motion or skill.skip or not self._is_file(skill.motion.file):
            return skill.set
        stat = resolve_workspace_path(self.manifest.path.parent, skill.motion.file).stat()
        motion = [skill.motion.model_dump(), stat.st_size, stat.st_mtime_ns]
        return skill.set | {MOTION_OVERRIDE_PATH: motion}

    def _validate_task(self, skill: Skill) -> None:
        if skill.task not in self.catalog.tasks and not skill.unavailable:
            message = f"unknown task '{skill.task}'"
            if broken_files := ", ".join(f"tasks/{name}" for name in self.catalog.broken):
                message += f" ({broken_files} did not import)"
            location = self._key_locations[skill.name]["task"]
            self._errors.append(LocatedError(location, message, skill.task, self.catalog.tasks))
        for path, value in self._get_overrides(skill).items():
            failure = self.catalog.overrides.get(make_override_key(skill.task, path, value))
            if failure and not (failure.unknown_path and path in skill.optional_paths):
                key = "set" if path in skill.set else path
                self._add_error(skill, path, f"{key}: {failure.message}")

    def _validate_dependencies(self, skill: Skill) -> None:
        for name in skill.needs:
            if name not in self.skills:
                self._add_error(skill, "needs", f"needs an unknown skill '{name}'", name)
        if skill.resume_from and skill.init_from:
            message = "'resume_from' and 'init_from' are mutually exclusive"
            self._add_error(skill, "init_from", message)

    def _validate_input_files(self, skill: Skill) -> None:
        motion_file = skill.motion.file if skill.motion else None
        for key, file in {"resume_from": skill.resume_from, "motion": motion_file}.items():
            if file and not self._is_file(file):
                self._add_error(skill, key, f"{key}: there is no file '{file}'")
        source = skill.init_from
        if source and source not in self.skills and not self._is_file(source):
            message = f"init_from: there is no skill or file '{source}'"
            self._add_error(skill, "init_from", message, source)

    def _validate_acyclic(self) -> None:
        for cycle in _find_cycles({name: skill.needs for name, skill in self.skills.items()}):
            skill = self.skills[cycle[0]]
            key = "init_from" if skill.init_from == cycle[1] else "needs"
            names = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-3:]]
            self._add_error(skill, key, f"dependency cycle: {' -> '.join(names)}")

    def _add_error(self, skill: Skill, key: str, message: str, unknown_skill: str = "") -> None:
        location = self._key_locations[skill.name][key]
        choices = self.skills if unknown_skill else ()
        self._errors.append(LocatedError(location, message, unknown_skill, choices))

    def _is_file(self, raw_path: str) -> bool:
        return os.path.isfile(resolve_workspace_path(self.manifest.path.parent, raw_path))  # noqa: PTH113


def resolve_workspace_path(workspace: Path, raw_path: str) -> Path:
    """Expand `~` in a path from the manifest, and resolve it relative to `workspace`."""
    return workspace / os.path.expanduser(raw_path)  # noqa: PTH111  (Path.expanduser can raise)


def derive_skill_name(task: str) -> str:
    """Return the default skill name: `cartpole-balance` for `Mjlab-Cartpole-Balance`."""
    slug = re.sub(r"\W+", "-", task.lower()).strip("-")
    return slug.removeprefix("mjlab-").encode()[:100].decode(errors="ignore") or "task"


def _find_cycles(graph: Mapping[str, Sequence[str]]) -> Iterator[list[str]]:
    """Yield disjoint cycles, each ending with its first node. graphlib reports only one."""
    visited: set[str] = set()
    for root in graph:
        if root in visited:
            continue
        visited.add(root)
        stack = {root: iter(graph[root])}  # Iterative: a chain may exceed the recursion limit.
        while stack:
            node = next(stack[next(reversed(stack))], None)
            if node is None:
                stack.popitem()
            elif node in stack:
                members = []
                while node in stack:
                    members.append(stack.popitem()[0])
                yield [*reversed(members), node]
            elif node in graph and node not in visited:
                visited.add(node)
                stack[node] = iter(graph[node])
