"""Run one evaluation job: from its spec to `evaluation.json` and the GIFs."""

import math
from copy import deepcopy
from pathlib import Path

from mjlab.managers.recorder_manager import RecorderTermCfg

from orchestrator.manifest.schema import Physics
from orchestrator.state.atomic_io import compute_sha256
from orchestrator.state.evaluation import CaseResult, Evaluation
from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation import episode_recorder, setup
from orchestrator.worker.evaluation.handover_test import HandoverTest
from orchestrator.worker.evaluation.metrics import EpisodeStats, compute_case_map
from orchestrator.worker.evaluation.onnx_policy import OnnxPolicy
from orchestrator.worker.evaluation.rollout import RolloutRunner, compute_batch_size
from orchestrator.worker.evaluation.success_test import load_success_test
from orchestrator.worker.evaluation.verdict import VerdictRules
from orchestrator.worker.evaluation.video.process import render_in_subprocess
from orchestrator.worker.evaluation.video.recorder import ClipSelector
from orchestrator.worker.export.interface import validate_contract
from orchestrator.worker.native import UnsupportedTaskError
from orchestrator.worker.tasks.builder import TaskConfig, build_env
from orchestrator.worker.training.checkpoints import CheckpointInfo

MAX_VERDICT_EPISODES = 200
"""Cap per case for the zero-action baseline and for `verdict_only`. More only improve a map."""


def write_evaluation(spec: EvalSpec, directory: JobPaths) -> None:
    """Evaluate, on Warp if native physics lacks a field that the success test reads."""
    config = setup.load_training_config(spec)
    checkpoint = setup.read_curriculum_stage(spec, config)
    directory.policy.root.mkdir(parents=True, exist_ok=True)
    onnx = spec.onnx or setup.export_checkpoint(spec, config, checkpoint, directory)
    physics = setup.select_evaluation_physics(spec, config.env)
    try:
        evaluator = Evaluator(spec, config, checkpoint, onnx, physics)
        evaluation = evaluator.run()
    except UnsupportedTaskError as error:
        if spec.skill.physics == "native":
            raise ConfigError(f"native physics cannot run this success test: {error}") from None
        print(f"[queue] restarting on Warp physics, because {error}")
        evaluator = Evaluator(spec, config, checkpoint, onnx, "warp")
        evaluation = evaluator.run()
    if evaluator.clips:
        request = evaluator.clips.build_render_request(directory.policy, spec.skill.eval.size)
        evaluation.render_error = render_in_subprocess(request)
    evaluation.format = spec.format  # A training job of an earlier release may be the reader.
    evaluation.write(directory.policy.evaluation)


class Evaluator:
    """Runs the policy and a zero-action baseline on every case, in one env on the CPU."""

    def __init__(
        self,
        spec: EvalSpec,
        config: TaskConfig,
        checkpoint: CheckpointInfo,
        onnx: Path,
        physics: Physics,
    ) -> None:
        self.spec = spec
        self.checkpoint = checkpoint
        self.onnx_sha256 = compute_sha256(onnx)
        self.policy_stats = EpisodeStats()
        self.baseline_stats = EpisodeStats()

        env_cfg = deepcopy(config.env)
        handover = HandoverTest(spec, spec.recovery, config) if spec.recovery else None
        test = handover.make_test() if handover else load_success_test(env_cfg)
        timeouts = setup.prepare_env_cfg(test, env_cfg) if test else []
        self.test = test
        self.cases = list(test.cases) if test else [""]
        accept = {} if handover else spec.skill.accept
        self.rules = VerdictRules(accept, test.pass_rate if test else None)

        self.baseline_count = min(spec.skill.eval.episodes, MAX_VERDICT_EPISODES)
        self.policy_count = 1 if spec.probe else spec.skill.eval.episodes
        count = self.baseline_count + (0 if spec.verdict_only else self.policy_count)
        env_cfg.scene.num_envs = compute_batch_size(count, spec.remedies.num_envs)
        recorder_cfg = RecorderTermCfg(func=episode_recorder.EpisodeRecorder)
        env_cfg.recorders[episode_recorder.RECORDER_NAME] = recorder_cfg
        env, self.physics = build_env(env_cfg, "cpu", physics)
        if spec.contract:
            validate_contract(spec.contract, env)
        rate_names = ["success", *(f"success/{case}" for case in self.cases)] if test else []
        self.rules.validate_names(rate_names + episode_recorder.list_measure_names(env))

        frames = 0 if spec.verdict_only else spec.skill.eval.frames
        self.clips = ClipSelector(env, frames, single_episode=bool(handover)) if frames else None
        policy = handover.bind(env) if handover else OnnxPolicy(onnx, env, config.agent)
        self.runner = RolloutRunner(
            env, policy, test, timeouts, checkpoint.env_steps, spec.seed, self.clips
        )

    def run(self) -> Evaluation:
        """Run the episodes, close the env and return the result."""
        if self.spec.verdict_only:
            self._run_until_decided()
        else:
            for case in self.cases:
                self._run_case(case, self.policy_count, self.baseline_count)
        while self.clips and not self.clips.is_full:
            self.runner.run_case(self.cases[0], self.runner.env.num_envs, 0, scored=False)
        self.runner.env.close()
        decision = self.rules.decide_verdict(self.policy_stats, self.baseline_stats)
        return Evaluation(
            **decision._asdict(),
            pass_rate=self.rules.pass_rate,
            cases=[self._build_case_result(case) for case in self.policy_stats if case],
            measures=_get_finite_measures(self.policy_stats),
            zero_action_measures=_get_finite_measures(self.baseline_stats),
            physics=self.physics,
            seed=self.spec.seed,
            iterations=self.checkpoint.iterations,
            onnx_sha256=self.onnx_sha256,
        )

    def _run_until_decided(self) -> None:
        for case in self.cases:
            self._run_case(case, self.baseline_count, 0)
            if not self.rules.passes_case(self.policy_stats, case):
                return
        decision = self.rules.decide_verdict(self.policy_stats, EpisodeStats())
        if decision.verdict == "passed" and not self.spec.test_is_sound:
            for case in self.cases:
                self._run_case(case, 0, self.baseline_count)
                if not self.rules.passes_case(self.baseline_stats, case):
                    return

    def _run_case(self, case: str, policy_count: int, baseline_count: int) -> None:
        policy, baseline = self.runner.run_case(case, policy_count, baseline_count)
        if baseline:
            self.baseline_stats[case] = baseline
        if policy:
            self.policy_stats[case] = policy
        if policy and case:
            print(f"[queue] {case}: {self.policy_stats.count_passed(case)} of {len(policy)} pass")

    def _build_case_result(self, case: str) -> CaseResult:
        episodes = self.policy_stats[case]
        case_map = self.test.cases[case].map if self.test else None
        return CaseResult(
            name=case,
            episodes=len(episodes),
            passed=self.policy_stats.count_passed(case),
            failures=self.policy_stats.count_failures(case),
            zero_action_passed=self.baseline_stats.count_passed(case),
            map=compute_case_map(case_map.axes, episodes) if case_map else None,
        )


def _get_finite_measures(stats: EpisodeStats) -> dict[str, float]:
    """JSON cannot represent NaN or infinity."""
    return {name: value for name, value in stats.compute_measures().items() if math.isfinite(value)}
