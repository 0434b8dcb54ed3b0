"""Run a case in batches of envs that mix the policy with the zero-action baseline."""

import math
from dataclasses import dataclass

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.envs.types import VecEnvObs
from torch import Tensor

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation.episode_recorder import get_recorder
from orchestrator.worker.evaluation.handover_test import HandoverTest
from orchestrator.worker.evaluation.metrics import NOT_FINITE, Episode
from orchestrator.worker.evaluation.onnx_policy import OnnxPolicy
from orchestrator.worker.evaluation.success_test import Case, SuccessTest, Trace, call_hook
from orchestrator.worker.evaluation.video.recorder import ClipSelector, PoseRecorder

MAX_ENVS = 256
"""A larger batch is no faster on a CPU, and each env keeps a trace in memory."""
MAX_STEPS = 10_000
"""Episode length limit for a task without a success test."""


def compute_batch_size(episode_count: int, training_env_count: int) -> int:
    """Return the smallest env count that runs the episodes in the fewest batches."""
    batch_count = math.ceil(episode_count / min(training_env_count, MAX_ENVS))
    return math.ceil(episode_count / batch_count)


@dataclass
class RolloutRunner:
    env: ManagerBasedRlEnv
    policy: OnnxPolicy | HandoverTest
    test: SuccessTest | None
    timeouts: list[str]
    curriculum_step: int
    seed: int
    clips: ClipSelector | None

    @torch.inference_mode()
    def run_case(
        self, name: str, policy_count: int, baseline_count: int, scored: bool = True
    ) -> tuple[list[Episode], list[Episode]]:
        """Return the policy's and the baseline's episodes. Unscored ones only fill the GIF."""
        policy_episodes: list[Episode] = []
        baseline_episodes: list[Episode] = []
        total = policy_count + baseline_count
        for first in range(0, total, self.env.num_envs):
            indices = first + torch.arange(self.env.num_envs)
            # Interleave the two evenly, because mjlab assigns terrain by env index.
            baseline = (indices + 1) * baseline_count // total > indices * baseline_count // total
            episodes, poses = self._run_batch(name, indices < total, baseline)
            by_env = {index: episode for index, episode in episodes.items() if not baseline[index]}
            policy_episodes += by_env.values()
            baseline_episodes += [episodes[index] for index in episodes if baseline[index]]
            if self.clips and poses:
                self.clips.add_batch(name, by_env, poses, scored)
        return policy_episodes, baseline_episodes

    def _run_batch(
        self, name: str, used: Tensor, baseline: Tensor
    ) -> tuple[dict[int, Episode], PoseRecorder | None]:
        env = self.env
        case = self.test.cases[name] if self.test else None
        recorder = get_recorder(env)
        recorder.start_batch(used)
        observations = self._reset_and_settle(case)
        step_count = min(env.max_episode_length, MAX_STEPS)
        if case:
            step_count = round(case.seconds / env.step_dt)
        if step_count < 1:
            raise ConfigError(f"case '{name}' is shorter than one control step of {env.step_dt} s")
        frames = [self.test.record_frame(env)] if self.test else []
        poses = PoseRecorder(env, recorder.running) if self.clips else None
        for step in range(1, step_count + 1):
            if not recorder.running.any():
                break
            policy_envs = (recorder.running & ~baseline).nonzero().flatten().tolist()
            actions = self.policy(observations, policy_envs)
            if case:
                call_hook("drive", case.drive, env, step * env.step_dt)
            observations = recorder.step_env(actions)
            if self.test:
                frame = self.test.record_frame(env)
                frames.append(_freeze_ended_envs(frame, frames[-1], ~recorder.running))
            if poses:
                poses.record_step(recorder.running)
        if not case:
            return recorder.finish_batch(self.timeouts, {}), poses
        trace = _stack_frames(frames, step_count, env.step_dt)
        failures = {NOT_FINITE: _find_non_finite(trace)} | case.apply_criteria(trace, env.num_envs)
        map_values = case.map.compute_values(trace, env.num_envs) if case.map else {}
        episodes = recorder.finish_batch(self.timeouts, failures)
        for index, episode in episodes.items():
            episode.map_values = {key: float(values[index]) for key, values in map_values.items()}
        return episodes, poses

    def _reset_and_settle(self, case: Case | None) -> VecEnvObs:
        """Reset with the next seed, and return the first observations of the scored part."""
        env = self.env
        env.common_step_counter = self.curriculum_step
        self.seed = (self.seed + 1) % 2**31
        env.seed(self.seed)
        if case:
            call_hook("start", case.start, env)
            call_hook("drive", case.drive, env, 0.0)
        observations, _ = env.reset()
        self.policy.reset()
        if case and case.settle:
            for _ in range(round(case.settle / env.step_dt)):
                observations = env.step(case.get_hold_action(env))[0]
            get_recorder(env).reset_metrics()
        return observations


def _freeze_ended_envs(frame: Trace, previous: Trace, ended: Tensor) -> Trace:
    """Repeat the last frame of `ended` envs, so that the trace hides the state after a reset."""
    if frame.keys() != previous.keys() or any(frame[k].shape != previous[k].shape for k in frame):
        raise ConfigError("the success test's record changes its keys or shapes between steps")
    if ended.any():
        for name, values in frame.items():
            values[ended] = previous[name][ended].to(values.dtype)
    return frame


def _stack_frames(frames: list[Trace], step_count: int, step_seconds: float) -> Trace:
    """Drop the frame before the first step, and pad to `step_count` with the last frame."""
    padded = (frames + frames[-1:] * step_count)[1 : step_count + 1]
    trace = {name: torch.stack([frame[name] for frame in padded]) for name in frames[0]}
    return trace | {"time": torch.arange(1, step_count + 1) * step_seconds}


def _find_non_finite(trace: Trace) -> Tensor:
    """Return a mask of envs. A comparison with NaN is false, so no criterion would detect it."""
    records = [values for name, values in trace.items() if name != "time"]
    return torch.stack([~v.isfinite().transpose(0, 1).flatten(1).all(1) for v in records]).any(0)
