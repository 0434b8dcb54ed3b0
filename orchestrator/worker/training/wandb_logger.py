"""Logs to wandb: one run for each attempt, grouped by skill, on one iteration axis.

rsl_rl's own writer is not used: it crashes on current wandb, and links every checkpoint into the
run, which pruning would break.
"""

import glob
import netrc
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urlsplit

import wandb

from orchestrator.state.job_results import JobResult
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.tasks.builder import TaskConfig
from orchestrator.worker.training.callbacks import IterationStats, TrainingCallback


class WandbLogger(TrainingCallback):
    """Starts a run only if the skill selects wandb, and there is an API key or it is offline."""

    def __init__(
        self, spec: TrainSpec, config: TaskConfig, paths: JobPaths, add_note: Callable[[str], None]
    ) -> None:
        self.run: wandb.Run | None = None
        self._spec = spec
        self._config = config
        self._paths = paths
        self._add_note = add_note

    def on_training_start(self) -> None:
        skill = self._spec.skill
        agent = self._config.agent
        logger = agent.logger if skill.logger == "auto" else skill.logger
        if logger != "wandb" or self._spec.remedies.local_logging:
            return
        is_explicit = skill.logger == "wandb"
        is_offline = (os.environ.get("WANDB_MODE") or "online") != "online"
        if not _has_api_key() and not (is_explicit and is_offline):
            log = self._add_note if is_explicit else print
            log("no wandb API key, so logging to TensorBoard only")
            return
        # With one run id, wandb would drop the rows of a rollback, and merge the skills.
        for variable in ("WANDB_RUN_ID", "WANDB_RESUME"):
            os.environ.pop(variable, None)
        self.run = wandb.init(
            project=agent.wandb_project,
            entity=os.environ.get("WANDB_USERNAME"),
            group=f"{self._spec.queue}/{skill.name}"[-128:],
            name=f"{agent.run_name or skill.name}-{self._spec.attempt}",
            tags=list(agent.wandb_tags) or None,
            dir=self._paths.root,
            config={
                "train_cfg": asdict(agent),
                "env_cfg": asdict(self._config.env),
                "remedies": asdict(self._spec.remedies),
            },
            # A diff of the workspace could contain the manifest's secrets.
            settings=wandb.Settings(console="off", save_code=False),
        )

    def on_iteration_end(self, stats: IterationStats) -> None:
        if self.run:
            self.run.log(stats.scalars, step=stats.iteration - 1, commit=True)

    def close(self, result: JobResult | None) -> None:
        """Upload the policy if the task sets `upload_model`, and finish the run."""
        if not self.run:
            return
        if result and result.export and self._config.agent.upload_model:
            with suppress(Exception):
                for path in (self._paths.policy.onnx, self._paths.policy.checkpoint):
                    self.run.save(glob.escape(str(path)), base_path=str(path.parent), policy="now")
        self.run.finish(exit_code=0 if result else 1)


def _has_api_key() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc").hosts
    return False
