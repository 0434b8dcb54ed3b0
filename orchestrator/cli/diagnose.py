"""`queue diagnose`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli.options import JsonOption


def diagnose_log(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="Any mjlab training log.")],
    exit_code: Annotated[
        int | None, typer.Option(metavar="N", help="The run's exit status, such as 137 or -9.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Report why a training run failed, with the evidence and advice."""
    from orchestrator.state.paths import Workspace
    from orchestrator.views.formatting import sanitize_text
    from retry_policies import Evidence, Observed, Policies, read_log

    workspace = Workspace(Path.cwd())
    # Policies are code, so they are loaded only from a directory where the user has run a queue.
    policies = Policies(workspace.retry_policies if workspace.last_queue.exists() else None)
    diagnosis = policies.diagnose(Evidence(read_log(log), Observed(exit_code=exit_code)))
    for problem in policies.problems:
        typer.echo(sanitize_text(problem), err=True)
    if as_json:
        fields = {
            "class": diagnosis.failure_class,
            "summary": diagnosis.summary,
            "evidence": diagnosis.evidence,
            "advice": diagnosis.advice,
        }
        print(json.dumps(fields, indent=1))
    else:
        evidence = "".join(f"  > {line}\n" for line in diagnosis.evidence)
        headline = f"{diagnosis.failure_class}: {diagnosis.summary}"
        print(sanitize_text(f"{headline}\n{evidence}{diagnosis.advice}"))
