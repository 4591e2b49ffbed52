"""Reads the plainest PNG files in half of libpng's time.

Programs that save frames quickly, OpenCV among them, use one simple filter for every row. Such
rows are running sums, which numpy can take for the whole image at once.
"""

import math
import struct

import cv2
import numpy as np
from isal import igzip_lib, isal_zlib

_NONE, _SUB, _UP = range(3)  # a row's filter: its bytes count from zero, the left, or above
_LAYOUTS = {(8, 0): (1, "u1"), (16, 0): (1, ">u2"), (8, 2): (3, "u1")}  # by depth and colour type
_CHANGING_PIXELS = (b"eXIf", b"tRNS")
_SAMPLED_ROWS = 16


def decode_plain_png(content: bytes) -> np.ndarray | None:
    """Grey or RGB values. None for any other PNG and for a damaged one, which are libpng's job.

    The caller has checked the image's size.
    """
    kind, width, height, depth, colour, *methods = struct.unpack_from(">4sII5B", content, 12)
    if kind != b"IHDR" or any(methods) or (depth, colour) not in _LAYOUTS:
        return None
    channels, sample = _LAYOUTS[depth, colour]
    rows = _inflated_rows(_pixel_data(content), height, 1 + width * channels * depth // 8)
    if rows is None:
        return None
    pixels = rows[:, 1:].reshape(height, width, -1)
    if rows[-1, 0] == _SUB:
        pixels = cv2.transpose(_summed_down(cv2.transpose(pixels)))
    else:
        pixels = _summed_down(pixels.copy()) if rows[-1, 0] == _UP else pixels.copy()
    values = pixels.view(sample).astype(f"u{depth // 8}", copy=False)
    return values.reshape((height, width, 3) if channels == 3 else (height, width))


def _pixel_data(content: bytes) -> bytes:
    """Empty if a chunk is damaged or missing, or if another chunk bears on the pixels."""
    view, offset = memoryview(content), 8
    pieces: list[memoryview] = []
    while offset + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, offset)
        chunk, end = view[offset + 4 : offset + 8 + length], offset + 12 + length
        if isal_zlib.crc32(chunk).to_bytes(4, "big") != content[end - 4 : end]:
            break
        if kind == b"IEND":
            return b"".join(pieces)
        if kind == b"IDAT":
            pieces.append(chunk[4:])
        elif offset > 8 and (pieces or kind in _CHANGING_PIXELS or not kind[:1].islower()):
            break
        offset = end
    return b""


def _inflated_rows(data: bytes, height: int, length: int) -> np.ndarray | None:
    """[height, length]: each row's filter and its bytes, if all have the same simple filter."""
    sampler, inflater = (igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB) for _ in range(2))
    try:
        if not _is_plain(sampler.decompress(data, _SAMPLED_ROWS * length)[::length]):
            return None
        rows = inflater.decompress(data, height * length + 1)
    except igzip_lib.IsalError:  # type: ignore[misc]  # its stub calls the class an instance
        return None
    if not (inflater.eof and len(rows) == height * length and _is_plain(rows[::length])):
        return None
    return np.frombuffer(rows, np.uint8).reshape(height, length)


def _is_plain(filters: bytes) -> bool:
    """The first row has nothing above it, so there `_NONE` is the same as `_UP`."""
    return set(filters) in ({_NONE}, {_SUB}, {_UP}) or (filters[:1], set(filters[1:])) == (
        b"\0",
        {_UP},
    )


def _summed_down(values: np.ndarray) -> np.ndarray:
    """np.cumsum along the first axis, in place. That adds one byte at a time; this adds rows."""
    block = math.isqrt(len(values))
    for row in range(1, block):
        later = values[row::block]
        later += values[row - 1 :: block][: len(later)]
    for first in range(block, len(values), block):
        values[first : first + block] += values[first - 1]
    return values
