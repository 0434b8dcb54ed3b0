"""`queue status`."""

import json
import time
from contextlib import suppress
from typing import Annotated

import typer

from orchestrator.cli.options import JsonOption, ManifestOption, ProfileOption, SkillArgument

WATCH_SECONDS = 1


def show_status(
    skill: SkillArgument = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Redraw until Ctrl-C.")] = False,
    as_json: JsonOption = False,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Show the dashboard or, with a skill, its attempts and their diagnosis."""
    from orchestrator.cli.selection import get_skill, open_queue
    from orchestrator.views.status_schema import QueueStatus

    reader = open_queue(manifest, profile)

    def read_status() -> QueueStatus:
        current = reader.read()
        if skill is not None:
            current.skills = [get_skill({each.name: each for each in current.skills}, skill)]
        return current

    if as_json:
        with suppress(KeyboardInterrupt):
            while True:
                # json.dumps escapes non-ASCII characters, which the locale may not encode.
                fields = json.loads(read_status().model_dump_json())
                print(json.dumps(fields, indent=None if watch else 1), flush=True)
                if not watch:
                    break
                time.sleep(WATCH_SECONDS)
        return

    from rich.console import Console, RenderableType

    from orchestrator.views.dashboard import render_dashboard
    from orchestrator.views.skill_detail import render_skill_detail

    console = Console()

    def render_view() -> RenderableType:
        if skill is not None:
            return render_skill_detail(read_status().skills[0])
        # A short list always fits the screen. A long one scrolls, unless it is being redrawn.
        current = read_status()
        limit_height = console.is_terminal and (watch or len(current.skills) + 10 <= console.height)
        return render_dashboard(current, console, console.height - 2 if limit_height else None)

    if not watch or not console.is_terminal:
        with suppress(KeyboardInterrupt):
            console.print(render_view(), soft_wrap=skill is not None)
            while watch:
                time.sleep(10 * WATCH_SECONDS)
                console.print(render_view())
        return

    from rich.live import Live

    with (
        suppress(KeyboardInterrupt),
        Live(render_view(), console=console, auto_refresh=False) as live,
    ):
        while True:
            time.sleep(WATCH_SECONDS)
            live.update(render_view(), refresh=True)
