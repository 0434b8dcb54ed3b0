"""GIF rendering."""

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support.evaluation import BALANCING_GAINS, PUSHING_GAINS, remove_success_test, use_single_case

from orchestrator.worker.evaluation.video.renderer import compute_gif_delays


def read_gif(path):
    """Return the frames, cropped above the caption, and their delays."""
    with Image.open(path) as gif:
        frames = [(f.convert("RGB"), f.info["duration"]) for f in ImageSequence.Iterator(gif)]
    assert {image.size for image, _ in frames} == {(96, 64)}
    return [np.asarray(image)[:48] for image, _ in frames], [delay for _, delay in frames]


def test_gif_delays_sum_to_the_real_duration():
    delays = compute_gif_delays([1 / 30] * 300)
    assert set(delays) == {30, 40} and sum(delays) == 10_000


@pytest.mark.slow
def test_short_episodes_are_concatenated_to_fill_the_frames(evaluate, policy_paths):
    edit = use_single_case(seconds=0.5)
    assert evaluate(PUSHING_GAINS, edit, episodes=1, frames=30).render_error is None
    images, delays = read_gif(policy_paths.gif)
    assert delays == [50] * 30
    assert (images[0] != images[8]).any(-1).mean() > 0.02
    assert len(np.unique(images[0].reshape(-1, 3), axis=0)) > 10
    assert sum(read_gif(policy_paths.worst_gif)[1]) == 550  # Includes the initial pose.


@pytest.mark.slow
def test_steps_shorter_than_a_gif_frame_are_skipped(evaluate, policy_paths):
    def edit(cfg):
        remove_success_test(cfg)
        cfg.decimation = 1

    evaluate(BALANCING_GAINS, edit, frames=20)
    assert read_gif(policy_paths.gif)[1] == [20] * 10


@pytest.mark.slow
def test_missing_opengl_keeps_verdict_and_reports_the_fix(
    evaluate, policy_paths, monkeypatch, tmp_path
):
    # MuJoCo loads both EGL and OSMesa through this package.
    (tmp_path / "OpenGL.py").write_text("raise ImportError('no OpenGL library')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    result = evaluate(BALANCING_GAINS, frames=5)
    assert result.verdict == "passed"
    assert "apt-get install libegl1" in result.render_error
    assert not policy_paths.gif.exists()
