"""One skill's history, built by replaying its journal events."""

import heapq
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.manifest.skill import compute_digest
from orchestrator.state import events
from orchestrator.state.events import AnyEvent, AttemptEnded, AttemptStarted, RetryRequested
from orchestrator.state.marker import Marker
from orchestrator.state.run_config import RunConfig
from retry_policies.records import PastAttempt

RUN_ID_LENGTH = 8


@dataclass
class Attempt:
    started: AttemptStarted
    ended: AttemptEnded | None = None
    max_usable_iteration: int | None = None
    """A rollback invalidated this attempt's checkpoints after this iteration."""
    run_id: str = ""

    @property
    def number(self) -> int:
        return self.started.number

    @property
    def succeeded(self) -> bool:
        return self.ended is not None and self.ended.outcome == "done"

    @property
    def gave_up(self) -> bool:
        """Whether it ended with a `give_up` decision."""
        decision = self.ended.decision if self.ended else None
        return decision is not None and decision.action == "give_up"

    @property
    def start_iteration(self) -> int:
        """The iteration that the worker resumed from, or else the expected one."""
        reported = self.ended.start_iteration if self.ended else None
        return self.started.expected_start if reported is None else reported

    @property
    def end_iteration(self) -> int:
        """The count of completed iterations, or `start_iteration` if none was reported."""
        reported = self.ended.end_iteration if self.ended else None
        return self.start_iteration if reported is None else reported

    @property
    def changed_weights(self) -> bool:
        """Whether it completed an iteration that no rollback has discarded."""
        limit = (
            self.end_iteration if self.max_usable_iteration is None else self.max_usable_iteration
        )
        return min(self.end_iteration, limit) > self.start_iteration

    def to_past_attempt(self) -> PastAttempt:
        """Convert an ended attempt to the record that retry policies receive."""
        assert self.ended
        return PastAttempt(
            outcome=self.ended.outcome,
            remedies=self.started.remedies,
            start_iteration=self.start_iteration,
            end_iteration=self.end_iteration,
            seconds=self.ended.seconds,
            spent=bool(self.ended.decision and self.ended.decision.spends_attempt),
        )


class TrainingSources(NamedTuple):
    code_digests: set[str]
    data_files: set[tuple[str, str]]
    """Pairs of a path and a hash."""


