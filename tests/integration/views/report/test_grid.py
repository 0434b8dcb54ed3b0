import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support.recorded_queue import RecordedQueue, make_case, make_frames

from orchestrator.views.report.backdrop import RESULT_COLORS, Layout, draw_backdrop
from orchestrator.views.report.grid import get_tile_format

RED = (255, 0, 0)
GREEN = (0, 255, 0)
BLUE = (0, 0, 255)
WHITE = (255, 255, 255)


def read_frames(gif):
    """Return the frame that is displayed at each multiple of 10 ms."""
    with Image.open(gif) as animation:
        frames = [
            (np.asarray(frame.convert("RGB")), frame.info["duration"])
            for frame in ImageSequence.Iterator(animation)
        ]
    return [image for image, delay in frames for _ in range(delay // 10)]


def make_layout(count):
    return Layout(count, get_tile_format(count).size)


def test_tiles_of_any_size_length_and_delay_play_in_real_time(tmp_path):
    queue = RecordedQueue(tmp_path, "quick", "slow")
    queue.record_video("quick", make_frames(*[RED] * 10, *[GREEN] * 10, size=(32, 64)), delay=20)
    queue.record_video(
        "slow", make_frames(BLUE, WHITE, RED, size=(640, 360)), delay=[600, 200, 400]
    )
    queue.write_report()
    images = read_frames(queue.paths.grid)
    layout = make_layout(2)

    def get_center_pixels(index):
        left, top = layout.get_origin(index)
        return [image[top + 90, left + 120].astype(int) for image in images]

    np.testing.assert_allclose(get_center_pixels(0), ([RED] * 20 + [GREEN] * 20) * 3, atol=8)
    np.testing.assert_allclose(
        get_center_pixels(1), [BLUE] * 60 + [WHITE] * 20 + [RED] * 40, atol=8
    )


def test_labels_show_name_and_current_verdict(tmp_path):
    queue = RecordedQueue(tmp_path, "walk", "roll", "kick")
    layout = make_layout(3)
    queue.record_video("walk", make_frames(BLUE, WHITE))
    queue.record_video("roll", make_frames(BLUE, WHITE), passed=10)

    def has_label(index, name, result):
        left, top = layout.get_origin(index)
        region = np.s_[
            top + layout.tile_size[1] : top + layout.cell_size[1], left : left + layout.tile_size[0]
        ]
        expected = np.asarray(draw_backdrop(layout, [(name, result)] * 3))[region].astype(int)
        return all(
            np.abs(each[region] - expected).max() < 48 for each in read_frames(queue.paths.grid)
        )

    queue.write_report()
    assert (
        has_label(0, "walk", "passed")
        and has_label(1, "roll", "weak")
        and has_label(2, "kick", "pending")
    )
    assert not has_label(0, "roll", "passed") and not has_label(0, "walk", "weak")
    queue.record_evaluation("walk", make_case("standing", 0))
    queue.write_report()
    assert has_label(0, "walk", "weak")


def test_long_name_is_truncated_in_the_middle():
    layout = make_layout(14)
    first, second = (
        np.asarray(draw_backdrop(layout, [("velocity-" * 12 + end, "weak")])) for end in "12"
    )
    assert (first != second).any()
    assert (first[:, layout.get_origin(1)[0] :] == first[0, 0]).all()
    assert (first == RESULT_COLORS["weak"]).all(axis=-1).any()


@pytest.mark.slow
def test_grid_of_fourteen_noisy_videos_is_under_three_megabytes(tmp_path, monkeypatch):
    """A noise texture scrolls through the whole frame, as with a tracking camera."""
    monkeypatch.setattr("orchestrator.views.report.page.MAX_EMBEDDED_VIDEOS", 0)  # Grid only.
    names = [f"skill-{index}" for index in range(14)]
    queue = RecordedQueue(tmp_path, *names)
    noise = np.random.default_rng(0).integers(0, 255, (20, 80, 3), np.uint8)
    ground = Image.fromarray(noise).resize((920, 240), Image.Resampling.BICUBIC).quantize(96)
    queue.record_video(names[0], [ground.crop((2 * i, 0, 2 * i + 320, 240)) for i in range(300)])
    for name in names[1:]:
        queue.record_video(name, make_frames(RED))
        shutil.copy(
            queue.paths.get_policy_paths(names[0]).gif, queue.paths.get_policy_paths(name).gif
        )
    queue.write_report()
    assert queue.paths.grid.stat().st_size < 3_000_000
    with Image.open(queue.paths.grid) as grid:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(grid)]
    assert sum(delays) == 6000
    assert max(delays) <= 250


def test_corrupt_gif_does_not_affect_other_skills(tmp_path):
    queue = RecordedQueue(tmp_path, "walk", "roll")
    for name in queue.skills:
        queue.record_video(name, make_frames(RED, GREEN))
    gif = queue.paths.get_policy_paths("walk").gif
    gif.write_bytes(gif.read_bytes()[:60])
    assert queue.write_report().count("rollout.gif cannot be read") == 1
    assert queue.paths.grid.exists()
    queue.paths.get_policy_paths("roll").gif.unlink()
    assert "No skill has a GIF yet" in queue.write_report()
    assert not queue.paths.grid.exists()


def test_large_gif_is_embedded_as_smaller_webp_of_same_duration(tmp_path):
    queue = RecordedQueue(tmp_path, "walk")
    noise = np.random.default_rng(0).integers(0, 255, (20, 120, 160), np.uint8)
    queue.record_video("walk", list(map(Image.fromarray, noise)), delay=20)
    (encoded,) = re.findall(r"data:image/webp;base64,([^\"]+)", queue.write_report())
    preview = base64.b64decode(encoded)
    assert len(preview) < queue.paths.get_policy_paths("walk").gif.stat().st_size / 4
    frames = ImageSequence.all_frames(Image.open(io.BytesIO(preview)))
    assert sum(frame.info["duration"] for frame in frames) == 400
