"""Random edits, stops, kills, crashes, promotions and `gc`, checked against a simple model.

RUN_PROPERTY_SEEDS sets the number of sequences.
"""

import json
import os
import random
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import pytest
from support.inline_workspace import Crash, Weights

SEED_COUNT = int(os.environ.get("RUN_PROPERTY_SEEDS", 4))
STEP_COUNT = 40
EDITS = {
    "weight": [0, 1, 2],
    "iterations": [3, 4, 6],
    "threshold": [0, 1, 2],
    "code": ["original", "edited"],
}


class Model:
    """What the user has asked for, and which training each request should select."""

    def __init__(self, workspace, monkeypatch, rng):
        self.workspace = workspace
        self.monkeypatch = monkeypatch
        self.rng = rng
        self.entry = {key: values[0] for key, values in EDITS.items()}
        self.latest = {}
        """The newest weights of each training."""
        self.codes = {}
        self.withdrawn = set()
        self.promotion = None
        self.checked_count = 0
        self.write_entry()

    def write_entry(self):
        self.workspace.write_code(self.entry["code"])
        self.workspace.write_manifest(
            set={"env.weight": self.entry["weight"]},
            iterations=self.entry["iterations"],
            accept={"return": f">= {self.entry['threshold']}"},
        )

    def get_target(self):
        return self.entry["weight"], self.entry["iterations"]

    def get_expected_training(self):
        if self.promotion and self.promotion[1] == self.get_target():
            return self.promotion[0]
        weight = self.entry["weight"]
        matching = {number for number, weights in self.latest.items() if weights.weight == weight}
        return max(matching - self.withdrawn, default=None)

    def edit(self):
        key = self.rng.choice(list(EDITS))
        self.entry[key] = self.rng.choice(EDITS[key])
        self.write_entry()

    def run(self):
        self.run_queue(expected_status=0)
        skill = self.workspace.get_skill()
        published = self.workspace.read_published()
        assert published.training == self.get_expected_training()
        assert self.promotion or published.iteration >= self.entry["iterations"]
        assert (skill["state"], skill["verdict"]) == ("done", self.get_verdict(published))
        assert skill["stale"] == (self.codes[published.training] != {self.entry["code"]})

    def interrupt(self):
        self.workspace.interruption = (self.rng.choice(["stop", "kill"]), self.rng.randint(1, 5))
        self.run_queue(expected_status=None)

    def crash(self):
        """Crash at a random rename, check what is shown, and let the next run recover."""
        remaining = iter(range(self.rng.randint(3, 30)))

        def replace_or_crash(path, target, replace=Path.replace):
            # A crash while writing this file would leave the test process with the queue lock.
            if target != self.workspace.paths.scheduler and next(remaining, None) is None:
                raise Crash
            return replace(path, target)

        with self.monkeypatch.context() as patch, suppress(Crash, BaseExceptionGroup):
            patch.setattr(Path, "replace", replace_or_crash)
            self.workspace.run_command()
        self.check_shown_results()
        self.run()

    def withdraw_retry(self):
        if self.promotion or self.withdrawn or self.workspace.get_skill()["state"] != "done":
            return
        self.workspace.run_until(1, "retry", "walk", "--fresh")
        self.check_new_iterations(expected_training=None)
        self.withdrawn.add(max(self.latest))
        self.workspace.run_command("cancel", "walk")
        assert self.workspace.get_skill()["state"] == "done"

    def promote(self):
        if finished := [run for run in self.workspace.get_runs() if run["onnx"]]:
            run = self.rng.choice(finished)
            self.workspace.run_command("promote", "walk", run["id"])
            assert self.workspace.read_published() == Weights.read(run["onnx"])
            self.promotion = (self.workspace.read_published().training, self.get_target())

    def collect_garbage(self):
        root = self.workspace.root
        before = set(root.rglob("*"))
        output = self.workspace.run_command("gc")
        for path in before - set(root.rglob("*")):
            assert str(path.relative_to(root)) in output
            assert "policy" not in path.parts and path.is_relative_to(root / "logs")

    def run_queue(self, expected_status):
        if self.promotion and self.promotion[1] != self.get_target():
            self.promotion = None
        self.workspace.run_command(expected_status=expected_status)
        self.check_new_iterations(self.get_expected_training())

    def check_new_iterations(self, expected_training):
        """Each continues the expected training from its newest weights, or starts a needed one."""
        if expected_training is None:
            expected_training = len(self.latest)
        for weights, code in self.workspace.trained[self.checked_count :]:
            previous = self.latest.get(expected_training)
            assert not self.promotion
            assert (weights.training, weights.weight) == (expected_training, self.entry["weight"])
            assert weights.iteration == (previous.iteration if previous else 0) + 1
            self.latest[weights.training] = weights
            self.codes.setdefault(weights.training, set()).add(code)
        self.checked_count = len(self.workspace.trained)

    def get_verdict(self, weights):
        return "passed" if weights.score >= self.entry["threshold"] else "weak"

    def check_shown_results(self):
        workspace = self.workspace
        skill = workspace.get_skill()
        if workspace.paths.get_marker_path("walk").exists():
            policy = workspace.paths.get_policy_paths("walk")
            published = workspace.read_published()
            assert Weights.read(policy.contract) == Weights.read(policy.checkpoint) == published
            if policy.gif.exists():
                assert json.loads(policy.gif.read_text())["weights"] == asdict(published)
        if skill["verdict"]:
            assert skill["verdict"] == self.get_verdict(published)
            rules = {key: self.entry[key] for key in ("threshold", "code")}
            rollout = json.loads(Path(skill["gif"]).read_text())
            assert rollout == {"weights": asdict(published), **rules}
        for run in filter(lambda run: run["verdict"], workspace.get_runs()):
            weights = Weights.read(run["onnx"])
            assert (run["verdict"], run["objective"]) == (self.get_verdict(weights), weights.score)

    def check_newest_weights_exist(self):
        saved = set(map(Weights.read, self.workspace.root.rglob("*.pt")))
        assert saved >= set(self.latest.values())


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_no_iteration_is_lost_and_no_result_is_misattributed(inline_workspace, monkeypatch, seed):
    rng = random.Random(seed)
    model = Model(inline_workspace, monkeypatch, rng)
    operations = [model.edit] * 5 + [model.run, model.interrupt] * 2
    operations += [model.crash, model.withdraw_retry, model.promote, model.collect_garbage]
    for _ in range(STEP_COUNT):
        rng.choice(operations)()
        model.check_shown_results()
        model.check_newest_weights_exist()
    model.run()
