import shutil

import pytest
from support.workspace import REPOSITORY
from unit.retry_policies.simulated_skill import SimulatedSkill, make_observed_error

from retry_policies import Policies

DECIDE = "from retry_policies import *\ndef decide(diagnosis, evidence, history):\n    return "


@pytest.fixture
def make_skill(tmp_path):
    def build(**files):
        for name, source in files.items():
            (tmp_path / f"{name}.py").write_text(source)
        return SimulatedSkill(policies=Policies(tmp_path))

    return build


def test_example_policy_adds_class_with_bounded_retries():
    directory = REPOSITORY / "examples" / "retry_policies"
    skill = SimulatedSkill(policies=Policies(directory))
    decisions = skill.fail_until_give_up(
        make_observed_error("DatasetTimeout", "CUDA out of memory")
    )
    assert len(decisions) == 10
    assert skill.history.last.outcome == "dataset_server"
    assert not (directory / "__pycache__").exists()


def test_policy_with_only_decide_keeps_builtin_matching(make_skill):
    skill = make_skill(oom=DECIDE + "Decision('retry', 'Mine', Remedies(7))")
    decisions = skill.fail_until_give_up("oom")
    assert decisions[0].remedies.num_envs == 7
    assert len(decisions) == skill.history.max_attempts


def test_policy_with_recognise_replaces_builtin_matching(make_skill):
    skill = make_skill(oom="def recognise(clue, evidence): return None")
    skill.fail_attempt("oom")
    assert skill.history.last.outcome == "unknown"


@pytest.mark.parametrize(
    "source",
    [
        "def (",
        "raise SystemExit(1)",
        "x = 1",
        "ADVICE = 3\ndef suspect(evidence): return 'Mine'",
        "def recognise(clue, evidence): return 1 / 0",
        "def recognise(clue, evidence): return 42",
        DECIDE + "None",
        DECIDE + "1 / 0",
        DECIDE + "Decision('later', '', Remedies(8))",
        DECIDE + "Decision('retry', '', Remedies(0))",
        DECIDE + "Decision('retry', '', Remedies(8.5))",
    ],
)
def test_invalid_policy_is_reported_once_and_skipped(make_skill, source):
    skill = make_skill(oom=source)
    assert [skill.fail_attempt("oom").remedies.num_envs for _ in range(2)] == [2816, 1920]
    (problem,) = skill.policies.problems
    assert "oom.py" in problem


def test_private_files_and_builtin_modules_are_not_loaded(make_skill, tmp_path):
    assert make_skill(**{"_helper": "def (", ".draft": "def ("}).policies.problems == []
    assert Policies(tmp_path / "absent").problems == []
    assert Policies(REPOSITORY / "retry_policies").problems == []


@pytest.fixture
def cloned_package(tmp_path):
    """The `retry_policies/` directory of a workspace that is a clone of the repository."""
    return shutil.copytree(REPOSITORY / "retry_policies", tmp_path / "retry_policies")


def test_user_policy_in_cloned_package_is_loaded(cloned_package):
    shutil.copy(REPOSITORY / "examples" / "retry_policies" / "dataset_server.py", cloned_package)
    skill = SimulatedSkill(policies=Policies(cloned_package))
    skill.fail_attempt(make_observed_error("DatasetTimeout", ""))
    # Loaded as user policies, the built-in modules would classify this as `nan`.
    skill.fail_attempt(make_observed_error("ConfigError", "the value is NaN"))
    assert [attempt.outcome for attempt in skill.history.attempts] == ["dataset_server", "config"]
    assert skill.policies.problems == []


def test_modified_builtin_in_uninstalled_clone_is_reported(cloned_package):
    (cloned_package / "oom.py").write_text(DECIDE + "Decision('retry', 'Mine', Remedies(7))")
    (problem,) = Policies(cloned_package).problems
    assert problem.startswith("retry_policies/oom.py was skipped: it differs from the installed")
