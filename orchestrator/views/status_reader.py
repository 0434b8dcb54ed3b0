"""Reads a queue's status from disk, without starting a process or importing a task."""

from dataclasses import asdict
from statistics import median

from orchestrator.errors import UserError
from orchestrator.manifest.loader import parse_manifest
from orchestrator.manifest.resolver import SkillResolver
from orchestrator.manifest.skill import Skill
from orchestrator.state.atomic_io import get_file_signature
from orchestrator.state.job_results import Catalog
from orchestrator.state.journal import Journal
from orchestrator.state.paths import QueuePaths
from orchestrator.state.skill_state import SkillState, include_dependencies, load_skill_states
from orchestrator.state.workspace import EnvLimitCache, KnownGpu, Plan, SchedulerState
from orchestrator.system import locks
from orchestrator.views.skill_status import get_existing_path, read_skill_status
from orchestrator.views.status_schema import GpuStatus, QueueStatus, SkillStatus


class StatusReader:
    """Reads a queue's status, and parses the manifest again only when its inputs change."""

    def __init__(self, paths: QueuePaths, default_device: str) -> None:
        self.paths = paths
        self.default_device = default_device
        self.journal = Journal(paths.journal)
        self.skill_states: dict[str, SkillState] = {}
        self._cache_key: object = None

    def read(self) -> QueueStatus:
        """Return the current status, and update `skill_states` to match."""
        paths = self.paths
        running = locks.is_held(paths.scheduler_lock)
        scheduler = SchedulerState.read(paths.scheduler)
        active = scheduler if running else None
        states = self.load_states()
        limits = EnvLimitCache.read(paths.workspace.env_limits) or EnvLimitCache()
        skills = [read_skill_status(paths, state, limits, running) for state in states.values()]
        selected = include_dependencies(states, active.only) if active and active.only else None
        broken_files = self._catalog.broken.items()
        return QueueStatus(
            queue=paths.name,
            running=running,
            pid=active.pid if active else None,
            device=self.read_device(),
            gpus=self._read_gpus(scheduler, skills),
            slurm=bool(scheduler and scheduler.slurm),
            waiting=active.waiting if active else None,
            problems=[
                *self._manifest_problems,
                *(f"tasks/{name} fails to import: {file.error}" for name, file in broken_files),
                *(scheduler.problems if scheduler else []),
            ],
            seconds_left=estimate_time_left(skills, selected, scheduler.lanes if scheduler else 1),
            report=get_existing_path(paths.report),
            skills=skills,
        )

    def load_states(self) -> dict[str, SkillState]:
        """Update and return `skill_states`."""
        is_running = locks.is_held(self.paths.scheduler_lock)
        active = SchedulerState.read(self.paths.scheduler) if is_running else None
        self._refresh_manifest(self.read_device(), active.manifest_error if active else None)
        self.skill_states = load_skill_states(self.paths, self._skills, self._catalog, self.journal)
        return self.skill_states

    def read_device(self) -> str:
        """Return the device of the last scheduler, or else the default one."""
        scheduler = SchedulerState.read(self.paths.scheduler)
        return scheduler.device if scheduler else self.default_device

    def _refresh_manifest(self, device: str, error: str | None) -> None:
        """Load the skills. `error` is the scheduler's validation error, if it has one."""
        paths = self.paths
        files = (paths.manifest, paths.plan, paths.workspace.catalog, paths.workspace.tasks)
        cache_key = (list(map(get_file_signature, files)), device, error)
        if cache_key == self._cache_key:
            return
        self._catalog = Catalog.read(paths.workspace.catalog) or Catalog()
        try:
            manifest = parse_manifest(paths.manifest, paths.profile, paths.workspace.tasks)
            resolver = SkillResolver(manifest, self._catalog, device)
            self._skills: list[Skill] = resolver.get_unvalidated_skills()
        except UserError as parse_error:
            if not paths.plan.exists():
                raise
            error = str(parse_error)
        self._manifest_problems = []
        self.journal.refresh()
        started = {name for name, history in self.journal.skills.items() if history.open_attempt}
        if error and (plan := Plan.read(paths.plan)):
            self._skills = plan.skills
            self._manifest_problems = [f"Invalid manifest; showing the last valid one. {error}"]
        elif removed := started - {skill.name for skill in self._skills}:
            # A skill that is removed from the manifest stays visible until its attempt ends.
            plan = Plan.read(paths.plan) or Plan(skills=[])
            training = [skill for skill in plan.skills if skill.name in removed]
            self._skills += [skill.model_copy(update={"needs": []}) for skill in training]
        self._cache_key = cache_key

    def _read_gpus(
        self, scheduler: SchedulerState | None, skills: list[SkillStatus]
    ) -> list[GpuStatus]:
        if not (scheduler.gpus if scheduler else self.default_device == "cuda"):
            return []
        from orchestrator.system.gpu import Gpu, GpuUnavailableError

        try:
            gpus = [Gpu(**dict(info)) for info in scheduler.gpus] if scheduler else [Gpu.find("0")]
        except GpuUnavailableError:
            known = KnownGpu.read(self.paths.workspace.known_gpu)
            return [GpuStatus(name=known.name if known else "GPU")]
        skill_by_device = {s.attempts[-1].device: s.name for s in skills if s.state == "running"}
        statuses = [GpuStatus(**asdict(gpu), skill=skill_by_device.get(gpu.uuid)) for gpu in gpus]
        for gpu, status in zip(gpus, statuses, strict=True):
            if reading := gpu.try_read():
                status.memory_used = reading.used
                status.memory_total = reading.total
                status.load = reading.load
                status.temperature = reading.temperature
        return statuses


def estimate_time_left(
    skills: list[SkillStatus], selected: list[str] | None, slot_count: int
) -> float | None:
    """Set each skill's `seconds_left` and return the queue's. Unknown speeds use the median."""
    iteration_times = [s.seconds_per_iteration for s in skills if s.seconds_per_iteration]
    if not iteration_times:
        return None
    default_time = median(iteration_times)
    durations = [0.0]
    for skill in skills:
        if skill.state in ("pending", "running") and skill.iterations:
            remaining = max(0, skill.iterations - skill.iteration)
            skill.seconds_left = remaining * (skill.seconds_per_iteration or default_time)
            if selected is None or skill.name in selected or skill.state == "running":
                durations.append(skill.seconds_left)
    return max(sum(durations) / slot_count, *durations) or None
