"""Runs the real commands in the test process, with jobs that finish inside `submit_job`.

A checkpoint, an ONNX and a contract are all the JSON of `Weights`, and a GIF also has the
rules, so that a test can tell which training and which evaluation each file comes from.
"""

import json
import os
import signal
from contextlib import chdir
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import yaml
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.errors import UserError
from orchestrator.executors.local import LocalExecutor, LocalJob
from orchestrator.manifest.catalog import OverrideFailure, TaskInfo
from orchestrator.scheduler import dispatcher, evaluation_pool, scheduler
from orchestrator.state import atomic_io
from orchestrator.state.evaluation import Evaluation
from orchestrator.state.job_results import Catalog, CurvePoint, ExportInfo, JobResult, Progress
from orchestrator.state.job_specs import CatalogSpec, EvalSpec
from orchestrator.state.paths import QueuePaths

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
DEFAULT_SEED = 1


@dataclass(frozen=True)
class Weights:
    training: int
    """Counts the trainings that started from iteration 0."""
    weight: float
    seed: int
    iteration: int

    @classmethod
    def read(cls, path):
        return cls(**json.loads(Path(path).read_bytes()))

    def write(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(self)))

    @property
    def score(self):
        """The `return` measure under the config that it trained with."""
        return self.weight + self.seed / 10


class Crash(BaseException):
    """Ends a command at once, as SIGKILL would."""


