"""Starts an attempt: builds its spec, records it in the journal and submits its job."""

import time
from collections.abc import Sequence

from orchestrator.executors.base import Job
from orchestrator.manifest.resolver import resolve_workspace_path
from orchestrator.manifest.schema import EarlyStop
from orchestrator.scheduler import checkpoints
from orchestrator.scheduler.events import EventLog
from orchestrator.scheduler.planner import Planner
from orchestrator.scheduler.slots import Slot
from orchestrator.state.events import AttemptStarted
from orchestrator.state.history import create_run_id
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import QueuePaths
from orchestrator.state.recovery import save_event_copy
from orchestrator.state.remedies import plan_attempt
from orchestrator.state.skill_state import SkillState
from orchestrator.state.workspace import EnvLimitCache
from orchestrator.system import memory


def start_attempt(
    state: SkillState, slot: Slot, locks: Sequence[int], planner: Planner, events: EventLog
) -> Job:
    """Submit the skill's next attempt to `slot`. The job inherits the descriptors in `locks`."""
    paths = planner.paths
    run = state.selected_run
    skill = run.skill if run else state.skill
    if state.trained and state.marker:
        # Export the finished checkpoint, without further training.
        changes = {"iterations": state.marker.iterations, "early_stop": EarlyStop(enabled=False)}
        skill = skill.model_copy(update=changes)
    # A dry run measures the env limit, so it ignores the cache.
    cache = None if paths.dry_run else EnvLimitCache.read(paths.workspace.env_limits)
    env_limit = cache.get_env_count(skill, slot.device_id) if cache else skill.num_envs
    settings = plan_attempt(state, slot.device_id, planner.run_id, env_limit)
    number = _get_next_attempt_number(state, paths)
    task = planner.catalog.tasks.get(skill.task)
    spec = TrainSpec(
        queue=paths.name,
        skill=skill,
        tasks_folder=paths.workspace.tasks,
        task_files=planner.catalog.files,
        task_sources=task.sources if task else [],
        run_id=run.run.id if run else create_run_id(skill.name, state.config.key, time.time()),
        attempt=number,
        device=planner.device,
        remedies=settings.remedies,
        checkpoints=checkpoints.list_usable_checkpoints(state, paths),
        init_from=checkpoints.get_source_checkpoint(state, paths),
        passed=checkpoints.find_passed_checkpoint(state, paths),
        interface=checkpoints.find_interface(state, paths),
        evaluation_history=paths.get_evaluation_history_path(skill.name),
    )
    if skill.resume_from:
        spec.resume_from = resolve_workspace_path(paths.workspace.root, skill.resume_from)
    reading = slot.gpu.try_read() if slot.gpu else None
    started = AttemptStarted(
        skill=skill.name,
        number=number,
        run_id=spec.run_id,
        config=run.run.config if run else state.config,
        had_marker=state.artifacts.marker is not None,
        task=skill.task,
        iterations=skill.iterations or 0,
        remedies=settings.remedies,
        expected_start=spec.checkpoints[0].iterations if spec.checkpoints else 0,
        afresh=run is None,
        only_exports=state.trained,
        fresh_attempts=state.resets_attempt_count,
        recipe=skill.recipe,
        entry=skill.entry,
        code=state.files.compute_code_digest(skill),
        footprint=skill.footprint,
        asked_envs=skill.num_envs,
        asked_nan_safe=skill.nan_safe,
        lasting_envs=settings.persistent_envs,
        resume_from=skill.resume_from,
        device=slot.device_id,
        gpu_used_before=reading.used if reading else None,
        oom_kills_before=memory.read_oom_kill_count(),
    )

    def record_start(slurm_name: str | None) -> None:
        started.slurm_name = slurm_name
        planner.journal.append(started)
        save_event_copy(paths, started)

    job = slot.executor.submit_job(
        paths.get_attempt_paths(skill.name, spec.attempt),
        spec,
        on_submit=record_start,
        held_locks=locks,
        env=skill.env,
        memory_limit=skill.memory_limit,
    )
    events.log(f"{slot.log_prefix}{skill.name}: attempt {spec.attempt}, {_describe_start(started)}")
    return job


def _get_next_attempt_number(state: SkillState, paths: QueuePaths) -> int:
    """Skip the directories that hold job output, in case the journal was deleted."""
    number = state.history.last.number + 1 if state.history.last else 1
    while paths.get_attempt_paths(state.skill.name, number).has_job_files:
        number += 1
    return number


def _describe_start(started: AttemptStarted) -> str:
    if started.only_exports:
        return "exporting again from the checkpoint"
    origin = started.expected_start or started.resume_from or 0
    text = f"from {origin} to iteration {started.iterations} with {started.remedies.num_envs} envs"
    if started.remedies.num_envs < started.asked_envs:
        text += f" of the {started.asked_envs} requested"
    return f"{text}, NaN-safe" if started.remedies.nan_safe else text
