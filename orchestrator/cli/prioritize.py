"""`queue prioritize`."""

from orchestrator.cli.options import ManifestOption, ProfileOption, SkillsArgument
from orchestrator.errors import UserError


def prioritize_skills(
    skills: SkillsArgument, manifest: ManifestOption = None, profile: ProfileOption = None
) -> None:
    """Run these skills next, in this order, with what they need. A running job continues."""
    from orchestrator.cli.selection import get_skill, open_queue
    from orchestrator.state.events import Prioritized
    from orchestrator.state.skill_state import sort_by_priority
    from orchestrator.views.formatting import sanitize_text

    reader = open_queue(manifest, profile)
    states = reader.load_states()
    for name in skills:
        if (state := get_skill(states, name)).state != "pending":
            hint = state.reason or "`queue retry` runs it again"
            raise UserError(f"{name} is {state.state}, not pending: {hint}")
    with reader.journal.locked():
        for name in reversed(skills):  # The latest event has the highest priority.
            reader.journal.append(Prioritized(skill=name))
    states = reader.load_states()
    order = sort_by_priority(states, list(states))
    pending = [name for name in order if states[name].state == "pending"]
    last_index = max((pending.index(name) for name in skills if name in pending), default=-1)
    print(sanitize_text(f"Next: {', '.join(pending[: last_index + 1])}"))
