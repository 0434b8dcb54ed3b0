"""Finds the checkpoints that a skill's next attempt may load."""

from pathlib import Path

from orchestrator.manifest.resolver import resolve_workspace_path
from orchestrator.state.history import Attempt
from orchestrator.state.job_specs import Checkpoint
from orchestrator.state.paths import PolicyPaths, QueuePaths
from orchestrator.state.skill_state import SkillState


def list_usable_checkpoints(state: SkillState, paths: QueuePaths) -> list[Checkpoint]:
    """Return the checkpoints to resume from, newest first. The worker validates them."""
    checkpoints = []
    marker = state.marker
    if marker:
        checkpoints += [
            Checkpoint(path=policy.checkpoint, iterations=marker.iterations, prunable=False)
            for policy in _list_result_copies(state, paths)
            if policy.checkpoint.is_file()
        ]
    checkpoints += list_saved_checkpoints(state.resumable_attempts, paths)
    if marker and state.trained:
        checkpoints = [each for each in checkpoints if each.iterations <= marker.iterations]
    return sorted(checkpoints, key=lambda checkpoint: -checkpoint.iterations)


def list_saved_checkpoints(attempts: list[Attempt], paths: QueuePaths) -> list[Checkpoint]:
    """Return the checkpoints of `attempts` that no rollback has discarded, newest first."""
    checkpoints = []
    for attempt in reversed(attempts):
        limit = attempt.max_usable_iteration
        saved = paths.get_attempt_paths(attempt.started.skill, attempt.number).list_checkpoints()
        for iterations, path in saved.items():
            if limit is None or iterations <= limit:
                checkpoints.append(Checkpoint(path=path, iterations=iterations))
    return sorted(checkpoints, key=lambda checkpoint: -checkpoint.iterations)


def find_interface(state: SkillState, paths: QueuePaths) -> Path | None:
    """Return the directory with the contract that the selected run has trained with."""
    policies = _list_result_copies(state, paths)
    for attempt in reversed(state.resumable_attempts):
        policies.append(paths.get_attempt_paths(state.skill.name, attempt.number).policy)
    return next((policy.root for policy in policies if policy.contract.is_file()), None)


def find_passed_checkpoint(state: SkillState, paths: QueuePaths) -> Path | None:
    """Return the checkpoint of the newest attempt that passed an early-stop check."""
    for attempt in reversed(state.resumable_attempts):
        path = paths.get_attempt_paths(state.skill.name, attempt.number).passed_checkpoint
        if path.exists():
            return path
    return None


def get_source_checkpoint(state: SkillState, paths: QueuePaths) -> Path | None:
    """Return the checkpoint that `init_from` names, as a skill or as a file."""
    source = state.skill.init_from
    if source in state.skill.needs:
        return paths.get_policy_paths(source).checkpoint
    return resolve_workspace_path(paths.workspace.root, source) if source else None


def _list_result_copies(state: SkillState, paths: QueuePaths) -> list[PolicyPaths]:
    """Return the directories that have had a copy of the selected run's policy."""
    run = state.selected_run
    if not run or not run.result:
        return []
    name = state.skill.name
    exported = [attempt.number for attempt in run.run.attempts if attempt.succeeded][-1:]
    policies = [run.result.policy, *(paths.get_attempt_paths(name, n).policy for n in exported)]
    if run.published and state.artifacts.marker_file == "valid":
        policies.append(paths.get_policy_paths(name))
    return list(dict.fromkeys(policies))
