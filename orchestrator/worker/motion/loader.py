"""Parse CSV and npz motions. A manifest's `allow` cannot disable the checks in this module."""

import csv
import os
import re
import zipfile
from pathlib import Path

import numpy as np

from orchestrator.worker.errors import ConfigError
from orchestrator.worker.motion.clip import TO_WXYZ, MotionClip
from orchestrator.worker.motion.kinematics import Skeleton

MAX_BYTES = 256 * 2**20
MAX_SECONDS = 1800
MAX_FRAMES = 250_000
_SEPARATOR = re.compile(r"[,;]\t?|\t")
_COMMENT = re.compile(r"\s*#(?!DIV/|N/A|NAME|NUM|REF|VALUE)")  # Except spreadsheet error values.
_NUMBER = re.compile(r"\s*[-+]?\.?\d")


def validate_file(path: Path) -> None:
    """Raise `ConfigError` unless `path` is a readable file of at most `MAX_BYTES`."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113  (never raises)
        raise ConfigError("there is no such file, or it cannot be read")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ConfigError(f"the file has {size:,} bytes; the limit is {MAX_BYTES // 2**20} MiB")


def load_clip(path: Path, fps: float | None, rate: float, skeleton: Skeleton) -> MotionClip:
    """Parse `path`. An npz without `fps` is taken to be at the control `rate`, as in mjlab."""
    if path.suffix.lower() == ".npz":
        clip = _read_npz(path, fps, rate, skeleton)
    elif fps:
        clip = _read_csv(path, fps, len(skeleton.joint_names))
    else:
        raise ConfigError("a CSV needs its frame rate, as in 'motion: {file: ..., fps: 30}'")
    length = f"the motion has {len(clip.qpos):,} frames at fps={clip.fps:g}"
    if (len(clip.qpos) - 1) / clip.fps < 2 / rate:
        raise ConfigError(f"{length}; it must last at least two control steps, {2 / rate:g} s")
    if len(clip.qpos) > min(MAX_FRAMES, MAX_SECONDS * clip.fps):
        raise ConfigError(f"{length}; the limits are {MAX_SECONDS} s and {MAX_FRAMES:,} frames")
    if not (finite := np.isfinite(clip.qpos).all(1)).all():
        raise ConfigError(f"{clip.format_location(finite.argmin())} has a value that is not finite")
    norms = np.linalg.norm(clip.qpos[:, 3:7], axis=1)
    worst = np.abs(norms - 1).argmax()
    if abs(norms[worst] - 1) > 0.02:
        location = clip.format_location(worst)
        raise ConfigError(f"the root quaternion has a norm of {norms[worst]:.3g} at {location}")
    if clip.arrays:
        _validate_body_positions(clip, skeleton)
    return clip


def _read_csv(path: Path, fps: float, joint_count: int) -> MotionClip:
    rows: dict[int, np.ndarray] = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line, cells in enumerate(csv.reader(_SEPARATOR.sub(",", text) for text in file), 1):
                while cells and not cells[-1].strip():
                    cells.pop()
                is_header = not rows and not any(map(_NUMBER.match, cells))
                if cells and not (is_header or _COMMENT.match(cells[0]) or len(rows) > MAX_FRAMES):
                    rows[line] = _parse_row(cells, line, joint_count)
    except (UnicodeError, csv.Error):
        raise ConfigError("the file is not a CSV in UTF-8, and its suffix is not .npz") from None
    qpos = np.array(list(rows.values())).reshape(-1, 7 + joint_count)
    qpos[:, 3:7] = qpos[:, 3:7][:, TO_WXYZ]
    return MotionClip(qpos, fps, line_numbers=list(rows))


def _parse_row(cells: list[str], line: int, joint_count: int) -> np.ndarray:
    if len(cells) != 7 + joint_count:
        raise ConfigError(
            f"line {line} has {len(cells)} columns; expected {7 + joint_count}: the root's "
            f"x, y and z, its quaternion as xyzw, and {joint_count} joints"
        )
    try:
        return np.array(cells, float)
    except ValueError as error:
        raise ConfigError(f"line {line}: {error!s:.80}") from None


def _read_npz(path: Path, fps: float | None, rate: float, skeleton: Skeleton) -> MotionClip:
    template = skeleton.compute_tracking_arrays(np.stack([skeleton.model.qpos0] * 2), rate)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 4 * MAX_BYTES:
                raise ConfigError(f"the uncompressed size exceeds {4 * MAX_BYTES // 2**30} GiB")
        with np.load(path) as content:
            if missing := template.keys() - content.keys():
                raise ConfigError(f"missing arrays: {', '.join(sorted(missing))}")
            arrays = {name: content[name].astype(np.float32) for name in template}
            fps = fps or float(np.ravel(content.get("fps", rate))[0])
    except (zipfile.BadZipFile, ValueError, IndexError) as error:
        raise ConfigError(f"the file is not an npz of numeric arrays ({error})") from None
    if not 0 < fps < np.inf:
        raise ConfigError(f"fps is {fps}; expected a positive, finite number")
    for name, values in arrays.items():
        expected = (*arrays["joint_pos"].shape[:1], *template[name].shape[1:])
        if values.shape != expected:
            raise ConfigError(f"{name} has shape {values.shape}; this robot needs {expected}")
        if not np.isfinite(values).all():
            raise ConfigError(f"{name} has a value that is not finite")
    root = (arrays["body_pos_w"][:, 0], arrays["body_quat_w"][:, 0])
    return MotionClip(np.hstack([*root, arrays["joint_pos"]], dtype=float), fps, arrays=arrays)


def _validate_body_positions(clip: MotionClip, skeleton: Skeleton) -> None:
    frames = np.linspace(0, len(clip.qpos) - 1, 20).astype(int)
    expected = skeleton.compute_tracking_arrays(clip.qpos[frames], clip.fps)["body_pos_w"]
    if (error := np.abs(expected - clip.arrays["body_pos_w"][frames]).max()) > 0.05:
        raise ConfigError(
            f"body_pos_w differs from forward kinematics by up to {error:.2f} m: the motion is for "
            "another robot, or has another simulator's order of bodies, joints or quaternions"
        )
