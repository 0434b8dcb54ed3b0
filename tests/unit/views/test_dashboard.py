import io

import pytest
from rich.console import Console

from orchestrator.views.dashboard import render_dashboard
from orchestrator.views.skill_detail import render_skill_detail
from orchestrator.views.status_reader import estimate_time_left
from orchestrator.views.status_schema import (
    AttemptStatus,
    GpuStatus,
    Note,
    QueueStatus,
    SkillStatus,
)

NOTE = "The GPU ran out of memory when asked for 3.2 GiB. Resuming with 2816 envs instead of 4096."


def make_skill(name, state, note=None, **fields):
    defaults = {
        "task": "Task",
        "stale": False,
        "gave_up": False,
        "notes": [Note("state", note)] if note else [],
        "iteration": 12_345,
        "iterations": 25_000,
        "num_envs": 2816,
        "asked_envs": 4096,
        "nan_safe": True,
        "reward_trend": [1, 5, 123.4],
        "seconds_left": 20_000,
        "marker": None,
        "onnx": None,
        "attempts": [],
    }
    return SkillStatus(name=name, state=state, **defaults | fields)


def render_text(skills, width=100, height=None, **fields):
    defaults = {
        "queue": "skills",
        "running": True,
        "pid": None,
        "device": "cuda",
        "gpus": [GpuStatus(name="RTX", memory_used=2**33, memory_total=2**34, load=97)],
        "waiting": None,
        "problems": [],
        "seconds_left": 7200,
        "report": None,
    }
    console = Console(file=io.StringIO(), width=width)
    console.print(
        render_dashboard(QueueStatus(skills=skills, **defaults | fields), console, height)
    )
    return console.file.getvalue()


@pytest.mark.parametrize("width", [80, 100])
def test_fourteen_skills_with_notes_fit_the_terminal(width):
    weak = [make_skill(f"groundpick-rough{i}", "done", NOTE, verdict="weak") for i in range(13)]
    text = render_text([*weak, make_skill("last", "running", NOTE)], width, height=28)
    lines = text.splitlines()
    assert len(lines) <= 28
    assert max(map(len, lines)) <= width
    for cell in ("12345/25000", "2816↓", "5h33m"):
        assert text.count(cell) == 14
    for expected in ("groundpick-rough12 ", "last: The GPU ran", "8.0 of 16.0 GiB · 97% load"):
        assert expected in text
    assert "in 2h00m" in text


def test_truncated_table_includes_the_running_skill():
    skills = [make_skill(f"s{i}", "running" if i == 700 else "pending") for i in range(1000)]
    text = render_text(skills, height=28)
    assert len(text.splitlines()) <= 28
    assert "s700 " in text


def test_markup_and_escape_sequences_are_not_interpreted():
    text = render_text([make_skill("[red]x[/red]", "failed", "\x1b]0;title\x07 :smile: [/]")])
    assert "[red]x[/red]" in text
    assert ":smile: [/]" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("running", "waiting", "state", "expected"),
    [
        (True, None, "running", "running · 0 of 1 done"),
        (True, "Disk full", "pending", "paused · 0 of 1 done"),
        (False, None, "running", "a job is running with no scheduler"),
        (False, None, "failed", "not running · 0 of 1 done · 1 failed"),
    ],
)
def test_title_shows_scheduler_mode(running, waiting, state, expected):
    text = render_text([make_skill("walk", state)], running=running, waiting=waiting)
    assert text.startswith(f"skills  {expected}")


def test_skill_detail_lists_each_attempt_with_its_diagnosis():
    sizes = {"num_envs": 4096, "nan_safe": False, "start_iteration": 0, "end_iteration": 7}
    diagnosis = {"summary": "Out of memory", "evidence": ("CUDA error",), "remedy": "Fewer envs"}
    attempt = AttemptStatus(
        number=1, outcome="oom", log=None, started=0, seconds=5, **sizes, **diagnosis
    )
    text = render_skill_detail(make_skill("walk", "pending", attempts=[attempt])).plain
    assert "envs       2816, NaN-safe" in text
    assert "\n\nattempt 1  oom  iterations 0 to 7 · 4096 envs" in text
    assert text.endswith("\n  Out of memory\n  > CUDA error\n  Fewer envs")


@pytest.mark.parametrize(
    ("selected", "slot_count", "expected"), [(None, 1, 300), (None, 2, 200), (["done"], 1, 100)]
)
def test_time_left_sums_selected_skills_over_slots(selected, slot_count, expected):
    skills = [
        make_skill("done", "done"),
        make_skill("active", "running", iteration=50, iterations=100, seconds_per_iteration=2),
        make_skill("next", "pending", iteration=0, iterations=100),
    ]
    assert estimate_time_left(skills, selected, slot_count) == expected
