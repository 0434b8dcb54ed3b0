"""The static part of the grid: the tile layout and the labels."""

import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from orchestrator.views.report.thumbnails import BACKGROUND_COLOR

GAP_PIXELS = 4
EMPTY_TILE_COLOR = (44, 49, 58)
DEFAULT_RESULT_COLOR = (170, 178, 190)
RESULT_COLORS = {
    "passed": (88, 220, 130),
    "weak": (255, 190, 60),
    "failed": (255, 110, 110),
    "running": (100, 200, 255),
}


@dataclass(frozen=True)
class Layout:
    """The pixel geometry of the grid. A cell is a tile with two lines of label below it."""

    tile_count: int
    tile_size: tuple[int, int]

    @property
    def column_count(self) -> int:
        return self.tile_count if self.tile_count <= 3 else math.ceil(math.sqrt(self.tile_count))

    @property
    def font_size(self) -> int:
        return max(9, self.tile_size[0] // 11)

    @property
    def line_height(self) -> int:
        return self.font_size + 3

    @property
    def cell_size(self) -> tuple[int, int]:
        return self.tile_size[0] + GAP_PIXELS, self.tile_size[
            1
        ] + 2 * self.line_height + 2 * GAP_PIXELS

    @property
    def size(self) -> tuple[int, int]:
        row_count = math.ceil(self.tile_count / self.column_count)
        return self.column_count * self.cell_size[0] + GAP_PIXELS, row_count * self.cell_size[
            1
        ] + GAP_PIXELS

    def get_origin(self, index: int) -> tuple[int, int]:
        """Return the left and top coordinates of cell `index`."""
        row, column = divmod(index, self.column_count)
        return GAP_PIXELS + column * self.cell_size[0], GAP_PIXELS + row * self.cell_size[1]


def draw_backdrop(layout: Layout, labels: list[tuple[str, str]]) -> Image.Image:
    """Draw empty tiles with `labels`, each a skill's name and its verdict or state."""
    import matplotlib  # Its font covers far more of Unicode than Pillow's own.

    font_file = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf"
    font = ImageFont.truetype(font_file, layout.font_size)
    image = Image.new("RGB", layout.size, BACKGROUND_COLOR)
    draw = ImageDraw.Draw(image)
    width, height = layout.tile_size
    for index, (name, result) in enumerate(labels):
        left, top = layout.get_origin(index)
        draw.rectangle((left, top, left + width - 1, top + height - 1), EMPTY_TILE_COLOR)
        top += height + 2
        draw.text((left + 2, top), _truncate_middle(name, font, width - 2), "white", font)
        color = RESULT_COLORS.get(result, DEFAULT_RESULT_COLOR)
        draw.text((left + 2, top + layout.line_height), result, color, font)
    return image


def _truncate_middle(name: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    """Fit `name` into `width` pixels. The end is kept, because a sweep's names differ there."""
    lengths = range(min(len(name) // 2, width // 6), 0, -1)
    candidates = [name, *(f"{name[: length - 1]}…{name[-length:]}" for length in lengths)]
    return next((text for text in candidates if font.getlength(text) <= width), candidates[-1])
