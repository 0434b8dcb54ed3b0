"""One training attempt. Without remedies, it produces the same weights as mjlab's `train`."""

import signal
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import torch
from mjlab.rl import MjlabOnPolicyRunner
from mjlab.utils.os import dump_yaml
from mjlab.utils.torch import configure_torch_backends

from orchestrator.state.atomic_io import compute_sha256
from orchestrator.state.job_results import ExportInfo, JobResult
from orchestrator.state.job_specs import TrainSpec
from orchestrator.state.paths import JobPaths, PolicyPaths
from orchestrator.worker.export import provenance
from orchestrator.worker.export.interface import InterfaceRecorder
from orchestrator.worker.export.onnx import export_and_verify
from orchestrator.worker.native import enable_fast_ppo
from orchestrator.worker.tasks import builder
from orchestrator.worker.tasks.data_files import DataFileTracker
from orchestrator.worker.training import checkpoints, nan_guards
from orchestrator.worker.training.adapter import CallbackEnvWrapper, RunnerAdapter
from orchestrator.worker.training.callbacks import (
    IterationStats,
    StopReason,
    TrainingCallback,
    TrainingState,
)
from orchestrator.worker.training.check_runner import CheckRunner
from orchestrator.worker.training.checkpointer import Checkpointer
from orchestrator.worker.training.divergence import DivergenceCheck
from orchestrator.worker.training.early_stopping import EarlyStopping
from orchestrator.worker.training.progress import ProgressReporter
from orchestrator.worker.training.wandb_logger import WandbLogger
from orchestrator.worker.training.warm_start import warm_start

EXPORT_ONLY_ENVS = 16
INTERRUPTED = StopReason("stopped on request")


class StopOnSignal(TrainingCallback):
    """Defers SIGTERM and SIGINT to the end of the iteration, once there is progress to save."""

    def __init__(self, state: TrainingState) -> None:
        self._state = state
        self._signals: list[int] = []

    def on_training_start(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda received, _: self._signals.append(received))

    def on_iteration_end(self, stats: IterationStats) -> StopReason | None:
        is_unfinished = self._state.iteration < self._state.target_iteration
        return INTERRUPTED if self._signals and is_unfinished else None


