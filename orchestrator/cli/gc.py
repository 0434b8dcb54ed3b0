"""`queue gc`."""

from typing import Annotated

import typer

from orchestrator.cli.options import ManifestOption, ProfileOption


def collect_garbage(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the files, and delete nothing.")
    ] = False,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Delete the intermediate checkpoints and logs of finished or unselected runs."""
    from orchestrator.cli.selection import open_queue
    from orchestrator.scheduler.cleanup import find_garbage
    from orchestrator.views.formatting import sanitize_text

    reader = open_queue(manifest, profile)
    if not reader.paths.journal.exists():
        print("No run has started yet.")
        return
    verb = "Would delete" if dry_run else "Deleted"
    lines = []
    file_count = 0
    byte_count = 0
    with reader.journal.locked():  # No attempt can start, and select a checkpoint, meanwhile.
        states = reader.load_states()
        for garbage in find_garbage(reader.paths, reader.journal.skills, states):
            lines.append(f"{garbage.skill}, run {garbage.run_id}:")
            for path in garbage.files:
                lines.append(f"  {path.relative_to(reader.paths.workspace.root)}")
                file_count += 1
                byte_count += path.lstat().st_size
                if not dry_run:
                    path.unlink()
    lines.append(f"{verb} {file_count} files, {byte_count / 2**20:.1f} MiB.")
    print(sanitize_text("\n".join(lines)))
