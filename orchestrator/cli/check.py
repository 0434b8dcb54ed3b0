"""`queue check`."""

import typer

from orchestrator.cli import options
from orchestrator.errors import ExitStatus


def check_queue(
    manifest: options.ManifestArgument,
    profile: options.ProfileOption = None,
    only: options.OnlyOption = None,
    device: options.DeviceOption = None,
    gpus: options.GpusOption = None,
    executor: options.ExecutorOption = options.ExecutorChoice.local,
) -> None:
    """Run every skill briefly at its real size, to find failures before a long run."""
    from orchestrator.cli.launch import run_scheduler
    from orchestrator.cli.run_options import RunOptions
    from orchestrator.views.dry_run_summary import format_dry_run_summary

    run_options = RunOptions(manifest, profile, only, device, gpus, executor)
    status, scheduler = run_scheduler(run_options, dry_run=True)
    planner = scheduler.planner
    text, passed = format_dry_run_summary(planner.paths, planner.selected_states, planner.budgets)
    if planner.states:
        print(text)
    raise typer.Exit(status or (ExitStatus.DONE if passed else ExitStatus.FAILED))