class Trainer:
    """Builds the task, resumes it, trains it and exports its policy."""

    def __init__(self, spec: TrainSpec, paths: JobPaths, reporter: ProgressReporter) -> None:
        self.spec = spec
        self.paths = paths
        self.reporter = reporter
        self.device = "cuda:0" if spec.device == "cuda" else "cpu"

        reporter.set_phase("configure")
        self.data_files = DataFileTracker(spec, reporter.progress)
        self.config = builder.load_config(spec)
        self.seed = self.config.agent.seed if spec.skill.seed is None else spec.skill.seed
        self._apply_remedies()

        reporter.set_phase("resume")
        checkpoint = checkpoints.select_checkpoint(spec, reporter.add_note)
        start = checkpoint.iterations if checkpoint else 0
        self.state = TrainingState(start, start, reporter.target)
        reporter.progress.start_iteration = reporter.progress.iteration = start

        reporter.set_phase("build")
        env = self._build_env(checkpoint.env_steps if checkpoint else 0)
        self.runner = self._build_runner(env)

        reporter.set_phase("resume")
        if checkpoint:
            print(f"[queue] resuming after iteration {start} from {checkpoint.path}")
            checkpoints.restore_checkpoint(self.runner, checkpoint, self.device)
        elif spec.init_from:
            warm_start(self.runner, spec.init_from, reporter.add_note)

        self.interface = InterfaceRecorder(self.runner, self.config.env, paths.policy)
        if spec.interface and checkpoint and not checkpoint.user_supplied:
            self.interface.inherit(PolicyPaths(spec.interface), reporter.add_note)
        self.checkpointer = Checkpointer(
            self.runner, spec, paths, self.state, reporter.progress, self.interface.record_once
        )
        self.wandb = WandbLogger(spec, self.config, paths, reporter.add_note)
        self.early_stopping: EarlyStopping | None = None
        self.callbacks = env.callbacks = self._create_callbacks()

    def run(self) -> None:
        """Train, export and write the job's result."""
        result = None
        try:
            stop_reason = RunnerAdapter(self.runner, self.state, self.callbacks).learn()
            if stop_reason is INTERRUPTED:
                self.checkpointer.save_latest()
                print(f"[queue] {stop_reason.message} after iteration {self.state.iteration}")
                result = JobResult(outcome="interrupted")
            else:
                self.reporter.set_phase("export")
                if self.early_stopping and not stop_reason:
                    stop_reason = self.early_stopping.select_earlier_checkpoint()
                result = JobResult(outcome="done", export=self._export_policy(stop_reason))
            result.write(self.paths.result)  # Before wandb closes, which may hang on the network.
        finally:
            self._close(result)

    def _apply_remedies(self) -> None:
        env_cfg = self.config.env
        remedies = self.spec.remedies
        self.config.agent.seed = env_cfg.seed = (self.seed + remedies.seed_offset) % 2**32
        self.config.agent.max_iterations = self.reporter.target
        env_cfg.scene.num_envs = remedies.num_envs
        builder.enlarge_buffers(env_cfg, remedies)
        self.reporter.progress.nconmax = env_cfg.sim.nconmax
        self.reporter.progress.njmax = env_cfg.sim.njmax
        if remedies.nan_safe:
            nan_guards.patch_config(self.config)

    def _build_env(self, env_steps: int) -> CallbackEnvWrapper:
        env_cfg = self.config.env
        progress = self.reporter.progress
        if self.state.iteration >= self.state.target_iteration:
            env_cfg.scene.num_envs = min(env_cfg.scene.num_envs, EXPORT_ONLY_ENVS)
        configure_torch_backends()
        env, progress.physics = builder.build_env(
            env_cfg, self.device, self.spec.skill.physics, self.reporter.add_note
        )
        if progress.physics == "warp":
            progress.njmax = env.sim.wp_data.njmax
            progress.nconmax = env.sim.wp_data.naconmax // env.num_envs
        # Before the wrapper's first reset, so that curricula start at the checkpoint's stage.
        env.common_step_counter = env_steps
        return CallbackEnvWrapper(env, clip_actions=self.config.agent.clip_actions)

    def _build_runner(self, env: CallbackEnvWrapper) -> MjlabOnPolicyRunner:
        dump_yaml(self.paths.params / "env.yaml", asdict(env.cfg))
        dump_yaml(self.paths.params / "agent.yaml", asdict(self.config.agent))
        runner = builder.build_runner(self.spec.skill.task, self.config, env, self.paths.root)
        if self.reporter.progress.physics == "native":
            enable_fast_ppo(runner)
        if (scale := self.spec.remedies.learning_rate_scale) < 1:
            cap_learning_rate(runner, scale * self.config.agent.algorithm.learning_rate)
        return runner

    def _create_callbacks(self) -> list[TrainingCallback]:
        spec = self.spec
        state = self.state
        progress = self.reporter.progress
        save = self.checkpointer.save_latest
        nan_safe = spec.remedies.nan_safe
        # Validation comes first, so that a diverged iteration is neither reported nor saved.
        callbacks: list[TrainingCallback] = [DivergenceCheck(self.runner, save, nan_safe)]
        if nan_safe:
            callbacks.append(nan_guards.NanGuards(self.runner, state, progress.guard_hits))
        callbacks += [self.data_files, self.wandb, self.reporter, self.checkpointer]
        callbacks.append(StopOnSignal(state))
        if spec.skill.early_stop.enabled:
            checks = CheckRunner(spec, self.paths, progress.physics, save)
            self.early_stopping = EarlyStopping(spec, self.config, state, self.reporter, checks)
            callbacks.append(self.early_stopping)
        return callbacks

    def _export_policy(self, stop_reason: StopReason | None) -> ExportInfo:
        policy = self.paths.policy
        iterations = self.state.iteration
        if stop_reason:
            self.reporter.add_note(stop_reason.message)
        if stop_reason and stop_reason.checkpoint:
            with torch.inference_mode():  # A trained normaliser's buffers are inference tensors.
                self.runner.load(str(stop_reason.checkpoint), map_location=self.device)
            iterations = self.runner.current_learning_iteration + 1
        self.checkpointer.save(policy.checkpoint, iterations)
        run_name = self.wandb.run.name if self.wandb.run else None
        onnx_error = export_and_verify(
            self.runner, policy.onnx, run_name, self.interface.inherited_metadata
        )
        print(f"[queue] exported; onnxruntime differs from PyTorch by {onnx_error:.1e} at most")
        return ExportInfo(
            iterations=iterations,
            budget=self.state.target_iteration,
            early_stop=stop_reason.message if stop_reason else None,
            onnx_sha256=compute_sha256(policy.onnx),
            onnx_error=onnx_error,
            seed=self.seed,
            versions=provenance.get_versions(),
            commit=provenance.get_commit(Path.cwd()),
        )

    def _close(self, result: JobResult | None) -> None:
        self.data_files.close()
        if self.early_stopping:
            self.early_stopping.close()
        with suppress(Exception):  # A logger's error must not replace the job's result.
            self.runner.logger.writer.close()
        with suppress(Exception):
            self.wandb.close(result)
        with suppress(Exception):
            self.runner.env.close()


def cap_learning_rate(runner: MjlabOnPolicyRunner, cap: float) -> None:
    """Apply `cap` at every step, since checkpoints and adaptive schedules override the config."""

    def apply_cap(optimizer: torch.optim.Optimizer, *_: object) -> None:
        runner.alg.learning_rate = min(runner.alg.learning_rate, cap)
        for group in optimizer.param_groups:
            group["lr"] = min(group["lr"], cap)

    runner.alg.optimizer.register_step_pre_hook(apply_cap)
