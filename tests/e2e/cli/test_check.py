import re

import pytest
from support.workspace import get_outcomes


@pytest.mark.slow
def test_check_reports_failures_and_run_uses_the_cached_env_limit(workspace):
    evaluated = {"eval": {"episodes": 4, "frames": 0}, "iterations": 100_000}
    skills = {
        "oversized": {"num_envs": 20, "memory_limit": "16GiB", "set": {"env.mib_per_env": 896}},
        "tested": evaluated | {"accept": {"metric/merit": "> 0.5"}},
        "trivial": evaluated | {"accept": {"episode_length": "> 1"}},
        "buggy": {"max_attempts": 1, "set": {"env.fault": "error", "env.fault_iteration": 1}},
    }
    workspace.write_manifest(skills)
    output = workspace.run_command("check", "skills.yaml", expected_status=1)
    assert re.search(r"^oversized +14 of 20 +[\d,]+ +\d+s +not run$", output, re.MULTILINE)
    assert re.search(r"^tested +8 +[\d,]+ +\d+[mh]\w* +fails, as it should$", output, re.MULTILINE)
    assert re.search(r"^total +\d+[mh]", output, re.MULTILINE)
    assert "trivial: doing nothing passes" in output
    assert re.search(r"^buggy: .*ArithmeticError", output, re.MULTILINE)
    assert not list(workspace.root.rglob("*.done")) and not (workspace.root / "policies").exists()

    workspace.run_command("run", "skills.yaml", "--only", "oversized")
    oversized = workspace.get_skills()["oversized"]
    assert (get_outcomes(oversized), oversized["num_envs"]) == (["done"], 14)
