"""One run under today's code and evaluation rules: its result, its staleness and its verdict."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from orchestrator.manifest.skill import Skill, compute_digest
from orchestrator.state.artifacts import Artifacts
from orchestrator.state.evaluation import Evaluation, EvaluationFailure
from orchestrator.state.history import Run
from orchestrator.state.marker import Marker
from orchestrator.state.paths import PolicyPaths
from orchestrator.state.run_config import RunConfig
from orchestrator.state.run_files import RunFiles, RunResult


class StoredEvaluation(NamedTuple):
    evaluation: Evaluation
    directory: PolicyPaths
    """Contains its GIFs."""


@dataclass
class RunState:
    run: Run
    entry: Skill
    """Today's manifest entry, which may select another run."""
    artifacts: Artifacts
    files: RunFiles
    matches_entry: bool

    @property
    def published(self) -> bool:
        """Whether the marker belongs to this run."""
        return self.artifacts.marker is not None and self.artifacts.marker.run_id == self.run.id

    @cached_property
    def result(self) -> RunResult | None:
        """The stored policy or, for a run of format 1 that is not stored yet, the published one."""
        stored = self.files.read_result(self.entry.name, self.run.id)
        if not stored and self.artifacts.marker and self.published:
            policy = self.files.paths.get_policy_paths(self.entry.name)
            return RunResult(self.artifacts.marker, policy)
        return stored

    @property
    def marker(self) -> Marker | None:
        """The record of `result`."""
        return self.result.marker if self.result else None

    @property
    def has_finished(self) -> bool:
        """Whether the run has exported a policy, even if its files were deleted."""
        return self.result is not None or any(each.succeeded for each in self.run.attempts)

    @property
    def is_view_current(self) -> bool:
        """Whether the published ONNX is this run's latest, and is intact."""
        published = self.artifacts.marker
        if not (published and self.marker and self.published and self.artifacts.policy_intact):
            return False
        export = (published.onnx_sha256, published.iterations, published.budget)
        return export == (self.marker.onnx_sha256, self.marker.iterations, self.marker.budget)

    @property
    def iteration(self) -> int:
        """The iteration that the run has reached, as of its last ended attempt."""
        last = self.run.last
        if self.marker and (not last or last.succeeded):
            return self.marker.iterations
        return max(self.marker.iterations if self.marker else 0, last.end_iteration if last else 0)

    @property
    def config(self) -> RunConfig | None:
        """The recorded config or, for a run of format 1, the part that its marker records."""
        if self.run.config or not (marker := self.marker):
            return self.run.config
        seed = None if marker.seed == self.files.get_default_seed(marker.task) else marker.seed
        return RunConfig(task=marker.task, set=marker.set, seed=seed)

    @cached_property
    def skill(self) -> Skill:
        """The entry with this run's task settings."""
        config = None if self.matches_entry else self.config
        return config.apply_to(self.entry) if config else self.entry

    @cached_property
    def stale(self) -> bool:
        """Whether any attempt trained with code or data files that differ from today's."""
        code = self.files.compute_code_digest(self.skill)
        code_digests, data_files = self.run.get_training_sources(self.marker)
        if code and code_digests - {code, ""}:
            return True
        return any(self.files.hash_file(path) != digest for path, digest in data_files)

    @cached_property
    def evaluation_code(self) -> str:
        """The digest of today's code and data files, which include the success test."""
        assert self.marker
        code = self.files.compute_code_digest(self.skill) or self.marker.code
        data = {path: self.files.hash_file(path) for path, _ in self.marker.data_files}
        return compute_digest(code, data) if data else code

    def is_current_failure(self, failure: EvaluationFailure) -> bool:
        """Return whether `failure` occurred with this policy under today's rules."""
        return (
            self.marker is not None
            and failure.onnx_sha256 == self.marker.onnx_sha256
            and failure.settings in ("", self.files.hash_evaluation_settings(self.entry))
            and failure.code in ("", self.evaluation_code)
        )

    def find_evaluation(self) -> StoredEvaluation | None:
        """Return the evaluation of this policy, with this run's config, under today's rules."""
        if not (marker := self.marker):
            return None
        name = self.entry.name
        paths = self.files.paths
        settings = self.files.hash_evaluation_settings(self.entry)
        key = (marker.onnx_sha256, settings, self.evaluation_code)
        directories = [paths.get_policy_paths(name)] if self.published else []
        directories.append(paths.get_evaluation_paths(name, self.run.id, compute_digest(*key)))
        for directory in directories:
            evaluation = Evaluation.read(directory.evaluation)
            if evaluation and get_evaluation_key(evaluation, marker) == key:
                return StoredEvaluation(evaluation, directory)
        return None


def get_evaluation_key(evaluation: Evaluation, marker: Marker) -> tuple[str, str, str] | None:
    """Return the policy hash, settings and code that it holds for, or None for another run's."""
    if evaluation.run:
        is_same_run = evaluation.run == marker.run_id
    else:  # Format 1 records neither the run nor the code.
        is_same_run = evaluation.recipe in ("", marker.recipe)
    key = (evaluation.onnx_sha256, evaluation.settings, evaluation.code or marker.code)
    return key if is_same_run else None
