"""Options shared by several commands."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.errors import UserError


class DeviceChoice(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


class ExecutorChoice(StrEnum):
    local = "local"
    slurm = "slurm"


def complete_skill(context: typer.Context, incomplete: str) -> list[str]:
    """Return the skill names that start with `incomplete`, for shell completion."""
    from orchestrator.cli.selection import open_queue

    with suppress(UserError, OSError):
        manifest = context.params.get("manifest")
        reader = open_queue(Path(manifest) if manifest else None, context.params.get("profile"))
        return [skill.name for skill in reader.read().skills if skill.name.startswith(incomplete)]
    return []


ManifestArgument = Annotated[
    Path, typer.Argument(metavar="MANIFEST", help="The list of skills, such as skills.yaml.")
]
ManifestOption = Annotated[
    Path | None,
    typer.Option("--manifest", "-m", help="Act on this manifest's queue, not the last one run."),
]
ProfileOption = Annotated[
    str | None, typer.Option(help="A profile of the manifest, or '' for none.")
]
DeviceOption = Annotated[
    DeviceChoice | None, typer.Option(help="Default: the NVIDIA GPU if there is one.")
]
GpusOption = Annotated[
    str | None, typer.Option(metavar="0,1", help="Run one job at a time on each of these GPUs.")
]
ExecutorOption = Annotated[ExecutorChoice, typer.Option(help="Where the jobs run.")]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SKILL...", help="Only these and their dependencies.", autocompletion=complete_skill
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SkillArgument = Annotated[
    str | None, typer.Argument(metavar="[SKILL]", autocompletion=complete_skill, show_default=False)
]
RequiredSkillArgument = Annotated[
    str, typer.Argument(metavar="SKILL", autocompletion=complete_skill)
]
SkillsArgument = Annotated[
    list[str], typer.Argument(metavar="SKILL...", autocompletion=complete_skill)
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Override the task's config. Repeatable."),
]
CheckpointOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|latest",
        help="Use this checkpoint, or the skill's newest, instead of the published policy.",
    ),
]
