"""Downscales a skill's GIF into a preview for the page and a tile for the grid."""

import math
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from orchestrator.state.atomic_io import get_file_signature
from orchestrator.views.report.cache import ImageCache

MIN_STEP_MS = 40
MAX_FRAMES = 250
MAX_FRAME_SIZE = (320, 240)
PREVIEW_STEP_MS = 80
MAX_TILE_DURATION_MS = 10_000
DEFAULT_DELAY_MS = 100  # Browsers use this for a frame without a delay.
BACKGROUND_COLOR = (24, 27, 33)


class GifDecodeError(Exception):
    """A GIF is truncated or corrupt."""


class TileFormat(NamedTuple):
    size: tuple[int, int]
    step_ms: int


class Clip(NamedTuple):
    """Frames at a constant interval of `step_ms`."""

    frames: list[Image.Image]
    step_ms: int

    def sample_frames(self, step_ms: int, max_duration_ms: float = math.inf) -> list[Image.Image]:
        """Return one frame for every `step_ms` of the first `max_duration_ms`."""
        times = range(0, int(min(max_duration_ms, len(self.frames) * self.step_ms)), step_ms)
        return [self.frames[time // self.step_ms] for time in times]


class Thumbnailer:
    """Decodes `gif` at most once, and only on a cache miss."""

    def __init__(self, gif: Path, cache: ImageCache) -> None:
        self.gif = gif
        self.cache = cache
        self.cache_key = (str(gif), get_file_signature(gif))

    def get_preview(self) -> Path:
        """Return a lossy WebP copy, or the GIF if that is smaller."""
        webp = self.cache.get_or_create("webp", self.cache_key, self._write_preview)
        return min(self.gif, webp, key=lambda path: path.stat().st_size)

    def get_tile(self, tile_format: TileFormat) -> Path:
        """Return an npz of `frames` (time, y, x), their `palette` and its `pixel_counts`."""
        key = (self.cache_key, *tile_format)
        return self.cache.get_or_create(
            "npz", key, lambda path: self._write_tile(path, tile_format)
        )

    @cached_property
    def _clip(self) -> Clip:
        try:
            with Image.open(self.gif, formats=["GIF"]) as gif:
                return _resample_gif(gif)
        # Pillow has no single exception type for a corrupt file.
        except (OSError, ValueError, EOFError, IndexError, Image.DecompressionBombError) as error:
            raise GifDecodeError(f"{self.gif.name} cannot be read") from error

    def _write_preview(self, target: Path) -> None:
        step_ms = max(PREVIEW_STEP_MS, self._clip.step_ms)
        first, *rest = self._clip.sample_frames(step_ms)
        # kmin=kmax=0 disables key frames, so that each frame is encoded only once.
        options = {"quality": 55, "method": 2, "kmin": 0, "kmax": 0}
        first.save(target, "WEBP", save_all=True, append_images=rest, duration=step_ms, **options)

    def _write_tile(self, target: Path, tile_format: TileFormat) -> None:
        frames = self._clip.sample_frames(tile_format.step_ms, MAX_TILE_DURATION_MS)
        pixels = np.concatenate([_pad_frame(frame, tile_format.size) for frame in frames])
        sample = Image.fromarray(pixels[::7, ::3]).quantize(255, Image.Quantize.MAXCOVERAGE)
        indexed = Image.fromarray(pixels).quantize(palette=sample, dither=Image.Dither.NONE)
        palette = np.array(indexed.getpalette(), np.uint8).reshape(-1, 3)
        np.savez(
            target,
            frames=np.asarray(indexed).reshape(len(frames), *tile_format.size[::-1]),
            palette=palette,
            pixel_counts=np.array(indexed.histogram()[: len(palette)]) / len(frames),
        )


def _resample_gif(gif: Image.Image) -> Clip:
    frames: list[Image.Image] = []
    step_ms = MIN_STEP_MS
    elapsed_ms = 0
    for frame in ImageSequence.Iterator(gif):
        elapsed_ms += frame.info.get("duration") or DEFAULT_DELAY_MS
        if repeats := math.ceil(elapsed_ms / step_ms) - len(frames):
            image = frame.convert("RGB")
            image.thumbnail(MAX_FRAME_SIZE)
            frames += [image] * repeats
        while len(frames) > MAX_FRAMES:
            frames = frames[::2]
            step_ms *= 2
    return Clip(frames, step_ms)


def _pad_frame(frame: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(ImageOps.pad(frame, size, Image.Resampling.BOX, color=BACKGROUND_COLOR))
