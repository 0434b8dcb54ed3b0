"""Signals to a recorded process, safe against PID reuse."""

import os
from pathlib import Path


def get_start_id(pid: int) -> str | None:
    """Return the boot ID and start time, which distinguish processes that have the same `pid`."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot_id}/{int(fields[19])}"


def send_signal(pid: int, start_id: str, signal: int, whole_group: bool = False) -> bool:
    """Signal `pid` if it still has `start_id`, and return whether the signal was sent."""
    if get_start_id(pid) != start_id:
        return False
    try:
        (os.killpg if whole_group else os.kill)(pid, signal)
    except (ProcessLookupError, PermissionError):
        return False
    return True
