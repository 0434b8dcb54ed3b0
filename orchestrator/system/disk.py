"""The free space check before a job starts."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from orchestrator.state.atomic_io import DISK_FULL_ERRNOS

RESERVED_BYTES = 16 * 2**20
RESERVED_CHECKPOINTS = 4
"""One being saved, its ONNX, and the result's copies in `logs/` and `policies/`."""


def get_space_error(directories: Iterable[Path], checkpoint_size: int = 0) -> str | None:
    """Describe the first of `directories` that lacks space for a job, or return None."""
    required = RESERVED_BYTES + RESERVED_CHECKPOINTS * checkpoint_size
    for directory in directories:
        existing = next(path for path in (directory, *directory.parents) if path.is_dir())
        if (free := shutil.disk_usage(existing).free) < required:
            return f"{existing} has {free / 2**20:.0f} MiB free and needs {required / 2**20:.0f}"
        # Quotas, inodes and file size limits are detected only by a write.
        try:
            with tempfile.TemporaryFile(dir=existing) as probe:
                os.posix_fallocate(probe.fileno(), 0, max(checkpoint_size, 2**16))
        except OSError as error:
            if error.errno in DISK_FULL_ERRNOS:
                return f"cannot write to {existing}: {error.strerror}"
    return None
