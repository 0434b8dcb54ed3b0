"""Prepare the inputs of an evaluation: the training config, the checkpoint and the ONNX."""

from copy import deepcopy
from pathlib import Path

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg, mdp
from mjlab.rl import RslRlVecEnvWrapper
from mjlab.scene import Scene

from orchestrator.manifest.schema import Physics
from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation.success_test import SuccessTest, call_hook
from orchestrator.worker.export.onnx import export_and_verify
from orchestrator.worker.tasks import builder
from orchestrator.worker.tasks.builder import TaskConfig
from orchestrator.worker.training import checkpoints, nan_guards
from orchestrator.worker.training.checkpoints import CheckpointInfo, InvalidCheckpointError

EXPORT_ENV_COUNT = 4


def load_training_config(spec: EvalSpec) -> TaskConfig:
    """Load the training config, since the play config has no noise or randomisation."""
    config = builder.load_config(spec)
    builder.enlarge_buffers(config.env, spec.remedies)
    if spec.remedies.nan_safe:
        nan_guards.patch_config(config)
    config.env.seed = spec.seed
    config.env.auto_reset = True
    config.env.recorders = {}  # The task's recorders would append to the training's files.
    return config


def read_checkpoint(path: Path) -> CheckpointInfo:
    """Read the counters of the checkpoint at `path`. Raise `ConfigError` if it is invalid."""
    try:
        return checkpoints.read_checkpoint_info(path, user_supplied=True)
    except InvalidCheckpointError as error:
        raise ConfigError(f"the checkpoint {path.name} cannot be used: {error}") from None


def read_curriculum_stage(spec: EvalSpec, config: TaskConfig) -> CheckpointInfo:
    """Return the counters of `spec.checkpoint` or, without one, those at the end of training."""
    if spec.checkpoint:
        return read_checkpoint(spec.checkpoint)
    assert spec.onnx
    iterations = spec.skill.iterations or config.agent.max_iterations
    env_steps = iterations * config.agent.num_steps_per_env
    return CheckpointInfo(spec.onnx, iterations, env_steps, user_supplied=True)


def select_evaluation_physics(spec: EvalSpec, env_cfg: ManagerBasedRlEnvCfg) -> Physics:
    """Keep a Warp-trained policy on Warp on height fields, where the engines' verdicts differ."""
    if spec.skill.physics == "auto" and spec.trained_physics == "warp":
        scene_cfg = deepcopy(env_cfg.scene)
        scene_cfg.num_envs = 1
        if Scene(scene_cfg, device="cpu").spec.hfields:
            return "warp"
    return spec.skill.physics


def export_checkpoint(
    spec: EvalSpec, config: TaskConfig, checkpoint: CheckpointInfo, directory: JobPaths
) -> Path:
    """Export in a separate env, so that the episodes match those of a published ONNX."""
    config = deepcopy(config)
    config.env.scene.num_envs = min(EXPORT_ENV_COUNT, spec.remedies.num_envs)
    env, _ = builder.build_env(config.env, "cpu", spec.skill.physics)
    wrapper = RslRlVecEnvWrapper(env, clip_actions=config.agent.clip_actions)
    runner = builder.build_runner(spec.skill.task, config, wrapper, directory.root)
    checkpoints.restore_checkpoint(runner, checkpoint, "cpu")
    export_and_verify(runner, directory.policy.onnx, None)
    env.close()
    return directory.policy.onnx


def prepare_env_cfg(test: SuccessTest, env_cfg: ManagerBasedRlEnvCfg) -> list[str]:
    """Call `test.prepare`, disable the timeout terminations and return their names."""
    call_hook("prepare", test.prepare, env_cfg)
    terms = {name: term for name, term in env_cfg.terminations.items() if term}
    names = [name for name in terms if name == "time_out" or terms[name].func is mdp.time_out]
    disable_terminations(env_cfg, names)
    return names


def disable_terminations(env_cfg: ManagerBasedRlEnvCfg, terminations: list[str]) -> None:
    """Disable `terminations`, but keep their keys, which other terms may look up."""
    for term in filter(None, map(env_cfg.terminations.get, terminations)):
        term.func = _never_terminate
        term.params = {}


def _never_terminate(env: ManagerBasedRlEnv) -> torch.Tensor:
    return torch.zeros(env.num_envs, dtype=torch.bool)
