"""`queue init`."""

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

import orchestrator
from orchestrator.errors import UserError

_STARTER_FILES = (
    "skills.yaml",
    "acrobatics.yaml",
    "tasks",
    "motions",
    "queue/README.md",
    "logs/README.md",
)
_GITIGNORE = (
    "/queue/*\n!/queue/README.md\n/logs/*\n!/logs/README.md\n/policies/\n/bundles/\n__pycache__/\n"
)


def init_workspace(
    directory: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Created if missing.")
    ] = Path(),
) -> None:
    """Create a workspace with the shipped tasks and their manifests. No file is overwritten."""
    from orchestrator.state.fingerprints import iter_files
    from orchestrator.views.formatting import sanitize_text

    if directory.exists() and not directory.is_dir():
        raise UserError(f"'{directory}' is a file, not a directory")
    package = Path(orchestrator.__file__).parent
    # A wheel has the files inside the package, and a checkout has them in its root.
    starter = package / "starter" if (package / "starter").is_dir() else package.parent
    for source in (file for name in _STARTER_FILES for file in iter_files(starter / name)):
        target = directory / source.relative_to(starter)
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            shutil.copyfile(source, target)
        elif target.read_bytes() != source.read_bytes():
            print(sanitize_text(f"Kept your {target}"))
    if not (directory / ".gitignore").exists():
        (directory / ".gitignore").write_text(_GITIGNORE)
    print("The workspace is ready. Try it:")
    if directory != Path():
        print(sanitize_text(f"  cd {shlex.quote(str(directory))}"))
    print("  queue run skills.yaml --profile smoke")
