"""Builds a skill's config, env and runner."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self, cast

from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.rl import MjlabOnPolicyRunner, RslRlOnPolicyRunnerCfg, RslRlVecEnvWrapper
from mjlab.tasks import registry  # The package import registers the built-in tasks.

from orchestrator.manifest.schema import Physics
from orchestrator.state.job_specs import SkillSpec
from orchestrator.state.paths import Workspace
from orchestrator.worker import native
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.tasks.loader import import_task_file
from orchestrator.worker.tasks.overrides import UnknownPathError, apply_override, rerun_post_init
from retry_policies.records import Remedies


@dataclass
class TaskConfig:
    env: ManagerBasedRlEnvCfg
    agent: RslRlOnPolicyRunnerCfg

    @classmethod
    def from_registry(cls, task: str) -> Self:
        """Return a copy of the task's registered training config."""
        agent = cast(RslRlOnPolicyRunnerCfg, registry.load_rl_cfg(task))
        return cls(registry.load_env_cfg(task), agent)


def load_config(spec: SkillSpec) -> TaskConfig:
    """Return the task's training config with the skill's `set` and `motion` applied."""
    files = [import_task_file(spec.tasks_folder / name) for name in spec.task_files]
    skill = spec.skill
    if skill.task not in registry.list_tasks():
        errors = "".join(f"; tasks/{file.path.name}: {file.error}" for file in files if file.error)
        raise ConfigError(f"the task {skill.task} is not registered{errors}")
    config = original = TaskConfig.from_registry(skill.task)
    for path, value in skill.set.items():
        try:
            config = apply_override(config, path, value)
        except UnknownPathError:
            if path not in skill.optional_paths:
                raise
    rerun_post_init(config, original)
    if skill.motion:
        from orchestrator.worker.motion import configure_motion

        configure_motion(config.env, skill.motion, Workspace(spec.tasks_folder.parent))
    motion_file = getattr(config.env.commands.get("motion"), "motion_file", None)
    if motion_file is not None and not Path(motion_file).is_file():
        raise ConfigError(f"there is no motion file '{motion_file}'; set the skill's 'motion'")
    return config


def enlarge_buffers(env_cfg: ManagerBasedRlEnvCfg, remedies: Remedies) -> None:
    """Raise `nconmax` and `njmax` to the sizes in `remedies`."""
    for name in ("nconmax", "njmax"):
        if size := getattr(remedies, name):
            setattr(env_cfg.sim, name, max(size, getattr(env_cfg.sim, name) or 0))


def build_env(
    env_cfg: ManagerBasedRlEnvCfg,
    device: str,
    physics: Physics,
    add_note: Callable[[str], None] = print,
) -> tuple[ManagerBasedRlEnv, Physics]:
    """Return the env and the physics engine that it uses."""
    if device != "cpu" and physics == "native":
        raise ConfigError("physics: native runs on the CPU only; pass --device cpu or use auto")
    if device == "cpu" and physics != "warp":
        try:
            return native.make_env(deepcopy(env_cfg)), "native"
        except native.UnsupportedTaskError as error:
            if physics == "native":
                raise ConfigError(f"native physics cannot run this task: {error}") from None
            add_note(f"on Warp physics, which is slow on a CPU, because {error}")
    return ManagerBasedRlEnv(cfg=env_cfg, device=device), "warp"


def build_runner(
    task: str, config: TaskConfig, env: RslRlVecEnvWrapper, log_directory: Path
) -> MjlabOnPolicyRunner:
    """Instantiate the task's runner class, logging only to TensorBoard."""
    runner_class = registry.load_runner_cls(task) or MjlabOnPolicyRunner
    agent = asdict(config.agent) | {"logger": "tensorboard"}
    runner = runner_class(env, agent, str(log_directory), env.unwrapped.device)
    # rsl_rl would log a diff of the enclosing repository, with the manifest's secrets in it.
    runner.logger.git_status_repos = []
    vars(runner.logger).setdefault("writer", None)  # rsl_rl 5.0 cannot save before it is set.
    return runner
