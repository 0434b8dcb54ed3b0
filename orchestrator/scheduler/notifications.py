"""Notifications through Apprise. A subprocess sends each, so that none can block the queue."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from orchestrator.state.redaction import NOTIFY_URLS_VARIABLE

SEND_TIMEOUT_SECONDS = 60
FLUSH_TIMEOUT_SECONDS = 10


class Notifier:
    def __init__(self, title: str, enabled: bool) -> None:
        self.manifest_urls: list[str] = []
        self._title = title
        self._enabled = enabled
        self._senders: list[subprocess.Popen[bytes]] = []

    def send_message(self, text: str) -> None:
        """Start sending `text` to the URLs in the manifest and in MJLAB_QUEUE_NOTIFY."""
        urls = [*self.manifest_urls, *os.environ.get(NOTIFY_URLS_VARIABLE, "").split()]
        if not urls or not self._enabled:
            return
        with suppress(OSError):
            # The URLs contain tokens, so they go through a pipe and all output is discarded.
            sender = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self._senders.append(sender)
            assert sender.stdin
            with sender.stdin:
                sender.stdin.write(json.dumps([urls, self._title, text]).encode())

    def reap_senders(self, timeout: float) -> str | None:
        """Wait up to `timeout` seconds for the subprocesses. Return an error if any failed."""
        failed = False
        deadline = time.monotonic() + timeout
        for sender in list(self._senders):
            with suppress(subprocess.TimeoutExpired):
                failed |= sender.wait(max(0, deadline - time.monotonic())) != 0
                self._senders.remove(sender)
        if failed and not importlib.util.find_spec("apprise"):
            return "notifications need Apprise: install the 'notify' extra"
        return "a notification could not be sent; check the Apprise URLs" if failed else None


def _send_from_stdin() -> bool:
    signal.alarm(SEND_TIMEOUT_SECONDS)
    urls, title, text = json.load(sys.stdin)
    import apprise

    services = apprise.Apprise()
    urls_valid = services.add(urls)
    sent = services.notify(title=title, body=text, body_format=apprise.NotifyFormat.TEXT)
    return bool(sent and urls_valid)


if __name__ == "__main__":
    sys.exit(not _send_from_stdin())
