"""`queue retry`."""

from typing import Annotated

import typer

from orchestrator.cli.options import DeviceOption, ManifestOption, ProfileOption, complete_skill
from orchestrator.errors import UserError


def retry_skills(
    skills: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SKILL]...",
            help="Default: every failed or cancelled skill. A finished one is retrained.",
            autocompletion=complete_skill,
        ),
    ] = None,
    downgrade: Annotated[
        bool, typer.Option("--downgrade", help="Use 70 % of the last attempt's envs.")
    ] = False,
    nan_safe: Annotated[bool, typer.Option("--nan-safe", help="Add the NaN-safe patch.")] = False,
    num_envs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Use this many envs.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start from iteration 0.")] = False,
    stale: Annotated[
        bool, typer.Option("--stale", help="Retrain the skills whose task's code changed.")
    ] = False,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
    device: DeviceOption = None,
) -> None:
    """Run failed skills again with a new attempt count, or send them to the running scheduler."""
    import retry_policies
    from orchestrator.cli import control, launch, selection
    from orchestrator.cli.run_options import RunOptions
    from orchestrator.state.requests import build_retry_request
    from orchestrator.state.workspace import SchedulerState
    from orchestrator.views.formatting import sanitize_text

    if downgrade and num_envs:
        raise UserError("--downgrade and --num-envs are mutually exclusive")
    reader = selection.open_queue(manifest, profile)
    all_skills = reader.read().skills
    requests = []
    for skill in control.select_skills_to_retry(all_skills, skills or [], stale):
        last_envs = skill.attempts[-1].num_envs if skill.attempts else skill.num_envs
        request = build_retry_request(reader.skill_states[skill.name], fresh or stale)
        request.nan_safe = nan_safe
        request.num_envs = retry_policies.downgrade(last_envs) if downgrade else num_envs
        requests.append(request)
    names = [request.skill for request in requests]
    if not requests:
        print(f"No skill is {'stale' if stale else 'failed'}, so there is nothing to retry.")
    elif control.send_retry_requests(reader.paths, reader.journal, requests):
        print(sanitize_text(f"Sent to the running scheduler: {', '.join(names)}"))
    else:
        if not skills:  # The skills that these block can run afterwards.
            names += [skill.name for skill in all_skills if skill.state == "blocked"]
        run_options = RunOptions(reader.paths.manifest, reader.paths.profile or "", names, device)
        if not device and (previous := SchedulerState.read(reader.paths.scheduler)):
            run_options = run_options.with_devices_of(previous)
        raise typer.Exit(launch.run_scheduler(run_options, requests)[0])
