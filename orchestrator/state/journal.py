"""The append-only event journal, which is replayed to build each skill's history."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orchestrator.errors import UserError
from orchestrator.state.atomic_io import fsync_path
from orchestrator.state.events import AnyEvent
from orchestrator.state.history import SkillHistory
from orchestrator.state.record import reject_newer_format

_EVENT_ADAPTER: TypeAdapter[AnyEvent] = TypeAdapter(AnyEvent)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.skills: defaultdict[str, SkillHistory] = defaultdict(SkillHistory)
        self._reset()
        self.refresh()

    def refresh(self) -> None:
        """Apply the events that any process has appended since the last call."""
        lines = self._read_new_lines()
        for count, line in enumerate(lines, start=1):
            if event := self._parse_event(line):
                self.skills[event.skill].apply(event)
            elif count == len(lines):
                return  # A partial write, either interrupted by a crash or still in progress.
            elif line.strip():
                raise UserError(
                    f"{self.path}:{self._line_count + 1}: invalid journal line. "
                    "Nothing was changed. Remove the line to continue; no training is lost."
                )
            self._offset += len(line)
            self._line_count += 1
            self._last_line = line

    def append(self, event: AnyEvent) -> None:
        """Write `event` durably, replacing a partial last line, and apply it."""
        with self.locked(), self.path.open("ab") as file:
            self.refresh()
            file.truncate(self._offset)
            file.write(event.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        if self._offset == 0:
            fsync_path(self.path.parent)
        self.refresh()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock that blocks other processes from appending."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    @cached_property
    def _lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock  # Deferred: it is slow to import, and readers do not need it.

        return FileLock(self.path.with_name(".journal.lock"))

    def _reset(self) -> None:
        self.skills.clear()
        self._offset = 0
        self._line_count = 0
        self._last_line = b""

    def _read_new_lines(self) -> list[bytes]:
        """Restart from an empty history if the file was truncated, replaced or deleted."""
        try:
            with self.path.open("rb") as file:
                # The size is not sufficient: the file may have grown again after a truncation.
                file.seek(self._offset - len(self._last_line))
                if file.read(len(self._last_line)) != self._last_line:
                    self._reset()
                    file.seek(0)
                return file.readlines()
        except FileNotFoundError:
            self._reset()
            return []

    def _parse_event(self, line: bytes) -> AnyEvent | None:
        try:
            return _EVENT_ADAPTER.validate_json(line) if line.endswith(b"\n") else None
        except ValidationError:
            reject_newer_format(line, self.path)
            return None
