"""Adapters that give built-in and user-defined policy modules one interface."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from retry_policies.core.evidence import Clue, Evidence, Finding
from retry_policies.records import Decision, Diagnosis, History, Remedies

MAX_SUMMARY_LENGTH = 100


class Policy:
    """Wraps a module in which `recognise`, `suspect`, `decide` and `ADVICE` are all optional."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module

    @property
    def advice(self) -> str:
        """The module's `ADVICE`, or an empty string."""
        return getattr(self.module, "ADVICE", "")

    def defines_any(self, *function_names: str) -> bool:
        """Return whether the module defines at least one of the functions."""
        return any(hasattr(self.module, name) for name in function_names)

    def recognise(self, clue: Clue, evidence: Evidence) -> Finding | None:
        """Match one clue."""
        return self._call_matcher("recognise", (clue, evidence), default_lines=(clue.text,))

    def suspect(self, evidence: Evidence) -> Finding | None:
        """Match the evidence as a whole."""
        return self._call_matcher("suspect", (evidence,), default_lines=())

    def decide(self, diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision | None:
        """Return the module's decision, or None if it defines no `decide`."""
        if not self.defines_any("decide"):
            return None
        return _validate_decision(self.module.decide(diagnosis, evidence, history))

    def _call_matcher(
        self, name: str, arguments: tuple[object, ...], default_lines: tuple[str, ...]
    ) -> Finding | None:
        matcher = getattr(self.module, name, None)
        match matcher(*arguments) if matcher else None:
            case None | False | "":
                return None
            case str(summary):
                return Finding(shorten_text(summary), default_lines)
            case Finding(str(summary), tuple(lines)) if all(isinstance(x, str) for x in lines):
                return Finding(shorten_text(summary), lines)
            case result:
                raise TypeError(f"{name} must return a str, a Finding or None, not {result!r:.60}")


class UserPolicy(Policy):
    """A workspace's policy file. Its exceptions are reported and never reach the scheduler."""

    def __init__(self, path: Path, report_error: Callable[[Path, str], None]) -> None:
        super().__init__(ModuleType(f"workspace_retry_policies_{path.stem}"))
        self.path = path
        self.failed = False
        self._report_error = report_error
        with self._catch_errors():
            self._load_module()

    def decide(self, diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision | None:
        with self._catch_errors():
            return super().decide(diagnosis, evidence, history)
        return None

    def _call_matcher(
        self, name: str, arguments: tuple[object, ...], default_lines: tuple[str, ...]
    ) -> Finding | None:
        with self._catch_errors():
            return None if self.failed else super()._call_matcher(name, arguments, default_lines)
        return None

    def _load_module(self) -> None:
        if self.path.stem == "done":
            raise ValueError("'done' is a reserved outcome and cannot be a failure class")
        self.module.__file__ = str(self.path)
        sys.modules[self.module.__name__] = self.module  # Required by dataclasses.
        # importlib would create a __pycache__ directory in the workspace.
        exec(compile(self.path.read_bytes(), self.path, "exec"), vars(self.module))
        if not self.defines_any("recognise", "suspect", "decide"):
            raise TypeError("the module defines none of recognise, suspect and decide")
        if not isinstance(self.advice, str):
            raise TypeError(f"ADVICE must be a str, not {self.advice!r:.60}")

    @contextmanager
    def _catch_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.failed = True
            self._report_error(self.path, shorten_text(f"{type(error).__name__}: {error}", 200))


def shorten_text(text: str, max_length: int = MAX_SUMMARY_LENGTH) -> str:
    """Collapse `text` to one line of at most `max_length` characters."""
    line = " ".join(text.split())
    return line if len(line) <= max_length else f"{line[: max_length - 3].rstrip()}..."


def _validate_decision(decision: object) -> Decision:
    if not isinstance(decision, Decision) or not isinstance(decision.remedies, Remedies):
        raise TypeError(f"decide must return a Decision with Remedies, not {decision!r:.60}")
    remedies = decision.remedies
    scale = remedies.learning_rate_scale
    validity = {
        "action": decision.action in ("retry", "give_up"),
        "explanation": isinstance(decision.explanation, str),
        "resume_at_most": decision.resume_at_most is None or _is_int(decision.resume_at_most, 0),
        "wait_for": decision.wait_for in (None, "gpu_memory", "gpu_health", "disk_space"),
        "spends_attempt": isinstance(decision.spends_attempt, bool),
        "remember": isinstance(decision.remember, bool),
        "num_envs": _is_int(remedies.num_envs, 1),
        "nan_safe": isinstance(remedies.nan_safe, bool),
        "seed_offset": _is_int(remedies.seed_offset, 0),
        "learning_rate_scale": isinstance(scale, int | float) and 0 < scale < float("inf"),
        "nconmax": remedies.nconmax is None or _is_int(remedies.nconmax, 1),
        "njmax": remedies.njmax is None or _is_int(remedies.njmax, 1),
        "local_logging": isinstance(remedies.local_logging, bool),
    }
    values = vars(decision) | vars(remedies)
    if invalid := [f"{name}={values[name]!r:.60}" for name in validity if not validity[name]]:
        raise ValueError(f"decide returned invalid {', '.join(invalid)}")
    return decision


def _is_int(value: object, minimum: int) -> bool:
    return type(value) is int and value >= minimum
