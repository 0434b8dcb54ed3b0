"""The base classes of stored records: typed JSON with a format version."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from orchestrator.errors import UserError
from orchestrator.state.atomic_io import write_text

FORMAT = 2


class RecordPart(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Record(RecordPart):
    format: int = Field(default=FORMAT, le=FORMAT)

    def write(self, path: Path, durable: bool = True) -> None:
        """Replace `path` atomically with this record."""
        write_text(path, self.model_dump_json(indent=1) + "\n", durable)

    def append_to(self, path: Path) -> None:
        """Append this record to a JSON Lines file."""
        with path.open("a", encoding="utf-8") as file:
            file.write(self.model_dump_json() + "\n")

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return the record, or None if the file is missing or corrupt, as after a power loss."""
        try:
            content = path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        try:
            return cls.model_validate_json(content)
        except ValidationError:
            reject_newer_format(content, path)
            return None


def reject_newer_format(content: bytes, path: Path) -> None:
    """Raise UserError if `content` declares a format that this release cannot read."""
    with suppress(ValueError, TypeError, KeyError):
        if (version := json.loads(content)["format"]) > FORMAT:
            raise UserError(
                f"{path} was written by a newer mjlab-queue (format {version}; this one supports "
                f"{FORMAT}). Nothing was changed. Upgrade mjlab-queue to continue."
            )
