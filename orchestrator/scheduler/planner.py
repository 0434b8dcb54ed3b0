"""The queue's plan: the skills of the last valid manifest, their states, and the next to run."""

import time
import uuid
from collections.abc import Callable, Container
from contextlib import suppress

from orchestrator.errors import UserError
from orchestrator.executors.local import LocalExecutor
from orchestrator.manifest.loader import ParsedManifest, parse_manifest
from orchestrator.manifest.resolver import SkillResolver
from orchestrator.manifest.skill import Skill
from orchestrator.scheduler.catalog_cache import CatalogCache
from orchestrator.scheduler.workspace_watch import WorkspaceWatch
from orchestrator.state import redaction, skill_state
from orchestrator.state.atomic_io import get_file_signature
from orchestrator.state.job_results import Catalog
from orchestrator.state.job_specs import Device
from orchestrator.state.journal import Journal
from orchestrator.state.marker import Marker
from orchestrator.state.paths import QueuePaths
from orchestrator.state.skill_state import SkillState
from orchestrator.state.workspace import Plan

Amendment = Callable[[ParsedManifest], None]
"""Changes a manifest in memory, before it is validated."""


class Planner:
    def __init__(
        self, paths: QueuePaths, device: Device, executor: LocalExecutor, only: list[str] | None
    ) -> None:
        self.paths = paths
        self.workspace_watch = WorkspaceWatch(paths.workspace.root)
        self.device = device
        self.run_id = uuid.uuid4().hex
        # Reading the journal and markers rejects a newer format before anything is written.
        self.journal = Journal(paths.journal)
        self._marked_names = {path.stem: Marker.read(path) for path in paths.list_markers()}.keys()
        self.skills: list[Skill] = []
        self.budgets: dict[str, int] = {}
        """Each skill's iteration count in the manifest, which a dry run shortens."""
        self.notify_urls: list[str] = []
        self.manifest_error: str | None = None
        self.states: dict[str, SkillState] = {}
        self.selected_states: list[SkillState] = []
        """Those that `only` names and their dependencies, in the order of training."""
        self._only = None if only is None else set(only)
        self._start_time = time.time()
        self._catalog_cache = CatalogCache(paths.workspace, executor)
        self._loaded_signatures: list[str | None] | None = None
        self._saved_skills: list[Skill] | None = None

    @property
    def catalog(self) -> Catalog:
        return self._catalog_cache.catalog

    @property
    def outdated(self) -> bool:
        """The manifest, the journal or `tasks/` has changed since the last load."""
        return self._get_signatures() != self._loaded_signatures

    def invalidate(self) -> None:
        """Make the plan outdated. File signatures miss markers and edits inside a task file."""
        self._loaded_signatures = None

    def prepare_run(self) -> None:
        """Do nothing. The scheduler calls this hook once it holds the queue lock."""

    async def load_manifest(self, amend: Amendment | None = None) -> None:
        """Load the skills, importing the tasks if needed. Raise UserError if any is invalid."""
        self._loaded_signatures = self._get_signatures()
        parsed = parse_manifest(self.paths.manifest, self.paths.profile, self.paths.workspace.tasks)
        if amend:
            amend(parsed)
        resolver = await self._catalog_cache.resolve_skills(
            lambda catalog: SkillResolver(parsed, catalog, self.device)
        )
        started_names = self._marked_names | {
            name
            for name, history in self.journal.skills.items()
            if any(attempt.end_iteration for attempt in history.attempts)
        }
        self.skills = resolver.get_validated_skills(started_names)
        self.budgets = {skill.name: skill.iterations or 0 for skill in self.skills}
        self.notify_urls = parsed.notify

    async def reload_manifest(self) -> None:
        """Load the skills until they are current. On an error, keep the previous skills."""
        while self.outdated:
            try:
                await self.load_manifest()
                self.manifest_error = None
            except UserError as error:
                self.manifest_error = str(error)

    def save_plan(self) -> None:
        """Save the skills for `queue status`, which reads them while the manifest is invalid."""
        if self.skills != self._saved_skills:
            with suppress(OSError):
                Plan(skills=self.skills).write(self.paths.plan, durable=False)
                self._saved_skills = self.skills

    def update_states(self) -> None:
        """Recompute `states` and `selected_states` from the journal and the markers."""
        states = skill_state.load_skill_states(self.paths, self.skills, self.catalog, self.journal)
        for name, state in states.items():
            request = state.history.retry_request
            request_time = max(request.time if request else 0, state.history.priority or 0)
            if self._only is not None and request_time >= self._start_time:
                self._only.add(name)
        names = skill_state.include_dependencies(
            states, states if self._only is None else self._only
        )
        self.states = states
        self.selected_states = [
            states[name] for name in skill_state.sort_by_priority(states, names)
        ]

    def select_next_skill(self, excluded: Container[str] = ()) -> SkillState | None:
        """Return the first selected skill that can run now and is not in `excluded`."""
        names = (state.skill.name for state in self.selected_states)
        return skill_state.select_next_skill(self.states, (n for n in names if n not in excluded))

    def redact_secrets(self, text: str) -> str:
        """Remove the manifest's notification URLs and `env` values from `text`."""
        env_values = [value for skill in self.skills for value in skill.env.values()]
        return redaction.redact_secrets(text, [*self.notify_urls, *env_values])

    def _get_signatures(self) -> list[str | None]:
        inputs = (self.paths.manifest, self.paths.journal, self.paths.workspace.tasks)
        return [get_file_signature(path) for path in inputs]
