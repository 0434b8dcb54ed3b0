"""`queue add`."""

from typing import Annotated

import typer

from orchestrator.cli.options import ManifestOption, ProfileOption, SetOption


def add_skill(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The id of a registered task.")],
    name: Annotated[
        str | None, typer.Option(metavar="N", help="Default: derived from the task id.")
    ] = None,
    iterations: Annotated[
        str | None, typer.Option(metavar="N", help="Default: the manifest's or the task's.")
    ] = None,
    assignments: SetOption = None,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Validate an entry and write it to tasks/NAME.yaml, where a running queue also finds it."""
    from orchestrator.cli import entries, selection
    from orchestrator.views.formatting import sanitize_text

    reader = selection.open_queue(manifest, profile)
    entry = entries.build_entry(task, name, iterations, assignments or [])
    path = entries.write_entry_file(reader, entry)
    print(sanitize_text(f"Added {entry['name']} in {path}"))
