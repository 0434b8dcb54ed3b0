"""The registry of built-in and user-defined policies."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

from retry_policies import unknown
from retry_policies.core.classifier import Candidate, iter_candidates
from retry_policies.core.evidence import Evidence
from retry_policies.core.limits import enforce_limits
from retry_policies.core.policy import Policy, UserPolicy, shorten_text
from retry_policies.records import Decision, Diagnosis, History

MAX_EVIDENCE_LINES = 6
MAX_LINE_LENGTH = 400
FAILURE_CLASSES = (
    *("bad_checkpoint", "config", "disk_full", "gpu_fault", "hang", "host_oom"),
    *("interrupted", "logger", "nan", "oom", "overflow", "unknown"),
)

_BUILTINS = {name: Policy(import_module(f"retry_policies.{name}")) for name in FAILURE_CLASSES}
_EMPTY_POLICY = Policy(ModuleType("empty"))
_PACKAGE_DIRECTORY = Path(__file__).parents[1]


class Policies:
    """The built-in policies, extended or replaced by the policy files in `directory`."""

    def __init__(self, directory: Path | None = None) -> None:
        self.problems: list[str] = []
        """Distinct error messages about the user-defined policies."""
        paths = self._find_user_files(directory) if directory else []
        loaded = [UserPolicy(path, self._report_error) for path in paths]
        self._user_policies = {policy.path.stem: policy for policy in loaded if not policy.failed}

    def diagnose(self, evidence: Evidence) -> Diagnosis:
        """Classify a failure by its root cause."""
        for policy in self._user_policies.values():
            policy.failed = False
        name, finding = self._classify_failure(evidence)
        if any(policy.failed for policy in self._user_policies.values()):
            # Repeat with the built-in policies that the failed ones had replaced.
            name, finding = self._classify_failure(evidence)
        if finding is None:
            return unknown.NO_FAILURE
        unique_lines = dict.fromkeys(shorten_text(line, MAX_LINE_LENGTH) for line in finding.lines)
        lines = tuple(unique_lines)[:MAX_EVIDENCE_LINES] or (_describe_exit(evidence),)
        advice = self._user_policies.get(name, _EMPTY_POLICY).advice or _get_builtin(name).advice
        return Diagnosis(name, shorten_text(finding.summary, MAX_LINE_LENGTH), lines, advice)

    def decide(self, diagnosis: Diagnosis, evidence: Evidence, history: History) -> Decision:
        """Return the decision of the failure class's policy, subject to the retry limits."""
        name = diagnosis.failure_class
        last = replace(history.last, outcome=name)
        history = replace(history, attempts=(*history.attempts[:-1], last))
        decision = self._user_policies.get(name, _EMPTY_POLICY).decide(diagnosis, evidence, history)
        decision = decision or _get_builtin(name).module.decide(diagnosis, evidence, history)
        return enforce_limits(decision, diagnosis, history)

    def _classify_failure(self, evidence: Evidence) -> Candidate:
        user_policies = {
            name: policy
            for name, policy in self._user_policies.items()
            if policy.defines_any("recognise", "suspect") and not policy.failed
        }
        builtins = _BUILTINS | dict.fromkeys(user_policies, _EMPTY_POLICY)
        for candidate in iter_candidates(evidence, user_policies, builtins):
            if candidate.finding:
                return candidate
        if finding := unknown.describe_failure(evidence):
            finding = replace(finding, summary=shorten_text(finding.summary))
        return Candidate("unknown", finding)

    def _find_user_files(self, directory: Path) -> list[Path]:
        """In a clone of the repository, `directory` also contains this package's own modules."""
        is_package = (directory / "core" / "registry.py").exists()
        paths = []
        for path in sorted(directory.glob("[!_.]*.py")):
            if not is_package or path.stem not in (*FAILURE_CLASSES, "records"):
                paths.append(path)
                continue
            with suppress(OSError):
                if path.read_bytes() != (_PACKAGE_DIRECTORY / path.name).read_bytes():
                    self._report_error(path, "it differs from the installed module; reinstall")
        return paths

    def _report_error(self, path: Path, reason: str) -> None:
        message = f"{path.parent.name}/{path.name} was skipped: {reason}"
        if message not in self.problems:
            self.problems.append(message)


def _get_builtin(failure_class: str) -> Policy:
    return _BUILTINS.get(failure_class, _BUILTINS["unknown"])


def _describe_exit(evidence: Evidence) -> str:
    code = evidence.observed.exit_code
    description = "No exit status" if code is None else f"Exit status {code}"
    if evidence.signal:
        description += f" ({evidence.signal.name})"
    if evidence.log.iteration is not None:
        description += f" after iteration {evidence.log.iteration}"
    return description
