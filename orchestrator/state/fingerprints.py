"""Digests of task code, for change detection."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from orchestrator.manifest.catalog import TaskCatalog
from orchestrator.manifest.skill import compute_digest
from orchestrator.state.atomic_io import compute_sha256, get_file_signature

_IGNORED_SUFFIXES = (".md", ".pyc", ".log", "~")


def iter_files(source: Path) -> Iterator[Path]:
    """Yield the code and data files at or below `source`, in a deterministic order."""
    if source.is_file():
        yield source
    for directory, children, names in os.walk(source):
        children[:] = sorted(name for name in children if name[0] != "." and name != "__pycache__")
        for name in sorted(names):
            path = Path(directory, name)
            if name[0] != "." and not name.endswith(_IGNORED_SUFFIXES) and path.is_file():
                yield path


def compute_catalog_fingerprint(tasks_directory: Path, catalog: TaskCatalog) -> str:
    """Return a digest of the task files and installed packages that determine the catalog."""
    entries = [path.name for path in sorted(tasks_directory.glob("[!.]*"))]
    local = [name for name in entries if not name.endswith((".yaml", ".yml", "__pycache__"))]
    sources = {source for task in catalog.tasks.values() for source in task.sources}
    installed = sorted(source for source in sources if source.startswith("/"))
    packages = [get_file_signature(Path(path)) for path in sys.path if path.endswith("-packages")]
    code_digest = hash_sources(tasks_directory, [*local, *installed])
    return compute_digest(sys.prefix, packages, local, code_digest)


def hash_sources(tasks_directory: Path, sources: Iterable[str]) -> str:
    """Hash names and contents only, so that a checkout or a move does not change the digest."""
    paths = [path for source in sources for path in iter_files(tasks_directory / source)]
    hashes = [(path.name, _hash_file(path, get_file_signature(path))) for path in paths]
    return compute_digest(hashes)


def hash_file(path: Path) -> str | None:
    """Return the SHA-256 of the file's content, or None if it is not a readable file."""
    return _hash_file(path, get_file_signature(path)) if os.path.isfile(path) else None  # noqa: PTH113


@lru_cache(maxsize=4096)
def _hash_file(path: Path, _signature: str | None) -> str | None:
    """`_signature` is part of the cache key, so that a modified file is hashed again."""
    try:
        return compute_sha256(path)
    except OSError:
        return None
