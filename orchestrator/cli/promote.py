"""`queue promote`."""

from typing import Annotated

import typer

from orchestrator.cli.options import ManifestOption, ProfileOption, RequiredSkillArgument


def promote_run(
    skill: RequiredSkillArgument,
    run: Annotated[str, typer.Argument(metavar="RUN", help="An id from `queue runs`.")],
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Publish a finished run, until the skill's entry changes or another run is promoted."""
    from orchestrator.cli import control, selection
    from orchestrator.views.formatting import sanitize_text

    planner = selection.load_planner(selection.open_queue(manifest, profile))
    run_id = control.promote_run(planner, skill, run, selection.print_warning)
    onnx = planner.paths.get_policy_paths(skill).onnx
    print(sanitize_text(f"{skill}: published run {run_id}, {onnx}"))
