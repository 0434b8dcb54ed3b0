"""`queue stop`."""

import time
from typing import Annotated

import typer

from orchestrator.cli.options import ManifestOption, ProfileOption


def stop_queue(
    after_current: Annotated[
        bool, typer.Option("--after-current", help="Let the running job finish first.")
    ] = False,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Checkpoint at the end of the iteration and stop. `queue run` resumes from there."""
    from orchestrator.cli.control import request_stop
    from orchestrator.cli.selection import open_queue

    reader = open_queue(manifest, profile)
    is_running = request_stop(reader.paths, reader.journal, after_current)
    if is_running is None:
        print("The queue is not running.")
    elif after_current:
        print("The queue will stop when the running job ends.")
    else:
        print("Stopping at the end of this iteration...", flush=True)
        while is_running():
            time.sleep(0.1)
        print("Stopped.")
