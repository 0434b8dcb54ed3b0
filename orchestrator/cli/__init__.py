"""The `queue` command, with one module for each subcommand.

Each imports its dependencies inside its function, so that `--help` and completion start quickly.
"""

import io
import os
import sys

import typer

from orchestrator.cli import (
    add,
    bundle,
    cancel,
    check,
    diagnose,
    eval,
    gc,
    init,
    logs,
    play,
    prioritize,
    promote,
    report,
    retry,
    run,
    runs,
    status,
    stop,
)
from orchestrator.errors import ExitStatus, UserError

_OUTPUT_ENCODING_VARIABLE = "MJLAB_QUEUE_OUTPUT_ENCODING"

app = typer.Typer(
    help="Train a list of mjlab skills one after another, through out-of-memory and NaN failures.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run", cls=run.MultiValueOnlyCommand)(run.run_queue)
app.command("check", cls=run.MultiValueOnlyCommand)(check.check_queue)
app.command("status")(status.show_status)
app.command("retry")(retry.retry_skills)
app.command("stop")(stop.stop_queue)
app.command("add")(add.add_skill)
app.command("cancel")(cancel.cancel_skills)
app.command("prioritize")(prioritize.prioritize_skills)
app.command("runs")(runs.show_runs)
app.command("promote")(promote.promote_run)
app.command("gc")(gc.collect_garbage)
app.command("logs")(logs.show_logs)
app.command("diagnose")(diagnose.diagnose_log)
app.command("eval")(eval.evaluate_skills)
app.command("report")(report.write_html_report)
app.command("play")(play.play_policy)
app.command("bundle")(bundle.bundle_policies)
app.command("init")(init.init_workspace)


def main() -> None:
    """Run the command in `sys.argv`."""
    _configure_encodings()
    try:
        app(prog_name="queue")
    except (UserError, OSError) as error:
        from orchestrator.views.formatting import sanitize_text

        print(sanitize_text(str(error)), file=sys.stderr)
        sys.exit(getattr(error, "status", ExitStatus.BAD_INPUT))


def _configure_encodings() -> None:
    """Skill names become paths, so use UTF-8 for paths, and the locale's encoding for output."""
    encoding = os.environ.pop(_OUTPUT_ENCODING_VARIABLE, None)
    if encoding is None and sys.getfilesystemencoding() != "utf-8":
        # Only a new interpreter can change its file system encoding. Jobs inherit PYTHONUTF8.
        variables = {"PYTHONUTF8": "1", _OUTPUT_ENCODING_VARIABLE: sys.stdout.encoding}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | variables)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace")
