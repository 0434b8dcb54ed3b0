"""File locks that another process can inherit, and that the kernel releases when it exits.

`filelock` cannot do this: releasing one of its locks also releases the inherited copy.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path


def try_lock(path: Path) -> int | None:
    """Return a descriptor that holds the lock until its last copy is closed, or None if held."""
    if not path.exists():
        # Linux rejects O_CREAT on another user's file in /tmp, so the file is created separately.
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            path.chmod(0o644)
    return _open_locked(path, fcntl.LOCK_EX)


def is_held(path: Path) -> bool:
    """Return whether any process holds the lock."""
    try:
        descriptor = _open_locked(path, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def _open_locked(path: Path, mode: int) -> int | None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
