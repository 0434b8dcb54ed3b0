"""Builds skill states from journal events, for table tests of the scheduler's pure functions."""

from pathlib import Path

from orchestrator.manifest.skill import Skill
from orchestrator.state.artifacts import Artifacts
from orchestrator.state.events import AttemptEnded, AttemptStarted
from orchestrator.state.history import SkillHistory
from orchestrator.state.paths import QueuePaths
from orchestrator.state.run_config import build_run_config
from orchestrator.state.skill_state import SkillState
from retry_policies import Decision, Remedies


class FakeRunFiles:
    """A workspace with no stored run and no input file."""

    def __init__(self, code_digest="", paths=None):
        self.code_digest = code_digest
        self.paths = paths or QueuePaths(Path("/nonexistent/skills.yaml"), None)

    def read_result(self, skill_name, run_id):
        return None

    def get_default_seed(self, task):
        return None

    def compute_code_digest(self, skill):
        return self.code_digest

    def hash_input(self, skill_name, raw_path):
        return None


def make_started(number=1, **changes):
    fields = {
        "skill": "walk",
        "number": number,
        "task": "Task",
        "iterations": 100,
        "remedies": Remedies(1000),
        "afresh": number == 1,
        "fresh_attempts": number == 1,
        "recipe": "recipe",
        "entry": "",
        "code": "",
        "footprint": "footprint",
        "asked_envs": 1000,
        "asked_nan_safe": False,
        "lasting_envs": 1000,
        "device": "GPU-0",
    }
    return AttemptStarted(**fields | changes)


def make_ended(remedies=None, number=1, start_iteration=0, outcome="oom", **decision_fields):
    return AttemptEnded(
        skill="walk",
        number=number,
        outcome=outcome,
        start_iteration=start_iteration,
        end_iteration=30,
        seconds=1,
        run="run-1",
        decision=Decision("retry", "", remedies, **decision_fields) if remedies else None,
    )


def make_state(events, marker=None, paths=None, **skill_changes):
    fields = {"name": "walk", "task": "Task", "iterations": 100, "num_envs": 1000, "min_envs": 10}
    fields |= {"recipe": "recipe", "footprint": "footprint"}
    history = SkillHistory()
    for event in events:
        history.apply(event)
    skill = Skill(**fields | skill_changes)
    artifacts = Artifacts(marker, "valid") if marker else Artifacts()
    config = build_run_config(skill, None, {})
    return SkillState(skill, history, artifacts, FakeRunFiles(paths=paths), config)
