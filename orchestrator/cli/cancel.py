"""`queue cancel`."""

from orchestrator.cli.options import ManifestOption, ProfileOption, SkillsArgument


def cancel_skills(
    skills: SkillsArgument, manifest: ManifestOption = None, profile: ProfileOption = None
) -> None:
    """Checkpoint these skills and skip them until `queue retry`, or withdraw their retry."""
    from orchestrator.cli import control, selection
    from orchestrator.views.formatting import sanitize_text

    reader = selection.open_queue(manifest, profile)
    for name, event in control.cancel_skills(reader, skills).items():
        if event is None:
            outcome = "nothing to cancel"
        elif event.skip:
            outcome = "cancelled; `queue retry` resumes it"
        else:
            outcome = "cancelled; it keeps its finished run"
        print(sanitize_text(f"{name}: {outcome}"))
