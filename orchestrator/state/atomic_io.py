"""Atomic file writes: a crash or a full disk leaves either the old or the new content."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def fsync_path(path: Path) -> None:
    """Flush a file or directory to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_durably(source: Path, target: Path) -> None:
    """Rename `source` to `target`, and flush the content and the directory entry to disk."""
    fsync_path(source)
    source.replace(target)
    fsync_path(target.parent)


@contextmanager
def replace_atomically(target: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `target` if the block raises no exception."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield temporary
        if durable:
            move_durably(temporary, target)
        else:
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(target: Path, text: str, durable: bool = True) -> None:
    """Replace `target` atomically. `durable=False` skips the fsync calls."""
    with replace_atomically(target, durable) as temporary:
        temporary.write_text(text, encoding="utf-8")


def copy_file(source: Path, target: Path) -> None:
    """Replace `target` atomically with a copy of `source`."""
    with replace_atomically(target) as temporary:
        shutil.copyfile(source, temporary)


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_signature(path: Path) -> str | None:
    """Return the size and timestamps of `path` for change detection, or None if it is missing."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
