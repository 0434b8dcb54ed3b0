"""The fork server: imports the training stack once, then forks a process for each job.

It never initialises CUDA. It records each job's exit status, and runs until its last job has
exited, even if the scheduler exits first.
"""

import atexit
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from orchestrator.state.job_results import ExitInfo, ProcessInfo
from orchestrator.state.paths import JobPaths
from orchestrator.system.processes import get_start_id


@dataclass(frozen=True)
class JobRequest:
    directory: JobPaths
    locks: list[int]
    memory_limit: int | None


class ForkServer:
    def __init__(self, channel: socket.socket, worker_module: str) -> None:
        self.channel = channel
        self.worker_module = worker_module
        self.jobs: dict[int, JobRequest] = {}
        self.wake_reader, self.wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def serve_requests(self) -> None:
        """Fork and reap jobs until the channel is closed and no job is left."""
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # A system shutdown signals every process. Survive it to record the jobs' exit statuses.
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.set_wakeup_fd(self.wake_writer)
        sources = [self.wake_reader, self.channel.fileno()]
        while self.jobs or len(sources) > 1:
            ready, _, _ = select.select(sources, [], [])
            if self.wake_reader in ready:
                os.read(self.wake_reader, 4096)
            elif not self._accept_request():
                sources.pop()
            self._reap_jobs()

    def _accept_request(self) -> bool:
        message, locks, _, _ = socket.recv_fds(self.channel, 2**16, 4)
        if not message:
            return False
        directory, memory_limit = json.loads(message)
        request = JobRequest(JobPaths(Path(directory)), locks, memory_limit)
        if (pid := os.fork()) == 0:
            self._run_job(request)
        self.jobs[pid] = request
        return True

    def _reap_jobs(self) -> None:
        while self.jobs and (child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            # The PID cannot be reused before wait4, so this kills only the job's descendants.
            with suppress(OSError):
                os.killpg(child.si_pid, signal.SIGKILL)
            _, status, usage = os.wait4(child.si_pid, 0)
            if request := self.jobs.pop(child.si_pid, None):
                code = os.waitstatus_to_exitcode(status)
                record = ExitInfo(code=code, peak_memory=usage.ru_maxrss * 1024, time=time.time())
                with suppress(OSError):
                    record.write(request.directory.exit, durable=False)
                _close_all(request.locks)

    def _run_job(self, request: JobRequest) -> NoReturn:
        status = 1
        try:
            self._set_up_job_process(request)
            status = importlib.import_module(self.worker_module).run(request.directory)
        except BaseException:
            traceback.print_exc()
        finally:
            # Skip interpreter shutdown, which is slow and can hang in native code.
            os._exit(status)

    def _set_up_job_process(self, request: JobRequest) -> None:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        self.channel.close()
        _close_all([self.wake_reader, self.wake_writer])
        for other in self.jobs.values():
            _close_all(other.locks)
        # The job's subprocesses must not hold its locks after it exits.
        for lock in request.locks:
            os.set_inheritable(lock, False)
        os.register_at_fork(after_in_child=lambda: _close_all(request.locks))
        with request.directory.log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        process = ProcessInfo(pid=os.getpid(), birth=get_start_id(os.getpid()) or "")
        process.write(request.directory.process, durable=False)
        _set_autogroup_niceness()
        if request.memory_limit:
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            soft = request.memory_limit if hard < 0 else min(request.memory_limit, hard)
            resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _set_autogroup_niceness() -> None:
    """With autogroups, the kernel divides CPU time between sessions and ignores `nice`."""
    if niceness := os.nice(0):
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(niceness))


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())


def main(channel: str, worker_module: str, mode: str, niceness: str) -> None:
    """Serve the socket descriptor `channel`. `mode` is `preload` or `lazy`."""
    os.nice(int(niceness))
    if mode == "preload":
        _set_autogroup_niceness()
        # A failed import fails again in the job, whose log records it.
        with suppress(Exception):
            importlib.import_module(worker_module).preload()
    ForkServer(socket.socket(fileno=int(channel)), worker_module).serve_requests()
    atexit._run_exitfuncs()  # wandb removes the temporary directories that its import created.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
