"""A fake scheduler that applies failures to one skill and records its attempt history."""

from dataclasses import replace

from retry_policies import (
    Evidence,
    History,
    LogDigest,
    Observed,
    PastAttempt,
    Policies,
    RaisedError,
    Remedies,
)


def make_observed_error(name, message, **observed):
    return Observed(exit_code=1, errors=(RaisedError(name, message),), **observed)


FAILURES = {
    "oom": make_observed_error("OutOfMemoryError", "CUDA out of memory."),
    "shared_oom": make_observed_error("OutOfMemoryError", "CUDA out of memory.", gpu_shared=True),
    "host_oom": make_observed_error("MemoryError", ""),
    "nan": make_observed_error("GuardsSaturated", "The reward term 'upright' is never finite"),
    "overflow": make_observed_error(
        "ValueError", "njmax overflow (njmax must be >= 400)", njmax=300, phase="train"
    ),
    "hang": Observed(stalled=True),
    "bad_checkpoint": make_observed_error("BadCheckpoint", "It does not load"),
    "logger": make_observed_error("CommError", "timed out"),
    "gpu_fault": make_observed_error(
        "RuntimeError", "CUDA error: misaligned address", gpu_healthy=True
    ),
    "lost_gpu": Observed(exit_code=1, gpu_healthy=False),
    "disk_full": Observed(exit_code=1, disk_full=True),
    "quota": make_observed_error("OSError", "[Errno 122] Disk quota exceeded"),
    "config": make_observed_error("ConfigError", "No such task"),
    "unknown": Observed(exit_code=-11),
    "interrupted": Observed(exit_code=-9, killed_for_memory=False),
}


class SimulatedSkill:
    def __init__(self, num_envs=4096, min_envs=512, max_attempts=8, policies=None):
        self.remedies = Remedies(num_envs)
        self.history = History((), 25_000, min_envs, max_attempts)
        self.iteration = 0
        self.policies = policies or Policies()

    def fail_attempt(self, failure, iterations=0, log=None):
        """Train for `iterations` at one second each, fail, and return the policy's decision."""
        evidence = Evidence(log or LogDigest(), FAILURES.get(failure, failure))
        diagnosis = self.policies.diagnose(evidence)
        start = self.iteration
        self.iteration += iterations
        attempt = PastAttempt(
            diagnosis.failure_class, self.remedies, start, self.iteration, seconds=iterations
        )
        earlier = self.history.attempts
        decision = self.policies.decide(
            diagnosis, evidence, replace(self.history, attempts=(*earlier, attempt))
        )
        attempt = replace(attempt, spent=decision.spends_attempt)
        self.history = replace(self.history, attempts=(*earlier, attempt))
        self.remedies = decision.remedies
        if decision.resume_at_most is not None:
            self.iteration = min(self.iteration, decision.resume_at_most)
        return decision

    def fail_until_give_up(self, failure):
        decisions = [self.fail_attempt(failure)]
        while decisions[-1].action == "retry":
            assert len(decisions) < 1000
            decisions.append(self.fail_attempt(failure))
        return decisions
