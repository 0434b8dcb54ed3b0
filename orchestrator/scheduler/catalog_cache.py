"""The task catalog, which a worker rebuilds by importing the tasks whenever they change."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress

from orchestrator.errors import UserError
from orchestrator.executors.base import Job
from orchestrator.executors.local import LocalExecutor
from orchestrator.manifest.resolver import SkillResolver
from orchestrator.scheduler.waiting import POLL_SECONDS, start_temporary_job, wait_for_job
from orchestrator.state.fingerprints import compute_catalog_fingerprint
from orchestrator.state.job_results import Catalog, ExitInfo, ImportProgress
from orchestrator.state.job_specs import CatalogSpec
from orchestrator.state.paths import Workspace

FILE_TIMEOUT_SECONDS = 120
"""For importing one task file."""
LIBRARY_TIMEOUT_SECONDS = 900
"""For importing mjlab and torch, possibly from a slow network disk."""
MAX_ROUNDS = 3


class CatalogCache:
    def __init__(self, workspace: Workspace, executor: LocalExecutor) -> None:
        self.catalog = Catalog.read(workspace.catalog) or Catalog()
        self._workspace = workspace
        self._executor = executor
        # An import may have failed for an external reason, so each run retries it.
        self._retry_broken_files = bool(self.catalog.broken)

    async def resolve_skills(self, resolve: Callable[[Catalog], SkillResolver]) -> SkillResolver:
        """Return `resolve(catalog)` for a current catalog."""
        resolver = resolve(self.catalog)
        for _ in range(MAX_ROUNDS):  # An import may discover tasks, whose overrides need checking.
            spec = CatalogSpec(
                tasks_folder=self._workspace.tasks,
                wanted_tasks=sorted({skill.task for skill in resolver.skills.values()}),
                override_keys=sorted(resolver.get_override_keys()),
            )
            if self._is_current(spec):
                break
            await self._rebuild_catalog(spec)
            resolver = resolve(self.catalog)
        return resolver

    def _is_current(self, spec: CatalogSpec) -> bool:
        catalog = self.catalog
        return (
            not self._retry_broken_files
            and catalog.fingerprint == compute_catalog_fingerprint(self._workspace.tasks, catalog)
            and set(spec.wanted_tasks) <= catalog.tasks.keys() | catalog.absent
            and set(spec.override_keys) <= catalog.overrides.keys()
        )

    async def _rebuild_catalog(self, spec: CatalogSpec) -> None:
        previous = self.catalog
        initial_fingerprint = compute_catalog_fingerprint(self._workspace.tasks, previous)
        failure_count = 0
        while not (catalog := await self._import_tasks(spec, failure_count < MAX_ROUNDS)):
            failure_count += 1
        for name, file in catalog.broken.items():
            file.tasks += [task for task, info in previous.tasks.items() if info.file == name]
            file.tasks += previous.broken[name].tasks if name in previous.broken else []
            file.tasks = sorted(set(file.tasks) - catalog.tasks.keys())
        catalog.absent = set(spec.wanted_tasks) - catalog.tasks.keys()
        # The catalog may lack a file that was added during the import.
        if initial_fingerprint == compute_catalog_fingerprint(self._workspace.tasks, previous):
            catalog.fingerprint = compute_catalog_fingerprint(self._workspace.tasks, catalog)
        if catalog.fingerprint == previous.fingerprint:  # Keep the overrides of other queues.
            catalog.overrides = previous.overrides | catalog.overrides
        self.catalog = catalog
        self._retry_broken_files = False
        with suppress(OSError):  # The file is only a cache.
            catalog.write(self._workspace.catalog, durable=False)

    async def _import_tasks(self, spec: CatalogSpec, retry_if_killed: bool) -> Catalog | None:
        """Return None to request a retry. A file that crashed or hung is added to `spec`."""
        with start_temporary_job(self._executor, spec) as job:
            exited = await _wait_for_imports(job)
            if catalog := Catalog.read(job.directory.catalog):
                return catalog
            record = ExitInfo.read(job.directory.exit)
            exit_code = record.code if record else -signal.SIGKILL
            if exited and retry_if_killed and exit_code == -signal.SIGKILL:
                return None  # An external kill is not the fault of a task file.
            if progress := ImportProgress.read(job.directory.progress):
                crash = f"it ended the process with status {exit_code}"
                timeout = f"it was still importing after {FILE_TIMEOUT_SECONDS} s"
                spec.fatal_files[progress.file] = crash if exited else timeout
                return None
            log = (
                job.directory.log.read_text(errors="replace") if job.directory.log.exists() else ""
            )
            raise UserError(f"mjlab could not be imported:\n{log[-2000:]}")


async def _wait_for_imports(job: Job) -> bool:
    """Return True when `job` exits, or False when one import times out."""
    last_progress = None
    deadline = time.monotonic() + LIBRARY_TIMEOUT_SECONDS
    while not await wait_for_job(job, POLL_SECONDS):
        if (progress := ImportProgress.read(job.directory.progress)) != last_progress:
            last_progress = progress
            deadline = time.monotonic() + FILE_TIMEOUT_SECONDS
        if time.monotonic() > deadline:
            return False
    return True
