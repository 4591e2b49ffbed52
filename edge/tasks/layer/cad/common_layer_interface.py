"""CLI (Common Layer Interface) slice files, ASCII or binary.

A file may hold gigabytes of hatches, so it is indexed once and read one layer at a time.
It is never mapped into memory: the process would die if a slicer rewrote it meanwhile.
"""

import io
import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from edge.base.errors import FlawboxError
from edge.tasks.layer.cad.outlines import MAX_COORDINATE_MM, Section

_MAX_HEADER_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20
_LONGEST_KEYWORD = 64
_SHORT_RANGE = 1 << 16
_OPEN_LINE, _HATCHES = 2, 3  # kinds of path; 0 and 1 are the two directions of a closed one
_COMMENT = re.compile(rb"//[^\r\n]*?(?://|(?=[\r\n])|\Z)")
_COMMAND = re.compile(rb"\$\$([A-Za-z]+)[ \t]*/?([^$]*)")
_LANDMARK = re.compile(
    _COMMENT.pattern + rb"|\$\$(?:LAYER[ \t]*/(?P<z>[^$/]*)|(?P<end>GEOMETRYEND)"
    rb"|(?:POLYLINE|HATCHES)[ \t]*/\s{0,16}(?P<part>[-+]?[0-9]{1,10}))",
    re.IGNORECASE,
)
_BINARY_LAYERS = {127: struct.Struct("<f"), 128: struct.Struct("<H")}
# By command: the fields before the points, the type of a coordinate, coordinates per entry.
_BINARY_PATHS: dict[int, tuple[struct.Struct, np.dtype, int]] = {
    129: (struct.Struct("<3H"), np.dtype("<u2"), 2),
    130: (struct.Struct("<2iI"), np.dtype("<f4"), 2),
    131: (struct.Struct("<2H"), np.dtype("<u2"), 4),
    132: (struct.Struct("<iI"), np.dtype("<f4"), 4),
}


class _Path(NamedTuple):
    """A polyline, or a set of hatches."""

    part: int
    kind: int
    coordinates: np.ndarray


class CliFile:
    """The layers of one slice file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained(), path.open("rb") as file:
            self._stamp = _stamp(file)
            file.seek(self._read_header(file.read(_MAX_HEADER_BYTES)))
            parts: set[int] = set()
            index = list((_index_binary if self._binary else _index_ascii)(file, parts))
            self._check_unchanged(file)
            self._offsets = [offset for _, offset in index]
            self._tops = np.array([z for z, _ in index[:-1]]) * self._unit
            if not len(self._tops):
                raise ValueError("holds no layer")
            if not (np.abs(self._tops) < MAX_COORDINATE_MM).all() or any(np.diff(self._tops) < 0):
                raise ValueError("its layers do not rise in height")
        self.top_mm = float(self._tops[-1])
        self.part_names = [self._name(part) for part in sorted(parts)]
        # The format starts a part with an empty layer at its underside; not all writers do.
        steps = np.diff(self._tops)
        self._bottom = self._tops[0] - steps[0] if len(steps) else 0

    def sections(self, z: float) -> list[Section]:
        index = int(np.searchsorted(self._tops, z - 1e-6))
        if index == len(self._tops) or z < self._bottom:
            return []
        with self._explained(), self._path.open("rb") as file:
            file.seek(self._offsets[index])
            content = file.read(self._offsets[index + 1] - self._offsets[index])
            self._check_unchanged(file)
            segments: dict[int, dict[int, list[np.ndarray]]] = defaultdict(
                lambda: defaultdict(list)
            )
            for path in (_binary_paths if self._binary else _ascii_paths)(content):
                segments[path.part][max(path.kind, 1)].append(self._segments(path))
        return [self._section(part, kinds) for part, kinds in sorted(segments.items())]

    def _check_unchanged(self, file: BinaryIO) -> None:
        if _stamp(file) != self._stamp:
            raise ValueError("was changed while it was read")

    def _section(self, part: int, kinds: dict[int, list[np.ndarray]]) -> Section:
        lines = kinds[_OPEN_LINE] + ([] if kinds[1] else kinds[_HATCHES])
        outline, tracks = (np.concatenate([np.zeros((0, 2, 2)), *s]) for s in (kinds[1], lines))
        return Section(self._name(part), outline, directed=False, lines=tracks)

    def _name(self, part: int) -> str:
        return self._labels.get(part) or f"{self._path.stem}:{part}"

    def _segments(self, path: _Path) -> np.ndarray:
        if not (np.abs(path.coordinates) < MAX_COORDINATE_MM / self._unit).all():
            raise ValueError("holds an impossible coordinate")
        points = path.coordinates.astype(float).reshape(-1, 2)
        if path.coordinates.dtype == np.uint16:
            points = self._with_signs(points)
        points *= self._unit
        if path.kind == _HATCHES:
            return points.reshape(-1, 2, 2)
        segments = np.stack([points, np.roll(points, -1, 0)], 1)
        return segments[:-1] if path.kind == _OPEN_LINE else segments

    def _with_signs(self, points: np.ndarray) -> np.ndarray:
        """The format's short coordinates have no sign, but many writers give them one."""
        if self._extent is None:
            if len(points) and np.ptp(points, axis=0).max() > 0.9 * _SHORT_RANGE:
                raise ValueError(
                    "its 16-bit coordinates seem to be negative in places, and it has no "
                    "$$DIMENSION to tell; export it with one, with long coordinates, or as ASCII"
                )
            return points
        low, high = self._extent / self._unit
        wrapped = (low < 0) & (points > (high + low + _SHORT_RANGE) / 2)
        return points - _SHORT_RANGE * wrapped

    def _read_header(self, start: bytes) -> int:
        """Returns where the geometry starts."""
        end = re.search(rb"\$\$HEADEREND", start, re.IGNORECASE)
        if not end:
            raise ValueError("not a CLI file in ASCII or binary: it has no $$HEADEREND")
        commands = list(_commands(start[: end.start()]))
        fields = dict(commands)
        self._binary, self._unit = b"BINARY" in fields, _number(fields.get(b"UNITS", b"0"))
        if not 1e-9 < self._unit < MAX_COORDINATE_MM:
            raise ValueError("$$UNITS must give the millimetres per unit")
        if b"ALIGN" in fields and self._binary:
            raise ValueError("uses $$ALIGN, which is not supported; export it without, or as ASCII")
        self._extent = None  # the least x and y, and the greatest
        if self._binary and len(corners := fields.get(b"DIMENSION", b"").split(b",")) >= 6:
            extent = np.array([_number(value) for value in corners[:6]]).reshape(2, 3)[:, :2]
            self._extent = extent if (extent[1] > extent[0]).any() else None
        labels = (value.partition(b",") for name, value in commands if name == b"LABEL")
        self._labels = {
            int(_number(part)): text.decode(errors="replace").strip(' "')
            for part, _, text in labels
        }
        return end.end()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OverflowError) as error:
            raise FlawboxError(f"{self._path}: {error}") from error
        except struct.error as error:
            raise FlawboxError(f"{self._path}: is cut off") from error