class InlineWorkspace:
    def __init__(self, root, monkeypatch):
        self.root = root
        self.paths = QueuePaths(root / "skills.yaml", None)
        self.trained = []
        """The weights after every iteration that any job has trained, with the code's text."""
        self.evaluation_count = 0
        self.interruption = None
        """`stop` or `kill`, and the iteration after which the next job is interrupted."""
        self.before_evaluation = lambda: None
        (root / "tasks").mkdir(parents=True)
        self.write_code("original")
        monkeypatch.setattr(LocalExecutor, "submit_job", self._submit_job)
        monkeypatch.setattr(evaluation_pool.EvaluationPool, "_refresh_report", _skip_report)
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        for module in (dispatcher, scheduler):
            monkeypatch.setattr(module, "POLL_SECONDS", 0.001)

    @property
    def code(self):
        return (self.root / "tasks" / "_task.py").read_text()

    def write_code(self, text):
        (self.root / "tasks" / "_task.py").write_text(text)

    def write_manifest(self, skills=None, file="skills.yaml", top_level=(), **walk):
        """Write `skills` by name, or else one skill `walk` with the keys in `walk`."""
        entries = [{"name": name} | keys for name, keys in (skills or {"walk": walk}).items()]
        defaults = {"task": "Fake", "iterations": 4, "accept": {"return": ">= 0"}}
        manifest = {"defaults": defaults, "skills": entries, **dict(top_level)}
        (self.root / file).write_text(yaml.safe_dump(manifest))

    def run_command(self, *arguments, expected_status=0):
        """Run a command, `run skills.yaml` by default, and return its output."""
        handlers = {number: signal.getsignal(number) for number in SIGNALS}
        try:
            with chdir(self.root):
                result = CliRunner().invoke(app, arguments or ("run", "skills.yaml"))
        finally:
            self.interruption = None
            for number, handler in handlers.items():
                signal.signal(number, handler)
        status, output = result.exit_code, result.output
        if isinstance(result.exception, UserError):
            status, output = result.exception.status, output + str(result.exception)
        elif result.exception and not isinstance(result.exception, SystemExit):
            raise result.exception
        assert expected_status in (None, status), output
        return output

    def run_until(self, iteration, *arguments):
        """Run a command, and stop the queue once a job has reached `iteration`."""
        self.interruption = ("stop", iteration)
        return self.run_command(*arguments, expected_status=4)

    def get_skill(self, name="walk", *options):
        return json.loads(self.run_command("status", name, "--json", *options))["skills"][0]

    def get_runs(self, name="walk"):
        return json.loads(self.run_command("runs", name, "--json"))["runs"]

    def get_ranges(self, name="walk"):
        return [
            (a["start_iteration"], a["end_iteration"]) for a in self.get_skill(name)["attempts"]
        ]

    def read_published(self, name="walk"):
        return Weights.read(self.paths.get_policy_paths(name).onnx)

    def _submit_job(self, directory, spec, *, on_submit=lambda slurm_name: None, **_):
        spec.write(directory.spec)
        on_submit(None)
        if isinstance(spec, CatalogSpec):
            _write_catalog(spec, directory)
        elif isinstance(spec, EvalSpec):
            self._evaluate(spec, directory)
        else:
            self._train(spec, directory)
        return LocalJob(directory)

    def _train(self, spec, directory):
        directory.log.write_text("training\n")
        if spec.checkpoints:
            weights = Weights.read(spec.checkpoints[0].path)
        else:
            training = len({weights.training for weights, _ in self.trained})
            weights = Weights(training, _get_weight(spec), spec.skill.seed or DEFAULT_SEED, 0)
        progress = Progress(start_iteration=weights.iteration, iteration=weights.iteration)
        interruption = None
        while weights.iteration < spec.skill.iterations and not interruption:
            weights = replace(weights, iteration=weights.iteration + 1)
            weights.write(directory.get_checkpoint_path(weights.iteration))
            scalars = {"Train/mean_reward": weights.iteration * weights.score}
            CurvePoint(iteration=weights.iteration, scalars=scalars).append_to(directory.curves)
            self.trained.append((weights, self.code))
            if self.interruption and weights.iteration >= self.interruption[1]:
                interruption, self.interruption = self.interruption[0], None
        progress.iteration = weights.iteration
        directory.progress.write_text(progress.model_dump_json())
        if interruption:
            signal.raise_signal(signal.SIGTERM)
            if interruption == "stop":
                JobResult(outcome="interrupted").write(directory.result)
            return
        policy = directory.policy
        for path in (policy.checkpoint, policy.contract, policy.onnx):
            weights.write(path)
        policy.runtime_manifest.write_text(json.dumps({"obs_len": 4, "kind": "perpetual"}))
        export = ExportInfo(
            iterations=weights.iteration,
            budget=spec.skill.iterations,
            onnx_sha256=atomic_io.compute_sha256(policy.onnx),
            onnx_error=0,
            seed=weights.seed,
            versions={},
            commit=None,
        )
        JobResult(outcome="done", export=export).write(directory.result)

    def _evaluate(self, spec, directory):
        self.before_evaluation()
        self.evaluation_count += 1
        policy = spec.onnx or spec.checkpoint
        weights = Weights.read(policy)
        score = replace(weights, weight=_get_weight(spec)).score
        threshold = spec.skill.accept["return"][1]
        evaluation = Evaluation(
            verdict="passed" if score >= threshold else "weak",
            reasons=[],
            cases=[],
            measures={"return": score},
            zero_action_measures={},
            physics="native",
            seed=spec.seed,
            iterations=weights.iteration,
            onnx_sha256=atomic_io.compute_sha256(policy),
        )
        evaluation.write(directory.policy.evaluation)
        rollout = {"weights": asdict(weights), "threshold": threshold, "code": self.code}
        directory.policy.gif.write_text(json.dumps(rollout))
        JobResult(outcome="done").write(directory.result)


def _get_weight(spec):
    return float(spec.skill.set.get("env.weight", 0))


def _skip_report(pool):
    pool.report_outdated = False


def _write_catalog(spec, directory):
    task = TaskInfo(iterations=4, seed=DEFAULT_SEED, sources=["_task.py"])
    failure = OverrideFailure(message="no such path", unknown_path=True)
    overrides = {key: None if '"env.weight"' in key else failure for key in spec.override_keys}
    Catalog(tasks={"Fake": task}, overrides=overrides).write(directory.catalog)
