"""Brings the published files in line with the runs that the entries select, without training."""

from collections.abc import Callable

from orchestrator.scheduler import migration, publishing, reuse
from orchestrator.scheduler.planner import Planner
from orchestrator.state.events import PromotionEnded, Published
from orchestrator.state.skill_state import SkillState

Log = Callable[[str], None]


def reconcile_queue(planner: Planner, log: Log, log_once: Log, on_problem: Log) -> None:
    """Migrate, reuse and publish stored runs, and update the planner's states. Idempotent."""
    with planner.journal.locked():
        planner.update_states()
        states = planner.states.values()
        if sum(migration.migrate_runs(planner.paths, planner.journal, each) for each in states):
            planner.update_states()
        if not planner.paths.dry_run:
            _reuse_orphaned_results(planner, log_once)
        states = planner.states.values()
        if sum(_reconcile_skill(planner, state, log, on_problem) for state in states):
            planner.update_states()
    for state in planner.selected_states:
        if state.state == "pending" and (cause := state.describe_retraining()):
            log_once(f"{state.skill.name}: {cause}")


def _reconcile_skill(planner: Planner, state: SkillState, log: Log, on_problem: Log) -> bool:
    """Publish what `state` calls for, and return whether the state is now outdated."""
    name = state.skill.name
    if state.has_manual_marker:
        return False
    promotion_ended = state.history.promotion is not None and state.promoted_run is None
    if promotion_ended:
        planner.journal.append(PromotionEnded(skill=name))
    run = state.selected_run if state.publishable else state.published_run
    if not run or not run.result:
        return promotion_ended
    is_damaged = not run.is_view_current or state.artifacts.marker_file != "valid"
    if not is_damaged or not run.result.is_complete():
        publishing.publish_current_evaluation(planner.paths, run, on_problem)
        return promotion_ended
    publishing.publish_run(planner.paths, run, on_problem)
    planner.journal.append(Published(skill=name, run_id=run.run.id))
    log(f"{name}: published run {run.run.id}, without training")
    return True


def _reuse_orphaned_results(planner: Planner, log: Log) -> None:
    if not any(map(reuse.needs_first_run, planner.states.values())):
        return
    if orphans := reuse.find_orphaned_skills(planner.paths, set(planner.states)):
        log(reuse.describe_orphans(orphans))
        # Reusing an `init_from` source determines the key of the skills that depend on it.
        while reuse.reuse_results(planner.paths, planner.states, orphans, log):
            planner.update_states()
