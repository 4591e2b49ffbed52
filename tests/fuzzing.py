"""Damages sample files, for tests that a parser answers with a result or a message."""

from hypothesis import strategies as st

_PIECES = [
    b"",
    b"-",
    b",",
    b"0",
    b"nan",
    b"1e999",
    b"99999999999",
    b"[]",
    b'"',
    b"\xff\xff\xff\x7f",
]


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        piece = draw(st.sampled_from(_PIECES) | st.binary(max_size=4))
        dropped = draw(st.sampled_from([0, 1, len(piece), 12, len(content)]))
        content = content[:start] + piece + content[start + dropped :]
    return content
