"""A real one-node Slurm on loopback, with its own configuration, key, ports and state."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.workspace import wait_until

CONFIGURATION = """
ClusterName=queuetest
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MessageTimeout=3
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


class Cluster:
    def __init__(self, root):
        self.root = root
        self.daemons = {}
        self.host = socket.gethostname().partition(".")[0]
        self.variables = {"SLURM_CONF": str(root / "slurm.conf")}
        self.env = os.environ | self.variables | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def start(self):
        with ExitStack() as stack:
            free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            ports = [server.getsockname()[1] for server in free]
        fields = {"host": self.host, "ports": ports, "user": getpass.getuser(), "root": self.root}
        (self.root / "slurm.conf").write_text(CONFIGURATION.format(**fields))
        key = self.root / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = [f"--{kind}-file={self.root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.start_daemon("munged", "-Ff", f"--socket={self.root}/munge.socket", *files)
        wait_until((self.root / "munge.socket").exists, 30)
        self.start_controller()
        self.start_daemon("slurmd", "-D", "-N", self.host)
        wait_until(
            lambda: self.run_command("sinfo", "-h", "-o%T", check=False).startswith("idle"), 60
        )

    def start_controller(self):
        self.start_daemon("slurmctld", "-D")

    def start_daemon(self, name, *arguments):
        with (self.root / f"{name}.log").open("ab") as log:
            command = [name, *arguments]
            self.daemons[name] = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def stop_daemon(self, name):
        daemon = self.daemons.pop(name)
        daemon.terminate()
        with suppress(subprocess.TimeoutExpired):
            daemon.wait(10)
        daemon.kill()
        daemon.wait()

    def run_command(self, *command, check=True):
        for name, daemon in self.daemons.items():
            assert daemon.poll() is None, (self.root / f"{name}.log").read_text()
        return subprocess.run(
            command, env=self.env, cwd=self.root, check=check, capture_output=True, text=True
        ).stdout

    def list_jobs(self, skill, states="all"):
        """Return the name and state of each job of `skill`, oldest first."""
        rows = self.run_command(
            "squeue", "-h", f"--states={states}", "--sort=i", "-o%j %T"
        ).splitlines()
        return [tuple(row.split()) for row in rows if row.startswith(f"{skill}.")]

    def cancel_all_jobs(self):
        self.run_command("scancel", "--me")
        wait_until(lambda: not self.run_command("squeue", "-h"))


@pytest.fixture(scope="session")
def cluster():
    root = Path(tempfile.mkdtemp(prefix="slurm-"))  # Socket paths have a length limit.
    instance = Cluster(root)
    try:
        instance.start()
        yield instance
    finally:
        for name in reversed(list(instance.daemons)):
            instance.stop_daemon(name)
        shutil.rmtree(root)


@pytest.fixture
def on_slurm(cluster):
    workspaces = []

    def prepare_run(workspace, skills, defaults=(), **slurm):
        workspaces.append(workspace)
        workspace.env |= cluster.variables
        workspace.write_manifest(
            skills, defaults, slurm={"gpus": 0, "cpus": 1, "parallel": 2} | slurm
        )
        return "run", "skills.yaml", "--executor=slurm"

    yield prepare_run
    for workspace in workspaces:
        workspace.close()  # Otherwise its scheduler would resubmit the cancelled jobs.
    if "slurmctld" not in cluster.daemons:
        cluster.start_controller()
    cluster.cancel_all_jobs()
