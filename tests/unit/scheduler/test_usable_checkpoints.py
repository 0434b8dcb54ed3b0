import pytest
from support.fakes.skill_states import make_ended, make_started, make_state

from orchestrator.scheduler.checkpoints import list_usable_checkpoints
from orchestrator.state.events import RetryRequested
from orchestrator.state.marker import Marker
from orchestrator.state.paths import QueuePaths
from retry_policies import Remedies

FAILED = [make_started(), make_ended(Remedies(1000))]
ROLLED_BACK = [make_started(), make_ended(Remedies(1000), resume_at_most=20)]
RESUMED_AT_10 = [*FAILED, make_started(2), make_ended(number=2, start_iteration=10)]
DONE = [make_started(), make_ended(outcome="done")]
MARKER = Marker.model_construct(attempt=1, iterations=20, recipe="recipe", early_stop=None)
CASES = {
    # Events, marker, skill changes, and the expected iterations. A string is not prunable.
    "no attempt": ([], None, {}, []),
    "newest first": (FAILED, None, {}, [30, 20, 10]),
    "rollback": (ROLLED_BACK, None, {}, [20, 10]),
    "a later attempt resumed further back": (RESUMED_AT_10, None, {}, [15, 10]),
    "recipe edited": (FAILED, None, {"recipe": "new"}, []),
    "retry --fresh": ([*FAILED, RetryRequested(skill="walk", afresh=True)], None, {}, []),
    "marker deleted": (DONE, None, {}, []),
    "more iterations requested": (DONE, MARKER, {}, [30, "20", 20, 10]),
    "export only": (DONE, MARKER, {"iterations": 20}, ["20", 20, 10]),
}


@pytest.mark.parametrize("case", CASES)
def test_usable_checkpoints(tmp_path, case):
    events, marker, changes, expected = CASES[case]
    paths = QueuePaths(tmp_path / "skills.yaml", None)
    files = [paths.get_attempt_paths("walk", 1).get_checkpoint_path(n) for n in (10, 20, 30)]
    files.append(paths.get_attempt_paths("walk", 2).get_checkpoint_path(15))
    files.append(paths.get_policy_paths("walk").checkpoint)
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    checkpoints = list_usable_checkpoints(make_state(events, marker, paths, **changes), paths)
    assert [c.iterations if c.prunable else str(c.iterations) for c in checkpoints] == expected