@dataclass
class Run:
    """One training of a skill: the attempts that share the history of their weights."""

    id: str
    config: RunConfig | None
    recipe: str
    """Identifies a run of format 1, whose `config` is None."""
    attempts: list[Attempt] = field(default_factory=list)
    counted_attempts: list[Attempt] = field(default_factory=list)
    """The attempts that count against `max_attempts`."""
    withdrawn: bool = False
    """`queue cancel` returned the skill to an earlier run with the same key."""

    @classmethod
    def from_marker(cls, marker: Marker) -> "Run":
        """Return the run of a marker that the journal does not mention."""
        run_id = marker.run_id or create_run_id(marker.recipe, marker.onnx_sha256)
        return cls(run_id, marker.config, marker.recipe)

    @property
    def last(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    def get_training_sources(self, marker: Marker | None) -> TrainingSources:
        """Return what the weights trained with. `marker` covers attempts in other queues."""
        sources = TrainingSources(set(), set())
        if marker:
            sources = TrainingSources({marker.code, *marker.earlier_code}, set(marker.data_files))
        for attempt in self.attempts:
            if attempt.ended and attempt.changed_weights:
                sources.code_digests.add(attempt.started.code)
                sources.data_files.update(attempt.ended.data_files.items())
        return sources


@dataclass
class SkillHistory:
    applied_events: list[AnyEvent] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)
    """By id, oldest first."""
    retry_request: RetryRequested | None = None
    """A `queue retry` that no attempt has consumed yet."""
    promotion: events.Promoted | None = None
    cancelled: bool = False
    priority: float | None = None
    """The time of a `queue prioritize` since which no attempt has succeeded."""
    expects_marker: bool = False
    """A marker was written, and no run has started since its deletion."""
    _by_number: dict[int, Attempt] = field(default_factory=dict)

    @property
    def last(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def open_attempt(self) -> Attempt | None:
        """The attempt that has started and not ended."""
        return self.last if self.last and not self.last.ended else None

    @property
    def counted_attempts(self) -> list[Attempt]:
        """The counted attempts of the last attempt's run."""
        return self.runs[self.last.run_id].counted_attempts if self.last else []

    def find_run(self, marker: Marker) -> Run | None:
        """Return the run that `marker` belongs to."""
        if marker.run_id:
            return self.runs.get(marker.run_id)
        attempt = self._by_number.get(marker.attempt)
        if attempt and attempt.started.recipe == marker.recipe:
            return self.runs[attempt.run_id]
        return self.runs.get(Run.from_marker(marker).id)

    def merge_events(self, missing: list[AnyEvent]) -> "SkillHistory":
        """Return the history with `missing` inserted by time. The other events keep their order."""
        merged = SkillHistory()
        for event in heapq.merge(
            sorted(missing, key=_get_time), self.applied_events, key=_get_time
        ):
            merged.apply(event)
        return merged

    def apply(self, event: AnyEvent) -> None:
        """Update the history with `event`. A repeated start or end of an attempt is ignored."""
        self.applied_events.append(event)
        match event:
            case AttemptStarted() if not self._is_recorded(event):
                self._start_attempt(event)
            case AttemptEnded() if (
                attempt := self.open_attempt
            ) and attempt.number == event.number:
                self._end_attempt(attempt, event)
            case RetryRequested():
                self._merge_retry_request(event)
            case events.Cancelled():
                self._cancel(event)
            case events.Prioritized():
                self.priority = event.time
            case events.Promoted():
                self.promotion = event
                self.retry_request = None
                self.expects_marker = True
            case events.PromotionEnded():
                self.promotion = None
            case events.Published():
                self.expects_marker = True
            case events.RunRecorded():
                run = self.runs.setdefault(event.run_id, Run(event.run_id, None, event.recipe))
                run.config = run.config or event.config

    def _is_recorded(self, started: AttemptStarted) -> bool:
        attempt = self._by_number.get(started.number)
        return attempt is not None and attempt.started.time == started.time

    def _start_attempt(self, started: AttemptStarted) -> None:
        run_id = started.run_id
        if not run_id and self.last and not started.afresh:
            run_id = self.last.run_id
        run_id = run_id or create_run_id(started.recipe, started.number, started.time)
        run = self.runs.setdefault(run_id, Run(run_id, started.config, started.recipe))
        run.config = run.config or started.config
        attempt = self._by_number[started.number] = Attempt(started, run_id=run_id)
        if started.fresh_attempts:
            run.counted_attempts = []
        for attempts in (self.attempts, run.attempts, run.counted_attempts):
            attempts.append(attempt)
        self.retry_request = None
        if not started.only_exports:
            self.promotion = None
        if started.afresh and not started.had_marker:
            self.expects_marker = False

    def _end_attempt(self, attempt: Attempt, ended: AttemptEnded) -> None:
        attempt.ended = ended
        run = self.runs[attempt.run_id]
        if attempt.succeeded:
            self.expects_marker |= not run.withdrawn
            self.cancelled = False
            self.priority = None
            if self.retry_request and not self.retry_request.afresh:
                self.retry_request = None
        if ended.start_iteration is not None:
            _invalidate_checkpoints_after(run.attempts[:-1], ended.start_iteration)
        if ended.decision and ended.decision.resume_at_most is not None:
            _invalidate_checkpoints_after(run.attempts, ended.decision.resume_at_most)

    def _merge_retry_request(self, request: RetryRequested) -> None:
        if earlier := self.retry_request:
            merged = {
                "afresh": request.afresh or earlier.afresh,
                "nan_safe": request.nan_safe or earlier.nan_safe,
                "num_envs": request.num_envs or earlier.num_envs,
            }
            request = request.model_copy(update=merged)
        self.retry_request = request
        self.cancelled = False
        if request.run_id in self.runs:
            self.runs[request.run_id].withdrawn = False
            self.promotion = None

    def _cancel(self, event: events.Cancelled) -> None:
        self.retry_request = None
        self.priority = None
        self.cancelled = event.skip
        for run_id in self.runs.keys() & event.withdrawn_runs:
            self.runs[run_id].withdrawn = True


def create_run_id(*values: object) -> str:
    """Return the run id that `values` determine."""
    return compute_digest(*values)[:RUN_ID_LENGTH]


def _get_time(event: AnyEvent) -> float:
    return event.time


def _invalidate_checkpoints_after(attempts: list[Attempt], iteration: int) -> None:
    for attempt in attempts:
        if attempt.max_usable_iteration is None or iteration < attempt.max_usable_iteration:
            attempt.max_usable_iteration = iteration
