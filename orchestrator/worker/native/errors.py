class UnsupportedTaskError(Exception):
    """Native physics cannot run this task correctly. The message is a clause that says why."""
