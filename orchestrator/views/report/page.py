"""Writes a queue's HTML report and its grid GIF."""

import base64
import filecmp
import os
import re
from collections import Counter
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from orchestrator.state import atomic_io
from orchestrator.state.paths import QueuePaths
from orchestrator.views.formatting import format_duration, format_gibibytes, sanitize_text
from orchestrator.views.report.cache import ImageCache
from orchestrator.views.report.grid import Cell, get_grid_gif, get_tile_format
from orchestrator.views.report.log_tail import Redact
from orchestrator.views.report.sections import Section, build_section
from orchestrator.views.status_reader import StatusReader

# The page embeds the images of this many skills, and links to the others.
MAX_EMBEDDED_VIDEOS = 20
MAX_EMBEDDED_CHARTS = 150


def write_report(reader: StatusReader, redact: Redact | None) -> Path:
    """Write the report and return its path. If `redact` is None, logs are omitted."""
    paths = reader.paths
    cache = ImageCache(paths.report_cache)
    reader.read()  # Raises on an invalid manifest before any directory is created.
    cache.directory.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.lock_path):
        # Read under the lock, so that an older state never overwrites a newer one.
        status = reader.read()
        sections = [
            build_section(paths, reader.skill_states[skill.name], skill, cache, redact)
            for skill in status.skills
        ]
        _add_images(sections, cache)
        grid = get_grid_gif([Cell(s.skill.name, s.result, s.tile) for s in sections], cache)
        _publish_grid(grid, paths.grid)
        template = _create_environment(paths, redact).get_template("page.html.j2")
        stream = template.stream(
            status=status,
            sections=sections,
            result_counts=Counter(section.result for section in sections),
            grid=grid,
            includes_logs=redact is not None,
            written=datetime.now().astimezone(),
        )
        with atomic_io.replace_atomically(paths.report) as temporary:
            stream.dump(str(temporary), "utf-8")
        cache.delete_unused()
    return paths.report


def _add_images(sections: list[Section], cache: ImageCache) -> None:
    tile_format = get_tile_format(len(sections))
    video_count = 0
    chart_count = 0
    for section in sorted(sections, key=lambda section: not section.needs_attention):
        section.add_videos(cache, tile_format, embed=video_count < MAX_EMBEDDED_VIDEOS)
        section.embeds_charts = chart_count < MAX_EMBEDDED_CHARTS
        video_count += bool(section.videos)
        chart_count += bool(section.charts.overview)


def _publish_grid(grid: Path | None, target: Path) -> None:
    if grid is None:
        target.unlink(missing_ok=True)
    elif not target.exists() or not filecmp.cmp(grid, target, shallow=False):
        atomic_io.copy_file(grid, target)


def _create_environment(paths: QueuePaths, redact: Redact | None) -> Environment:
    def get_relative_url(path: Path) -> str:
        return quote(os.fsencode(os.path.relpath(path, paths.report.parent)))

    environment = Environment(
        loader=PackageLoader("orchestrator.views.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: sanitize_text(value) if type(value) is str else value,
    )
    environment.filters.update(
        link=get_relative_url,
        source=lambda path, embed=True: _encode_data_url(path) if embed else get_relative_url(path),
        redacted=redact or str,
        duration=format_duration,
        gibibytes=format_gibibytes,
        thousands="{:,}".format,
        number=lambda value, digits=4: re.sub("^-", "−", f"{value:z.{digits}g}"),
        percent=lambda fraction: f"{fraction * 100:.3g}%",
        timestamp=lambda seconds: f"{datetime.fromtimestamp(seconds):%a %d %b %H:%M}",
    )
    return environment


def _encode_data_url(path: Path) -> Markup:
    content = base64.b64encode(path.read_bytes()).decode()
    return Markup(f"data:image/{path.suffix[1:]};base64,{content}")
