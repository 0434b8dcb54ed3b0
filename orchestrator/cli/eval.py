"""`queue eval`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from orchestrator.cli.options import (
    CheckpointOption,
    ManifestOption,
    ProfileOption,
    SetOption,
    SkillArgument,
    complete_skill,
)
from orchestrator.errors import ExitStatus, UserError


def evaluate_skills(
    skill: SkillArgument = None,
    checkpoint: CheckpointOption = None,
    onnx: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            resolve_path=True,
            help="Evaluate this policy with the skill's task and test, and publish nothing.",
        ),
    ] = None,
    assignments: SetOption = None,
    run: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Evaluate this run instead of the selected one."),
    ] = None,
    recovery: Annotated[
        str | None,
        typer.Option(
            metavar="SKILL",
            autocompletion=complete_skill,
            help="Push the robot over, and evaluate the handover to this get-up skill and back.",
        ),
    ] = None,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Roll out a skill's ONNX, or every finished skill's, for a verdict and GIFs."""
    from orchestrator.cli import entries, evaluation
    from orchestrator.cli.selection import get_skill, load_planner, open_queue
    from orchestrator.executors.local import BACKGROUND_NICENESS, LocalExecutor

    sources = {"--checkpoint": checkpoint, "--onnx": onnx, "--run": run, "--recovery": recovery}
    given = [option for option, value in sources.items() if value is not None]
    if len(given) > 1:
        raise UserError(f"{' and '.join(given)} are mutually exclusive")
    if given and skill is None:
        role = "that walks" if recovery is not None else "whose task it is evaluated on"
        raise UserError(f"{given[0]} needs the skill {role}")
    if assignments and not onnx:
        raise UserError(
            "--set needs --onnx: a run is evaluated with the config that it trained with"
        )
    reader = open_queue(manifest, profile)
    executor = LocalExecutor(reader.paths.workspace.root, None, niceness=BACKGROUND_NICENESS)
    with TemporaryDirectory(prefix="mjlab-queue-") as directory:
        snapshot = None
        if skill is not None and checkpoint is not None:
            snapshot = evaluation.copy_checkpoint(reader, skill, checkpoint, Path(directory))
        amend = None
        if skill is not None and assignments:
            get_skill(reader.load_states(), skill)
            amend = entries.build_override_amendment(skill, assignments)
        planner = load_planner(reader, executor, amend)
        if skill is None:
            specs = evaluation.build_finished_specs(planner)
        elif onnx:
            specs = [evaluation.build_onnx_spec(planner, skill, onnx)]
        elif snapshot:
            specs = [evaluation.build_checkpoint_spec(planner, skill, snapshot)]
        else:
            specs = [evaluation.build_named_spec(planner, skill, run)]
        if recovery is not None:
            specs[0].recovery = evaluation.build_named_spec(planner, recovery)
        succeeded = [evaluation.run_and_print(planner, executor, spec) for spec in specs]
    raise typer.Exit(ExitStatus.DONE if all(succeeded) else ExitStatus.FAILED)
