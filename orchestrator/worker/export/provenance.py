"""The package versions and the commit that a policy was trained with."""

import subprocess
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_PACKAGES = ("mjlab-queue", "mjlab", "rsl-rl-lib", "torch", "mujoco", "mujoco-warp", "warp-lang")


def get_versions() -> dict[str, str]:
    """Return the version of each installed package of the training stack."""
    versions = {}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def get_commit(workspace: Path) -> str | None:
    """Return HEAD, with `-dirty` if tracked files differ from it, or None outside a repository."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        result = subprocess.run(command, cwd=workspace, capture_output=True, text=True, timeout=30)
        return result.stdout.strip() or None
    return None
