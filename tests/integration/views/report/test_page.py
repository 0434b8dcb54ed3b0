import os
import re
import subprocess
import sys
from urllib.parse import unquote

from support.recorded_queue import RecordedQueue, make_case, make_frames

from orchestrator.state.workspace import Plan
from orchestrator.system import locks
from orchestrator.views.report import page as report_page
from orchestrator.views.report.curves import REWARD_TAG, join_segments, read_segments


def extract_text(page):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


def test_report_without_attempts_imports_no_plotting_or_training_library(tmp_path):
    queue = RecordedQueue(tmp_path, "walk")
    command = [sys.executable, "-X", "importtime", "-P", "-m", "orchestrator", "report"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout == f"{queue.paths.report}\n"
    assert not re.search(r"\| +(torch|mjlab|matplotlib)$", process.stderr, re.MULTILINE)
    assert "walk pending 0 of 1,000" in extract_text(queue.paths.report.read_text())


def test_page_shows_every_state_with_its_details(tmp_path):
    blocked = {"name": "dependent", "needs": "broke"}
    skipped = {"name": "off", "skip": True}
    queue = RecordedQueue(tmp_path, "walk", "broke", blocked, skipped, "busy", "later")
    queue.record_failure("walk", "nan", 0, 600, log="loss is nan")
    queue.record_success("walk", 400)
    queue.record_evaluation("walk", make_case("face up", 38, zero_action=2))
    queue.record_failure("broke", "config", give_up=True, log="KeyError: 'feet'")
    busy = queue.record_start("busy", 0, 300)
    with busy.curves.open("a") as curves:
        curves.write('{"format": 1, "iteration": 320, "scal')
    lock_descriptor = locks.try_lock(busy.alive_lock)
    text = extract_text(queue.write_report())
    os.close(lock_descriptor)
    for expected in (
        "1 weak 1 failed 1 blocked 1 running 1 pending 1 skipped",
        "on native physics",
        "falls from face up in 62 of 100",
        "face up 38 of 100 2 falls (62)",
        "return 41.5 −3.25",
        "1 nan at iteration 600. Resuming after nan",
        "It ended in config RuntimeError: &lt;i&gt;the evidence&lt;/i&gt; → Giving up",
        "End of the log KeyError: &#39;feet&#39;",
        "needs broke, which is failed",
    ):
        assert expected in text
    assert text.count("Reward by term") == 2


def test_rollback_discards_later_points(tmp_path):
    queue = RecordedQueue(tmp_path, "walk")
    queue.record_failure("walk", "nan", 0, 600)
    queue.record_failure("walk", "nan", 500, 700)
    queue.record_success("walk", 200)
    segments = read_segments(queue.paths, "walk", queue.get_status("walk").attempts)
    assert join_segments(segments, REWARD_TAG)[:, 0].tolist() == list(range(20, 1001, 20))
    assert [len(each.get_discarded_points(REWARD_TAG)) for each in segments] == [21, 10, 0]


def test_verdict_reasons_appear_once_beside_the_other_notes(tmp_path):
    queue = RecordedQueue(tmp_path, "walk")
    queue.record_failure("walk", "nan", 0, 600, points=0)
    queue.record_success("walk", 400, points=0)
    queue.record_evaluation("walk", make_case("face up", 38))
    page = queue.write_report()
    assert page.count("falls from face up in 62 of 100") == 1
    assert "<p>It ended in nan. Resuming after nan.</p>" in page


def test_logs_are_truncated_and_redacted(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "wandb-SECRET")
    monkeypatch.setenv("MJLAB_QUEUE_NOTIFY", "json://localhost/SECRET-1")
    env = {"SHORT": "tokens", "LONG": "tokens-SECRET", "KEY": "one-SECRET\ntwo-SECRET"}
    queue = RecordedQueue(tmp_path, {"name": "walk", "env": env}, notify="json://localhost/SECRET")
    secrets = "wandb-SECRET json://localhost/SECRET-1 json://localhost/SECRET two-SECRET"
    straddling = "x" * 190 + "tokens-SECRET" + "x" * 5000
    log = "early\n" + "noise\n" * 100_000 + f"{straddling}\n\x1b[31m{secrets}\nthe last line\n"
    queue.record_failure("walk", "unknown", log=log)
    page = queue.write_report()
    assert "*** *** *** ***\nthe last line" in page
    assert "SEC" not in page and "early" not in page and len(page) < 20_000

    Plan(skills=list(queue.skills.values())).write(queue.paths.plan)
    queue.paths.manifest.write_text("skills: [")
    page = queue.write_report()
    assert "No log is quoted" in page and "SEC" not in page


def test_refresh_redraws_only_changed_charts(tmp_path):
    queue = RecordedQueue(tmp_path, "walk", "roll")
    queue.record_video("walk", make_frames("red", "blue"))
    queue.record_failure("roll", "oom", 0, 300)

    def list_cache_entries():
        queue.write_report()
        files = queue.paths.report_cache.glob("*.*")
        return {(file.name.partition(".")[2], file.name, file.stat().st_ino) for file in files}

    before = list_cache_entries()
    assert list_cache_entries() == before
    queue.record_failure("roll", "oom", 300, 600)
    after = list_cache_entries()
    assert sorted(kind for kind, *_ in after - before) == ["json", "reward.png", "terms.png"]
    assert len(after) == len(before)


def test_long_queue_embeds_weak_skills_first_and_links_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_EMBEDDED_VIDEOS", 1)
    monkeypatch.setattr(report_page, "MAX_EMBEDDED_CHARTS", 0)
    queue = RecordedQueue(tmp_path, "good #1?", "poor", "busy")
    queue.record_video("good #1?", make_frames("red", "blue"))
    queue.record_video("poor", make_frames("red", "blue"), passed=0)
    queue.record_start("busy")
    links = re.findall(r'src="(?!data:)([^"]+)"', queue.write_report())
    gif, chart = ((queue.paths.policies / unquote(link)).resolve() for link in links)
    assert gif == queue.paths.get_policy_paths("good #1?").gif
    assert chart.read_bytes().startswith(b"\x89PNG")
