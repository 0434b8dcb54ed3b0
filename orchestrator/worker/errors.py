"""Failures that the worker itself detects. The retry policies match their class names."""

import traceback

from retry_policies.records import RaisedError


class ConfigError(Exception):
    """The task or the skill is misconfigured, so a retry would fail too."""


class TrainingDiverged(Exception):
    """A value that training depends on is not finite, or far too large."""


class GuardsSaturated(Exception):
    """The NaN-safe guards fire so often that the job would be training on zeros."""


class BadCheckpoint(Exception):
    """The runner cannot load a checkpoint that passed validation."""


class ExportMismatch(Exception):
    """The exported ONNX's outputs differ from the trained policy's."""


def get_exception_chain(last: BaseException) -> tuple[RaisedError, ...]:
    """Return `last` and its causes, in the order in which they were raised."""
    chain: list[BaseException] = []
    error: BaseException | None = last
    while error is not None and error not in chain:
        chain.insert(0, error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return tuple(
        RaisedError(
            type=type(error).__name__,
            module=type(error).__module__,
            message=str(error)[:4000].encode(errors="replace").decode(),
            frames=tuple(
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__, limit=-30)
            ),
        )
        for error in chain
    )
