"""The local back end: implements `Job` and `Executor` with processes on this machine."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.executors.exit_info import JobExitInfo
from orchestrator.state.events import AttemptStarted
from orchestrator.state.job_results import ExitInfo, ProcessInfo
from orchestrator.state.paths import JobPaths
from orchestrator.state.record import Record
from orchestrator.system import locks, memory, processes

WORKER_MODULE = "orchestrator.worker.main"
BACKGROUND_NICENESS = 10
"""For processes that run concurrently with training."""

_ENV_DEFAULTS = {
    "GIT_PYTHON_REFRESH": "quiet",  # rsl_rl fails to import on a machine without git.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # torch.cuda.is_available must not initialise CUDA.
}
CPU_ENV_DEFAULTS = {
    "OMP_WAIT_POLICY": "PASSIVE",  # Spin-waiting halves the speed while an evaluation runs.
    # Without these, each minibatch's tensors are unmapped and then page-faulted in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}


@dataclass
class LocalJob:
    directory: JobPaths
    queued = False

    @property
    def alive(self) -> bool:
        """The lock is acquired before the job starts and released by its exit; no PID is used."""
        return locks.is_held(self.directory.alive_lock)

    def adopt(self) -> None:
        """Do nothing: the lock is all that a new scheduler needs."""

    def request_stop(self) -> bool:
        return self._send_signal(signal.SIGTERM)

    def request_stack_dump(self) -> bool:
        return self._send_signal(signal.SIGUSR1)

    def kill(self) -> bool:
        return self._send_signal(signal.SIGKILL, whole_group=True)

    def get_exit_info(self, started: AttemptStarted, memory_limit: int | None) -> JobExitInfo:
        record = ExitInfo.read(self.directory.exit)
        oom_killed = memory.was_oom_killed(record, started.oom_kills_before, memory_limit)
        if record:
            seconds = max(0, record.time - started.time)
            return JobExitInfo(record.code, record.peak_memory, seconds, oom_killed)
        progress = self.directory.progress
        end_time = progress.stat().st_mtime if progress.exists() else time.time()
        return JobExitInfo(None, None, max(0, end_time - started.time), oom_killed)

    def _send_signal(self, number: int, whole_group: bool = False) -> bool:
        if process := ProcessInfo.read(self.directory.process):
            return processes.send_signal(process.pid, process.birth, number, whole_group)
        return False


class LocalExecutor:
    """Jobs share one preloaded fork server, unless they set `env` or `memory_limit`."""

    def __init__(
        self, workspace: Path, gpu_uuid: str | None, worker_module: str = "", niceness: int = 0
    ) -> None:
        self.workspace = workspace
        self._gpu_uuid = gpu_uuid
        self._inherited_env = dict(os.environ)
        self._worker_module = worker_module or WORKER_MODULE
        self._niceness = niceness
        self._shared_server: _ForkServerProcess | None = None
        self._servers: list[_ForkServerProcess] = []

    async def validate(self) -> None:
        """Do nothing: this back end has no settings."""

    async def get_unavailable_reason(self) -> str | None:
        return None

    def submit_job(
        self,
        directory: JobPaths,
        spec: Record,
        *,
        on_submit: Callable[[str | None], None] = lambda slurm_name: None,
        held_locks: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
        memory_limit: int | None = None,
    ) -> LocalJob:
        """Start a job. `on_submit` runs once the job is `alive`, and before it has a process."""
        spec.write(directory.spec)
        alive_lock = locks.try_lock(directory.alive_lock)
        assert alive_lock is not None, f"a job is already running in {directory.root}"
        try:
            on_submit(None)
            self._servers = [server for server in self._servers if server.process.poll() is None]
            dedicated = bool(env or memory_limit)
            server = self._start_server(env) if dedicated else self._get_shared_server()
            # If the server has just exited, the job is not alive and is collected as usual.
            with suppress(ConnectionError):
                root = make_relative(directory.root, self.workspace)
                message = json.dumps([str(root), memory_limit]).encode()
                socket.send_fds(server.channel, [message], [alive_lock, *held_locks])
            if dedicated:
                server.channel.close()
        finally:
            os.close(alive_lock)
        return LocalJob(directory)

    def close(self) -> None:
        """Let the shared fork server exit after its last job."""
        if self._shared_server:
            self._shared_server.channel.close()
            self._shared_server = None

    def build_environment(self, env: Mapping[str, str] | None) -> dict[str, str]:
        """Return a worker's environment variables, with the overrides in `env`."""
        defaults = _ENV_DEFAULTS if self._gpu_uuid else _ENV_DEFAULTS | CPU_ENV_DEFAULTS
        environment = {**defaults, **self._inherited_env, **(env or {})}
        environment |= {"CUDA_VISIBLE_DEVICES": self._gpu_uuid or "", "PYTHONUNBUFFERED": "1"}
        # Importing mjlab fails if the OpenGL back end is missing, so only the GIF renderer
        # receives the user's MUJOCO_GL.
        environment["MJLAB_QUEUE_GL"] = environment.get("MUJOCO_GL", "")
        return environment | {"MUJOCO_GL": "disable"}

    def _get_shared_server(self) -> "_ForkServerProcess":
        if self._shared_server is None:
            self._shared_server = self._start_server(None, preload=True)
        elif (status := self._shared_server.process.poll()) is not None:
            self._shared_server.channel.close()
            # If preloading crashed the server, the job imports instead and logs the crash.
            was_killed = status in (-signal.SIGKILL, -signal.SIGTERM)
            self._shared_server = self._start_server(None, preload=was_killed)
        return self._shared_server

    def _start_server(
        self, env: Mapping[str, str] | None, preload: bool = False
    ) -> "_ForkServerProcess":
        arguments = [self._worker_module, "preload" if preload else "lazy", str(self._niceness)]
        server = _ForkServerProcess(self.workspace, self.build_environment(env), arguments)
        self._servers.append(server)
        return server


def make_relative(path: Path, workspace: Path) -> Path:
    """A job's working directory is the workspace, so a relative path follows it when it moves."""
    return path.relative_to(workspace) if path.is_relative_to(workspace) else path


class _ForkServerProcess:
    def __init__(self, workspace: Path, environment: dict[str, str], arguments: list[str]) -> None:
        self.channel, server_socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        # -P keeps the workspace, with its queue/ directory, off the import path.
        command = [sys.executable, "-P", "-m", "orchestrator.executors.fork_server"]
        with server_socket:
            self.process = subprocess.Popen(
                [*command, str(server_socket.fileno()), *arguments],
                cwd=workspace,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[server_socket.fileno()],
                start_new_session=True,
            )
