"""`queue play`."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import (
    CheckpointOption,
    ManifestOption,
    ProfileOption,
    RequiredSkillArgument,
)
from orchestrator.errors import UserError


class Viewer(StrEnum):
    auto = "auto"
    native = "native"
    browser = "browser"


def play_policy(
    skill: RequiredSkillArgument,
    checkpoint: CheckpointOption = None,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
    viewer: Annotated[
        Viewer, typer.Option(help="auto: a window if there is a display, else the browser.")
    ] = Viewer.auto,
    host: Annotated[
        str, typer.Option(help="Where the browser viewer listens. It has no authentication.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Or the next free one.")] = 8080,
) -> None:
    """Watch a skill's exported ONNX in mjlab's viewer."""
    import socket
    from tempfile import TemporaryDirectory

    from orchestrator.cli import evaluation
    from orchestrator.cli.selection import load_planner, open_queue
    from orchestrator.executors.local import LocalExecutor

    has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if viewer is Viewer.auto:
        viewer = Viewer.native if has_display else Viewer.browser
    if viewer is Viewer.native and not has_display:
        raise UserError("there is no display for a window; use --viewer browser")
    if viewer is Viewer.browser:
        try:  # On an invalid host, viser tries every port and then hangs.
            socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
        except (OSError, UnicodeError) as error:
            raise UserError(f"--host: cannot listen on '{host}' ({error})") from None
    reader = open_queue(manifest, profile)
    executor = LocalExecutor(reader.paths.workspace.root, None)
    # An exec skips the cleanup, so the viewer's process deletes the directory.
    with TemporaryDirectory(prefix="mjlab-queue-") as directory:
        if checkpoint is None:
            spec = evaluation.build_named_spec(load_planner(reader, executor), skill)
        else:
            copy = evaluation.copy_checkpoint(reader, skill, checkpoint, Path(directory))
            spec = evaluation.build_checkpoint_spec(load_planner(reader, executor), skill, copy)
        executor.close()
        os.chdir(executor.workspace)
        command = [sys.executable, "-P", "-m", "orchestrator.worker.play"]
        command += [spec.model_dump_json(), viewer.value, host, str(port), directory]
        os.execve(sys.executable, command, executor.build_environment(spec.skill.env))