def _stamp(file: BinaryIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_mtime_ns, status.st_size


def _commands(text: bytes) -> Iterator[tuple[bytes, bytes]]:
    for match in _COMMAND.finditer(_COMMENT.sub(b"", text)):
        yield match[1].upper(), match[2].strip()


def _number(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text.strip()[:30].decode(errors='replace')!r} is no number") from None


def _index_ascii(file: BinaryIO, parts: set[int]) -> Iterator[tuple[float, int]]:
    """The height and offset of each layer, and last the offset of the end. Fills `parts`."""
    offset, text = file.tell(), b""
    while chunk := file.read(_CHUNK_BYTES):
        text += chunk
        done = max(len(text) - _LONGEST_KEYWORD, 0)
        for match in _LANDMARK.finditer(text):
            if match["end"]:
                yield 0, offset + match.start()
                return
            if match.end() == len(text):  # it may go on in the next chunk
                done = match.start()
                break
            done = max(done, match.end())
            if match["z"] is not None:
                yield _number(match["z"]), offset + match.start()
            elif match["part"]:
                parts.add(int(match["part"]))
        offset, text = offset + done, text[done:]
        if len(text) > _MAX_HEADER_BYTES:
            raise ValueError("is damaged: a comment or a layer's height does not end")
    raise ValueError("is cut off: it has no $$GEOMETRYEND")


def _ascii_paths(content: bytes) -> Iterator[_Path]:
    for name, text in _commands(content):
        if name not in (b"POLYLINE", b"HATCHES"):
            continue
        values = np.array([_number(value) for value in text.rstrip(b",").split(b",")])
        head, each = (3, 2) if name == b"POLYLINE" else (2, 4)
        if len(values) < head or len(values) - head != each * float(values[head - 1]):
            raise ValueError(f"a $${name.decode()} has another number of points than it states")
        yield _Path(int(values[0]), _kind(values[1]) if head == 3 else _HATCHES, values[head:])


def _kind(direction: float) -> int:
    if direction not in (0, 1, _OPEN_LINE):
        raise ValueError(f"a polyline has the direction {direction:g}, not 0, 1 or 2")
    return int(direction)


def _binary_commands(file: BinaryIO, size: int) -> Iterator[tuple[int, int, tuple[int, ...], int]]:
    """Offset, command, fields and the offset of the coordinates."""
    offset = file.tell()
    while offset < size:
        file.seek(offset)
        content = file.read(_LONGEST_KEYWORD)
        (command,) = struct.unpack_from("<H", content)
        if command in _BINARY_LAYERS:
            head, entry_bytes = _BINARY_LAYERS[command], 0
        elif command in _BINARY_PATHS:
            head, coordinate, each = _BINARY_PATHS[command]
            entry_bytes = coordinate.itemsize * each
        else:
            raise ValueError(f"is damaged: unknown command {command} at byte {offset}")
        fields, body = head.unpack_from(content, 2), offset + 2 + head.size
        end = body + (entry_bytes and fields[-1] * entry_bytes)
        if end > size:
            raise struct.error
        yield offset, command, fields, body
        offset = end


def _index_binary(file: BinaryIO, parts: set[int]) -> Iterator[tuple[float, int]]:
    start, (_, size), lead = file.tell(), _stamp(file), file.read(_LONGEST_KEYWORD)
    file.seek(start + len(lead) - len(lead.lstrip(b"\r\n")))
    for offset, command, fields, _ in _binary_commands(file, size):
        if command in _BINARY_LAYERS:
            yield fields[0], offset
        else:
            parts.add(fields[0])
    yield 0, size


def _binary_paths(content: bytes) -> Iterator[_Path]:
    for _, command, fields, body in _binary_commands(io.BytesIO(content), len(content)):
        if command in _BINARY_PATHS:
            _, coordinate, each = _BINARY_PATHS[command]
            values = np.frombuffer(content, coordinate, fields[-1] * each, body)
            yield _Path(fields[0], _kind(fields[1]) if each == 2 else _HATCHES, values)
