"""`queue run`."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from orchestrator.cli import options


class MultiValueOnlyCommand(TyperCommand):
    """Parses `--only a b` as `--only a --only b`."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        expanded: list[str] = []
        for token in arguments:
            is_value = not token.startswith("-") and not token.endswith((".yaml", ".yml"))
            if is_value and expanded[-2:-1] == ["--only"]:
                expanded.append("--only")
            expanded.append(token)
        return super().parse_args(context, expanded)


def run_queue(
    manifest: options.ManifestArgument,
    profile: options.ProfileOption = None,
    only: options.OnlyOption = None,
    device: options.DeviceOption = None,
    gpus: options.GpusOption = None,
    executor: options.ExecutorOption = options.ExecutorChoice.local,
    detach: Annotated[bool, typer.Option("--detach", help="Run in the background.")] = False,
    until: Annotated[
        str | None, typer.Option(metavar="HH:MM", help="Checkpoint and stop at this local time.")
    ] = None,
) -> None:
    """Train every skill that is not done. Safe to repeat."""
    from orchestrator.cli.launch import detach_scheduler, run_scheduler
    from orchestrator.cli.run_options import RunOptions

    run_options = RunOptions(manifest, profile, only, device, gpus, executor, until)
    raise typer.Exit(detach_scheduler(run_options) if detach else run_scheduler(run_options)[0])
