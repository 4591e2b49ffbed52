import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.base.errors import FlawboxError
from edge.imaging.images import decode_values, encode_image
from edge.imaging.plain_png import decode_plain_png
from tests.fuzzing import damaged

NONE, SUB, UP, AVERAGE, PAETH = range(5)
KINDS = {(8, 0): 1, (16, 0): 2, (8, 2): 3}  # bytes a pixel, by depth and colour type


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(filters, width=9, kind=(8, 0), height=None, other=b"", spoil=bytes):
    """Any bytes are valid rows."""
    rows = np.random.default_rng(0).integers(0, 256, (len(filters), 1 + width * KINDS[kind]), "u1")
    rows[:, 0] = filters
    data = spoil(zlib.compress(rows.tobytes()))
    header = chunk(b"IHDR", struct.pack(">II5B", width, height or len(filters), *kind, 0, 0, 0))
    pixels = b"".join(chunk(b"IDAT", data[at : at + 50]) for at in range(0, len(data), 50))
    return b"\x89PNG\r\n\x1a\n" + header + other + pixels + chunk(b"IEND")


def by_libpng(content):
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    return values[..., ::-1] if values.ndim == 3 else values


@given(
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from(list(KINDS)),
    st.sampled_from([(NONE, NONE), (SUB, SUB), (UP, UP), (NONE, UP)]),
)
def test_plain_files_give_what_libpng_gives(width, height, kind, filters):
    content = png([filters[0], *filters[1:] * (height - 1)], width, kind, other=chunk(b"tEXt"))
    values, expected = decode_plain_png(content), by_libpng(content)
    assert values.dtype == expected.dtype and np.array_equal(values, expected)
    assert values.flags.c_contiguous and values.flags.writeable


@pytest.mark.parametrize("last", [NONE, UP, AVERAGE, PAETH])
@pytest.mark.parametrize("height", [2, 40])
def test_other_filters_are_left_to_libpng(last, height):
    content = png([SUB] * (height - 1) + [last])
    assert decode_plain_png(content) is None
    assert np.array_equal(decode_values(content, "x"), by_libpng(content))


def test_a_rotation_is_left_to_libpng():
    half_turn = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 3, 0, 0)
    turned = decode_values(png([SUB] * 20, other=chunk(b"eXIf", half_turn)), "x")
    assert np.array_equal(turned, by_libpng(png([SUB] * 20))[::-1, ::-1])


def test_what_flawbox_writes_is_plain():
    grey = np.random.default_rng(0).integers(0, 256, (50, 70), np.uint8)
    assert np.array_equal(decode_plain_png(encode_image(grey, ".png")), grey)


@pytest.mark.parametrize(
    "content",
    [
        png([SUB] * 20, height=21),
        png([SUB] * 20, height=19),
        png([SUB] * 20, spoil=lambda data: data[:-4]),
        png([SUB] * 20, spoil=lambda data: data[:-1] + bytes([data[-1] ^ 1])),
        png([SUB] * 20, spoil=lambda data: data[:90] + bytes([data[90] ^ 1]) + data[91:]),
        png([SUB] * 20)[:-1],
    ],
    ids=["too few rows", "too many", "no checksum", "wrong checksum", "wrong pixel", "cut off"],
)
def test_flawed_files_are_left_to_libpng(content):
    assert decode_plain_png(content) is None


@given(damaged(png([SUB] * 20)))
def test_damage_gives_a_message_or_the_right_pixels(content):
    try:
        values = decode_values(content, "x")
    except FlawboxError:
        return
    assert np.array_equal(values, by_libpng(png([SUB] * 20)))
