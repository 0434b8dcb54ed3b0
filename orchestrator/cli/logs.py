"""`queue logs`."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from orchestrator.cli.options import ManifestOption, ProfileOption, SkillArgument
from orchestrator.errors import UserError

if TYPE_CHECKING:
    from orchestrator.executors.base import Job


def show_logs(
    skill: SkillArgument = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the attempt ends.")
    ] = False,
    attempt: Annotated[int | None, typer.Option(metavar="N", help="Default: the last.")] = None,
    manifest: ManifestOption = None,
    profile: ProfileOption = None,
) -> None:
    """Print an attempt's output. Without a skill, that of the one started last."""
    from orchestrator.cli.selection import get_skill, open_queue
    from orchestrator.executors.base import get_job

    reader = open_queue(manifest, profile)
    histories = {name: history.attempts for name, history in reader.journal.skills.items()}
    if skill is None:
        started = filter(None, histories.values())
        attempts = max(started, key=lambda each: each[-1].started.time, default=[])
    elif skill in histories:
        attempts = histories[skill]
    else:
        attempts = get_skill({each.name: [] for each in reader.read().skills}, skill)
    if not attempts:
        raise UserError(f"{skill or 'the queue'} has not run yet")
    name = attempts[0].started.skill
    numbers = [each.number for each in attempts]
    if attempt is not None and attempt not in numbers:
        raise UserError(f"{name} has no attempt {attempt}; its last is {numbers[-1]}")
    with suppress(KeyboardInterrupt):
        selected = attempts[numbers.index(attempt) if attempt else -1]
        _print_log(get_job(reader.paths, selected.started), follow)


def _print_log(job: "Job", follow: bool) -> None:
    from orchestrator.views.formatting import sanitize_text

    while (follow or not job.queued) and job.alive and not job.directory.log.exists():
        time.sleep(0.1)
    output = job.directory.find_log()
    if not output:
        raise UserError("this attempt has no output: its job has not started, or `queue gc` ran")
    with output.open(encoding="utf-8", errors="replace") as log:
        while True:
            keep_following = follow and job.alive
            while chunk := log.read(2**20):
                sys.stdout.write(sanitize_text(chunk + log.readline(4096)))
            sys.stdout.flush()
            if not keep_following:
                return
            time.sleep(0.2)
            if output.stat().st_size < log.tell():  # The job has truncated its log.
                log.seek(0, 2)
