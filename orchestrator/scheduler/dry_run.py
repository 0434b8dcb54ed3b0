"""The plan of `queue check`: every skill shortened to a few iterations."""

import shutil

from orchestrator.manifest.schema import EarlyStop
from orchestrator.manifest.skill import Skill
from orchestrator.scheduler.planner import Amendment, Planner
from orchestrator.state.journal import Journal

DRY_RUN_ITERATIONS = 3
"""The first compiles kernels, and the others measure the iteration time."""
EVAL_LIMITS = {"episodes": 16, "frames": 2}


class DryRunPlanner(Planner):
    def prepare_run(self) -> None:
        """Delete the previous dry run."""
        for directory in (self.paths.logs, self.paths.policies, self.paths.runs):
            shutil.rmtree(directory, ignore_errors=True)
        for path in self.paths.state.glob("[!.]*"):
            path.unlink()
        self.journal = Journal(self.paths.journal)

    async def load_manifest(self, amend: Amendment | None = None) -> None:
        await super().load_manifest(amend)
        self.skills = [_shorten_skill(skill) for skill in self.skills]


def _shorten_skill(skill: Skill) -> Skill:
    eval_changes = {key: min(limit, getattr(skill.eval, key)) for key, limit in EVAL_LIMITS.items()}
    changes = {
        "iterations": min(DRY_RUN_ITERATIONS, skill.iterations or DRY_RUN_ITERATIONS),
        "logger": "tensorboard",
        "early_stop": EarlyStop(enabled=False),
        "eval": skill.eval.model_copy(update=eval_changes),
    }
    return skill.model_copy(update=changes)
