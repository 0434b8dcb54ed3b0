"""Remove secrets from job output before it is stored in the journal or displayed."""

import os
from collections.abc import Callable, Iterable

from orchestrator.errors import UserError
from orchestrator.manifest.loader import parse_manifest
from orchestrator.state.paths import QueuePaths

NOTIFY_URLS_VARIABLE = "MJLAB_QUEUE_NOTIFY"
MIN_SECRET_LENGTH = 6
"""Shorter values, such as `1` or `true`, would also match ordinary text."""


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    """Replace `secrets`, the notification URLs and the wandb API key in `text` with `***`."""
    urls = os.environ.get(NOTIFY_URLS_VARIABLE, "").split()
    values = {*secrets, *urls, os.environ.get("WANDB_API_KEY", "")}
    # The text may contain only some lines of a multi-line key.
    lines = {line.strip() for secret in values for line in secret.splitlines()}
    # Longest first: replacing a substring of another secret would expose the remainder.
    for secret in sorted(values | lines, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return text


def make_redactor(paths: QueuePaths) -> Callable[[str], str] | None:
    """Return a function that redacts the manifest's secrets, or None if the manifest is invalid."""
    try:
        parsed = parse_manifest(paths.manifest, paths.profile, paths.workspace.tasks)
    except UserError:
        return None
    if parsed.errors:
        return None
    layers = [parsed.defaults, parsed.profile, *parsed.entries, *parsed.profile_entries.values()]
    values = {value for layer in layers for value in (layer.values.get("env") or {}).values()}
    return lambda text: redact_secrets(text, [*values, *parsed.notify])
