from unittest.mock import Mock

from orchestrator.scheduler.events import EventLog, WaitKind, WaitReason


def test_wait_reason_is_logged_once_and_cleared_only_by_its_last_waiter():
    display = Mock()
    writer = Mock()
    events = EventLog(display, writer, Mock())
    with events.report_waiting() as set_first:
        set_first(WaitReason(WaitKind.GPU_MEMORY, "20 GiB"))
        set_first(WaitReason(WaitKind.GPU_MEMORY, "21 GiB"))
        with events.report_waiting() as set_second:
            set_second(WaitReason(WaitKind.GPU_MEMORY, "21 GiB"))
        assert writer.state.waiting == f"{WaitKind.GPU_MEMORY}: 21 GiB"
    assert writer.state.waiting is None
    display.log.assert_called_once_with(f"{WaitKind.GPU_MEMORY}: 20 GiB")
