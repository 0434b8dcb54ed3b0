from support.workspace import get_outcomes

USER_POLICY = """
from retry_policies import Decision

def recognise(clue, evidence):
    return "The licence server is unreachable" if "licence" in clue.text else None

def decide(diagnosis, evidence, history):
    return Decision("retry", "Trying again", history.last.remedies)
"""


def test_user_policy_is_applied_and_a_broken_one_is_reported(fake_workspace):
    directory = fake_workspace.root / "retry_policies"
    directory.mkdir()
    (directory / "licence.py").write_text(USER_POLICY)
    (directory / "broken.py").write_text("def recognise(clue, evidence):\n    return 1 / 0\n")
    fake_workspace.write_manifest(
        {"only": {"set": {"error_1": "no licence", "error_2": "no licence"}}}
    )
    output = fake_workspace.run_command()
    assert get_outcomes(fake_workspace.get_skills()["only"]) == ["licence", "licence", "done"]
    assert "broken.py" in output and "ZeroDivisionError" in output


def test_failed_skill_is_retried_only_after_an_edit(fake_workspace):
    failing = {"set": {"error_1": "one", "error_2": "two"}}
    fake_workspace.write_manifest({"only": failing})
    fake_workspace.run_command(expected_status=1)
    fake_workspace.run_command(expected_status=1)
    fake_workspace.write_manifest({"only": failing | {"max_attempts": 3}})
    fake_workspace.run_command()
    assert get_outcomes(fake_workspace.get_skills()["only"]) == ["unknown", "unknown", "done"]
