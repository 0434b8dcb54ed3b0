"""Evidence that a SIGKILL came from the kernel's out-of-memory killer."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from orchestrator.state.job_results import ExitInfo

CGROUPS = Path("/sys/fs/cgroup")


def read_oom_kill_count() -> int | None:
    """Return the OOM kill count of this process's cgroup, or else of the whole machine."""
    for path in (*_list_cgroup_files("memory.events", "memory.oom_control"), Path("/proc/vmstat")):
        with suppress(OSError):
            if match := re.search(r"^oom_kill (\d+)$", path.read_text(), re.MULTILINE):
                return int(match[1])
    return None


def was_oom_killed(exit_info: ExitInfo | None, kills_before: int | None, limit: int | None) -> bool:
    """Return whether the OOM kill count rose, or a killed job was near a memory limit."""
    if exit_info and exit_info.code != -signal.SIGKILL:
        return False
    if kills_before is not None and (read_oom_kill_count() or 0) > kills_before:
        return True
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _list_cgroup_files("memory.max", "memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    return (exit_info.peak_memory if exit_info else 0) >= 0.9 * min(*limits, limit or limits[0])


def _list_cgroup_files(unified_name: str, legacy_name: str) -> list[Path]:
    files = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = legacy_name if controllers else unified_name
                files.append(CGROUPS / controllers / group.lstrip("/") / name)
    return files
