"""Detects that the workspace directory was moved or deleted during a run."""

import os
import weakref
from pathlib import Path

from orchestrator.errors import ExitStatus, UserError


class WorkspaceMovedError(UserError):
    status = ExitStatus.STOPPED

    def __init__(self, old_root: Path, new_root: Path | None) -> None:
        change = f"was moved to {new_root}" if new_root else "was deleted"
        super().__init__(f"The workspace {old_root} {change}")
        self.new_root = new_root


class WorkspaceWatch:
    """Holds the directory open, which identifies it under any later name."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, self._descriptor)

    @property
    def moved(self) -> bool:
        """Whether the workspace's path no longer leads to its directory."""
        return not self._is_directory(self._root)

    def raise_if_moved(self) -> None:
        """Call it before a write, which would otherwise recreate the old path."""
        if self.moved:
            current = Path(f"/proc/self/fd/{self._descriptor}").readlink()
            raise WorkspaceMovedError(self._root, current if self._is_directory(current) else None)

    def _is_directory(self, path: Path) -> bool:
        try:
            return os.path.samestat(path.stat(), os.fstat(self._descriptor))
        except (FileNotFoundError, NotADirectoryError):
            return False
