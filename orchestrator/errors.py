"""Exit statuses, and the errors that a command reports without a traceback."""

from enum import IntEnum


class ExitStatus(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    ALREADY_RUNNING = 3
    STOPPED = 4


class UserError(Exception):
    """Ends a command with a message for the user and no traceback."""

    status = ExitStatus.BAD_INPUT


class AlreadyRunningError(UserError):
    status = ExitStatus.ALREADY_RUNNING
