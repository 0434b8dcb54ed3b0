"""`queue bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import ManifestOption, ProfileOption
from orchestrator.errors import UserError


def bundle_policies(
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: bundles/<queue> in the workspace.")
    ] = None,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Write the passed policies, their contracts and one manifest for the robot's runtime."""
    from orchestrator.cli.selection import open_queue, print_warning
    from orchestrator.scheduler.bundle import write_bundle
    from orchestrator.views.formatting import sanitize_text

    reader = open_queue(manifest, profile)
    directory = output or reader.paths.bundle
    with reader.journal.locked():  # No policy is published meanwhile.
        passed = []
        for name, state in reader.load_states().items():
            evaluation = state.read_evaluation() if state.state == "done" else None
            if evaluation and evaluation.verdict == "passed":
                passed.append(state)
            elif state.state == "done":
                verdict = evaluation.verdict if evaluation else None
                print_warning(f"{name} is omitted: it {'is weak' if verdict else 'has no verdict'}")
            else:
                print_warning(f"{name} is omitted: it is {state.state}")
        if not passed:
            raise UserError("no skill has a passed policy, so nothing was written")
        write_bundle(reader.paths, passed, directory, print_warning)
    names = ", ".join(state.skill.name for state in passed)
    print(sanitize_text(f"Bundled {names} in {directory}"))
