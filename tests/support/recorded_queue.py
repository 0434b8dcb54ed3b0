"""Writes the files of a queue run with the product's record types, without training."""

import numpy as np
import yaml
from PIL import Image
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.state.atomic_io import compute_sha256, write_text
from orchestrator.state.evaluation import CaseResult, Evaluation, hash_evaluation_settings
from orchestrator.state.events import AttemptEnded, AttemptStarted
from orchestrator.state.job_results import CurvePoint, ExportInfo, GuardHits, JobResult, Progress
from orchestrator.state.journal import Journal
from orchestrator.state.marker import Marker
from orchestrator.state.paths import QueuePaths
from orchestrator.views.status_reader import StatusReader
from retry_policies.records import Decision, Remedies

ITERATIONS = 1000


def make_case(name, passed, episodes=100, zero_action=0):
    failures = {"falls": episodes - passed}
    return CaseResult(
        name=name,
        episodes=episodes,
        passed=passed,
        failures=failures,
        zero_action_passed=zero_action,
    )


def write_gif(path, frames, delay):
    first, *rest = frames
    first.save(path, save_all=True, append_images=rest, duration=delay, loop=0)


def make_frames(*colors, size=(64, 48)):
    return [Image.new("RGB", size, color) for color in colors]


class RecordedQueue:
    def __init__(self, root, *entries, **manifest):
        skills = [{"name": entry} if isinstance(entry, str) else entry for entry in entries]
        defaults = {"task": "Duck-Velocity-Flat", "iterations": ITERATIONS, "num_envs": 4096}
        self.paths = QueuePaths(root / "skills.yaml", None)
        content = {"defaults": defaults, "skills": skills, **manifest}
        write_text(self.paths.manifest, yaml.safe_dump(content))
        reader = StatusReader(self.paths, "cpu")
        reader.read()
        self.skills = {name: skill_state.skill for name, skill_state in reader.skill_states.items()}
        self.journal = Journal(self.paths.journal)

    def record_start(self, name, first=0, last=None, *, from_scratch=False, hits=None, **curves):
        """Start an attempt that logs iterations `first` to `last`, and return its paths."""
        skill = self.skills[name]
        number = len(self.journal.skills[name].attempts) + 1
        last = skill.iterations if last is None else last
        self.journal.append(
            AttemptStarted(
                skill=name,
                number=number,
                task=skill.task,
                iterations=skill.iterations,
                remedies=Remedies(skill.num_envs, nan_safe=hits is not None),
                afresh=from_scratch or number == 1,
                fresh_attempts=number == 1,
                recipe=skill.recipe,
                entry=skill.entry,
                code="",
                footprint=skill.footprint,
                asked_envs=skill.num_envs,
                asked_nan_safe=False,
                lasting_envs=skill.num_envs,
                device="cpu",
            )
        )
        job_paths = self.paths.get_attempt_paths(name, number)
        guard_hits = GuardHits(counts=hits or {}, first="the reward")
        progress = Progress(start_iteration=first, iteration=last, guard_hits=guard_hits)
        progress.write(job_paths.progress, durable=False)
        job_paths.curves.write_text("".join(_generate_curve_lines(first, last, **curves)))
        return job_paths

    def record_failure(
        self, name, outcome, first=0, last=0, *, give_up=False, remember=True, log="", **options
    ):
        """Record a failed attempt whose remedy is a downgrade to 2816 envs."""
        job_paths = self.record_start(name, first, last, **options)
        job_paths.log.write_text(log)
        remedy = "Giving up" if give_up else f"Resuming after {outcome}"
        self._record_end(
            name,
            outcome,
            first,
            last,
            summary=f"It ended in {outcome}",
            evidence=("RuntimeError: <i>the evidence</i>",),
            decision=Decision(
                "give_up" if give_up else "retry", remedy, Remedies(2816), remember=remember
            ),
        )
        return job_paths

    def record_success(self, name, first=0, **options):
        """Record a successful attempt, with its policy and its marker."""
        job_paths = self.record_start(name, first, **options)
        skill = self.skills[name]
        self._record_end(name, "done", first, skill.iterations)
        write_text(self.paths.get_policy_paths(name).onnx, str(job_paths.root), durable=False)
        export = ExportInfo(
            iterations=skill.iterations,
            onnx_sha256=compute_sha256(self.paths.get_policy_paths(name).onnx),
            onnx_error=0,
            seed=1,
            versions={},
            commit=None,
        )
        JobResult(outcome="done", export=export).write(job_paths.result, durable=False)
        Marker(
            **export.model_dump(),
            skill=name,
            task=skill.task,
            attempt=int(job_paths.root.name),
            finished="2027-01-01T07:00:00",
            num_envs=skill.num_envs,
            nan_safe=False,
            remedies=Remedies(skill.num_envs),
            guard_hits=GuardHits(),
            set={},
            device="cpu",
            physics="native",
            recipe=skill.recipe,
            code="",
        ).write(self.paths.get_marker_path(name), durable=False)
        return job_paths

    def record_evaluation(self, name, *cases, at=ITERATIONS, **fields):
        """Append to the evaluation history. At the last iteration, publish the evaluation too."""
        policy = self.paths.get_policy_paths(name)
        weak = [case for case in cases if case.passed < 0.9 * case.episodes]
        success = min(case.passed / case.episodes for case in cases)
        evaluation = Evaluation(
            verdict="weak" if weak else "passed",
            reasons=[f"falls from {c.name} in {c.failures['falls']} of {c.episodes}" for c in weak],
            pass_rate=0.9,
            cases=cases,
            measures={"success": success, "return": 41.5},
            zero_action_measures={"return": -3.25},
            physics="native",
            seed=1,
            iterations=at,
            onnx_sha256=compute_sha256(policy.onnx) if at == ITERATIONS else f"checkpoint {at}",
            recipe=self.skills[name].recipe,
            settings=hash_evaluation_settings(self.skills[name]),
        ).model_copy(update=fields)
        with self.paths.get_evaluation_history_path(name).open("a") as history:
            history.write(evaluation.model_dump_json() + "\n")
        if at == ITERATIONS:
            evaluation.write(policy.evaluation, durable=False)

    def record_video(self, name, frames, delay=20, passed=100):
        """Record a successful attempt, its evaluation and its GIF."""
        self.record_success(name, points=0)
        self.record_evaluation(name, make_case("standing", passed))
        write_gif(self.paths.get_policy_paths(name).gif, frames, delay)

    def write_report(self):
        """Run `queue report` and return the HTML."""
        arguments = ["report", f"--manifest={self.paths.manifest}", "--profile="]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (0, f"{self.paths.report}\n")
        return self.paths.report.read_text()

    def get_status(self, name):
        (status,) = [s for s in StatusReader(self.paths, "cpu").read().skills if s.name == name]
        return status

    def _record_end(self, name, outcome, first, last, **fields):
        number = len(self.journal.skills[name].attempts)
        span = {"start_iteration": first, "end_iteration": last, "seconds": 1.5 * (last - first)}
        self.journal.append(
            AttemptEnded(skill=name, number=number, outcome=outcome, **span, **fields)
        )


def _generate_curve_lines(
    first, last, points=50, terms=("upright", "slip"), reward=lambda fraction: fraction
):
    noise = np.random.default_rng(first)
    for iteration in np.linspace(0, ITERATIONS, points + 1, dtype=int)[1:]:
        if first < iteration <= last:
            level = reward(iteration / ITERATIONS)
            scalars = {"Train/mean_reward": 40 * level + noise.normal(0, 0.3)}
            for rank, term in enumerate(terms, 1):
                weight = -((-0.5) ** rank)
                scalars[f"Episode_Reward/{term}"] = weight * (level + noise.normal(0, 0.02))
            yield CurvePoint(iteration=iteration, scalars=scalars).model_dump_json() + "\n"
