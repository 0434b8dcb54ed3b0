import pytest
from support.fakes.skill_states import make_ended, make_started, make_state

from orchestrator.state.events import RetryRequested
from orchestrator.state.remedies import plan_attempt
from retry_policies import Remedies

ENV_LIMIT = 900
DOWNGRADE = [make_started(), make_ended(Remedies(700))]
TEMPORARY = [make_started(), make_ended(Remedies(700), remember=False)]
STOPPED = [make_started(remedies=Remedies(700), lasting_envs=800), make_ended()]
ENV_COUNT_CASES = {
    # Events, skill changes, device, run, and the expected current and persistent env counts.
    "first attempt": ([], {}, "GPU-0", "run-1", (900, 900)),
    "downgrade": (DOWNGRADE, {}, "GPU-0", "run-1", (700, 700)),
    "downgrade, next run": (DOWNGRADE, {}, "GPU-0", "run-2", (700, 700)),
    "downgrade, other GPU": (DOWNGRADE, {}, "GPU-1", "run-1", (700, 700)),
    "downgrade, other GPU and run": (DOWNGRADE, {}, "GPU-1", "run-2", (900, 900)),
    "num_envs edited": (DOWNGRADE, {"num_envs": 950}, "GPU-0", "run-1", (900, 900)),
    "footprint edited": (DOWNGRADE, {"footprint": "new"}, "GPU-0", "run-1", (900, 900)),
    "recipe edited": (DOWNGRADE, {"recipe": "new"}, "GPU-0", "run-1", (900, 900)),
    "temporary downgrade": (TEMPORARY, {}, "GPU-0", "run-1", (700, 1000)),
    "temporary downgrade, next run": (TEMPORARY, {}, "GPU-0", "run-2", (1000, 1000)),
    "no decision": (STOPPED, {}, "GPU-0", "run-1", (700, 800)),
    "no decision, next run": (STOPPED, {}, "GPU-0", "run-2", (800, 800)),
    "retry --num-envs": (
        [*DOWNGRADE, RetryRequested(skill="walk", num_envs=5)], {}, "GPU-0", "run-2", (5, 5),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", ENV_COUNT_CASES)
def test_env_count(case):
    events, changes, device_id, run_id, expected = ENV_COUNT_CASES[case]
    settings = plan_attempt(make_state(events, **changes), device_id, run_id, ENV_LIMIT)
    assert (settings.remedies.num_envs, settings.persistent_envs) == expected


PERSISTENT = {"nan_safe": True, "nconmax": 64, "njmax": 256}
ALL = Remedies(1000, seed_offset=1, learning_rate_scale=0.5, local_logging=True, **PERSISTENT)
FAILED = [make_started(), make_ended(ALL)]
NAN_SAFE = Remedies(1000, nan_safe=True)
FROM_MANIFEST = [make_started(remedies=NAN_SAFE, asked_nan_safe=True), make_ended()]
REMEDY_CASES = {
    # Events, skill changes, and the expected remedies.
    "resumed": (FAILED, {}, ALL),
    "retry --fresh": (
        [*FAILED, RetryRequested(skill="walk", afresh=True)], {}, Remedies(1000, **PERSISTENT),
    ),
    "recipe edited": (FAILED, {"recipe": "new"}, Remedies(1000)),
    "nan_safe in the manifest": ([], {"nan_safe": True}, NAN_SAFE),
    "nan_safe kept in the manifest": (FROM_MANIFEST, {"nan_safe": True}, NAN_SAFE),
    "nan_safe removed from the manifest": (FROM_MANIFEST, {}, Remedies(1000)),
    "retry --nan-safe": ([RetryRequested(skill="walk", nan_safe=True)], {}, NAN_SAFE),
}  # fmt: skip


@pytest.mark.parametrize("case", REMEDY_CASES)
def test_remedies(case):
    events, changes, expected = REMEDY_CASES[case]
    assert plan_attempt(make_state(events, **changes), "GPU-0", "run-1", 1000).remedies == expected
