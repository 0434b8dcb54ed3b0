"""Encodes one labeled GIF of all skills, at real-time speed and with a size limit."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from orchestrator.views.report.backdrop import Layout, draw_backdrop
from orchestrator.views.report.cache import ImageCache
from orchestrator.views.report.thumbnails import TileFormat

MAX_BYTES = 3_000_000
MAX_PIXELS = 60_000_000  # Summed over all frames, which the encoder holds in memory.
LABEL_COLORS = 48
TRANSPARENT = 255
SAMPLE_FRAMES = 4
KMEANS_LIMIT = 30  # Palette refinement stops when at most this many pixels change color.
QUALITY_LEVELS = ((1, 128), (2, 128), (2, 64), (3, 64), (4, 48), (6, 32), (10, 24), (25, 16))
"""Pairs of frame stride and color count, in order of decreasing quality."""


class Cell(NamedTuple):
    name: str
    result: str
    tile: Path | None


def get_tile_format(skill_count: int) -> TileFormat:
    """Return the tile size and frame interval for a grid of `skill_count` tiles."""
    if skill_count <= 6:
        return TileFormat((240, 180), 40)
    if skill_count <= 30:
        return TileFormat((160, 120), 40)
    return TileFormat((112, 84), 200) if skill_count <= 200 else TileFormat((80, 60), 1000)


def get_grid_gif(cells: list[Cell], cache: ImageCache) -> Path | None:
    """Return the cached grid of `cells`, or None if no cell has a tile."""
    if not any(cell.tile for cell in cells):
        return None
    key = [(cell.name, cell.result, str(cell.tile)) for cell in cells]
    return cache.get_or_create(
        "gif", key, lambda path: path.write_bytes(_Encoder(cells).encode_gif())
    )


class _Encoder:
    def __init__(self, cells: list[Cell]) -> None:
        tile_format = get_tile_format(len(cells))
        self.step_ms = tile_format.step_ms
        self.layout = Layout(len(cells), tile_format.size)
        backdrop = draw_backdrop(self.layout, [(cell.name, cell.result) for cell in cells])
        self.backdrop = backdrop.quantize(LABEL_COLORS, Image.Quantize.FASTOCTREE)
        self.tiles: dict[int, dict[str, np.ndarray]] = {}
        for index, cell in enumerate(cells):
            if cell.tile:
                with np.load(cell.tile) as arrays:
                    self.tiles[index] = dict(arrays)
        self.frame_count = max(len(tile["frames"]) for tile in self.tiles.values())
        self._palettes: dict[int, tuple[list[int], list[np.ndarray]]] = {}

    def encode_gif(self) -> bytes:
        """Return the highest quality under MAX_BYTES, or the lowest if none is."""
        for stride, colors in QUALITY_LEVELS[:-1]:
            steps = range(0, self.frame_count, stride)
            if len(steps) * self.backdrop.width * self.backdrop.height > MAX_PIXELS:
                continue
            if self._estimate_size(steps, colors) < MAX_BYTES:
                encoded = self._encode_frames(steps, colors)
                if len(encoded) < MAX_BYTES:
                    return encoded
        stride, colors = QUALITY_LEVELS[-1]
        return self._encode_frames(range(0, self.frame_count, stride), colors)

    def _estimate_size(self, steps: range, colors: int) -> float:
        sample = steps[len(steps) // 2 :][:SAMPLE_FRAMES]
        first_bytes = len(self._encode_frames(sample[:1], colors))
        delta_bytes = len(self._encode_frames(sample, colors)) - first_bytes
        return first_bytes + delta_bytes / max(1, len(sample) - 1) * (len(steps) - 1)

    def _encode_frames(self, steps: range, colors: int) -> bytes:
        if colors not in self._palettes:
            self._palettes[colors] = self._build_palette(colors)
        palette, lookups = self._palettes[colors]
        frames = []
        previous = np.full(self.layout.size[::-1], TRANSPARENT, np.uint8)
        for step in steps:
            canvas = self._compose_frame(step, lookups)
            frames.append(Image.fromarray(np.where(canvas == previous, TRANSPARENT, canvas)))
            frames[-1].putpalette(palette)
            previous = canvas
        encoded = io.BytesIO()
        frames[0].save(
            encoded,
            "GIF",
            save_all=True,
            append_images=frames[1:],
            duration=[min(steps.step, self.frame_count - step) * self.step_ms for step in steps],
            loop=0,
            disposal=1,
            transparency=TRANSPARENT,
            optimize=False,
        )
        return encoded.getvalue()

    def _compose_frame(self, step: int, lookups: list[np.ndarray]) -> np.ndarray:
        canvas = np.array(self.backdrop)
        width, height = self.layout.tile_size
        for (index, tile), lookup in zip(self.tiles.items(), lookups, strict=True):
            left, top = self.layout.get_origin(index)
            frame = tile["frames"][step % len(tile["frames"])]  # A shorter clip loops.
            canvas[top : top + height, left : left + width] = lookup.take(frame)
        return canvas

    def _build_palette(self, colors: int) -> tuple[list[int], list[np.ndarray]]:
        """Return one palette, and for each tile a lookup table from its colors to that palette."""
        sources = np.concatenate([tile["palette"] for tile in self.tiles.values()])
        pixel_counts = np.concatenate([tile["pixel_counts"] for tile in self.tiles.values()])
        # With weights proportional to area, the ground would leave no colors for the robot.
        weights = np.ceil(pixel_counts**0.25).astype(int)
        sample = Image.fromarray(sources.repeat(weights, axis=0)[None])
        shared = sample.quantize(colors, Image.Quantize.MAXCOVERAGE, kmeans=KMEANS_LIMIT)
        nearest = Image.fromarray(sources[None]).quantize(palette=shared, dither=Image.Dither.NONE)
        ends = np.cumsum([len(tile["palette"]) for tile in self.tiles.values()])
        palette = _pad_palette(self.backdrop, LABEL_COLORS) + _pad_palette(
            shared, 256 - LABEL_COLORS
        )
        return palette, np.split(np.asarray(nearest)[0] + LABEL_COLORS, ends[:-1])


def _pad_palette(image: Image.Image, colors: int) -> list[int]:
    return [*(image.getpalette() or []), *[0] * 768][: 3 * colors]
