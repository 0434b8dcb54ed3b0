import os

from orchestrator.system import processes


def test_reused_pid_is_never_signalled():
    start_id = processes.get_start_id(os.getpid())
    assert processes.send_signal(os.getpid(), start_id, 0)
    assert not processes.send_signal(os.getpid(), start_id + "0", 0)
