"""A cache of the report's images, keyed by a digest of their inputs."""

from collections.abc import Callable
from pathlib import Path

from orchestrator.manifest.skill import compute_digest
from orchestrator.state.atomic_io import get_file_signature, replace_atomically


class ImageCache:
    """Callers hold `lock_path`, because the scheduler and a user may write a report at once."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.lock_path = directory / "lock"
        self._used_paths = {self.lock_path}
        # Part of every key, because another version of this package may draw differently.
        self._version = list(map(get_file_signature, sorted(Path(__file__).parent.glob("*.py"))))

    def get_path(self, suffix: str, key: object) -> Path:
        """Return the path of the entry for `key`, and mark it as used."""
        path = self.directory / f"{compute_digest(self._version, key)}.{suffix}"
        self._used_paths.add(path)
        return path

    def get_or_create(self, suffix: str, key: object, write: Callable[[Path], object]) -> Path:
        """Like `get_path`, but call `write` to create the entry if it is missing."""
        path = self.get_path(suffix, key)
        if not path.exists():
            with replace_atomically(path) as temporary:
                write(temporary)
        return path

    def delete_unused(self) -> None:
        """Delete the entries that this instance has not been asked for."""
        for path in set(self.directory.iterdir()) - self._used_paths:
            path.unlink(missing_ok=True)
