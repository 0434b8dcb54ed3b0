"""Select the parts of a log that can explain its end, without parsing individual lines."""

import re
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

CHUNK_BYTES = 256 * 1024
START_BYTES = 32 * 1024
WINDOW_BYTES = 16 * 1024
MAX_WINDOWS = 32

_ITERATION = b"Learning iteration "
_ERROR_KEYWORDS = (b"Traceback (most", b"rror", b"terminate called", b"Assertion `", b"Killed")
_NUMBER = re.compile(rb"0x[0-9a-f]+|\d+")


def read_excerpt(stream: BinaryIO) -> bytes:
    """Return the start of the log, its last iterations with the following output, and its end.

    Repeated warnings can separate the cause from both the last iteration and the end.
    A window around each distinct error message in between is therefore included.
    """
    start = b""
    header = b""
    previous = b""
    last_iterations: list[bytes] = []
    windows: dict[bytes, bytes] = {}
    end: deque[bytes] = deque()
    for index, chunk in enumerate(_read_chunks(stream)):
        if index == 0:
            header = chunk[: chunk.rfind(b"\n", 0, START_BYTES) + 1]
        if _ITERATION in chunk:
            start = header if index > 1 else b""
            last_iterations = [previous, chunk]
            windows.clear()
            end.clear()
        elif len(last_iterations) < 3:
            last_iterations.append(chunk)
        else:
            end.append(chunk)
            if len(end) > 2:
                _add_error_windows(end.popleft(), end[0], windows)
        previous = chunk
    return b"".join([start, *last_iterations, *windows.values(), *end])


def _read_chunks(stream: BinaryIO) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK_BYTES):
        yield chunk + stream.readline(WINDOW_BYTES)


def _add_error_windows(chunk: bytes, following: bytes, windows: dict[bytes, bytes]) -> None:
    for keyword in _ERROR_KEYWORDS:
        if len(windows) == MAX_WINDOWS:
            return
        if (offset := chunk.find(keyword)) < 0:
            continue
        signature = _NUMBER.sub(b"", chunk[offset : offset + 200].partition(b"\n")[0])[:60]
        if signature not in windows:
            begin = max(chunk.rfind(b"\n", 0, max(0, offset - 1024)) + 1, offset - 2048)
            text = (chunk[begin : begin + WINDOW_BYTES] + following[:WINDOW_BYTES])[:WINDOW_BYTES]
            windows[signature] = b"\n" + text + b"\n"
