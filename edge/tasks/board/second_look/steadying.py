"""Averages a peak's score over shifted views, so that the part's position does not matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.backends import Backend
from edge.imaging.spots import Peak, Spot
from edge.imaging.tiling import Feed, Tiling, cut

SIDE = 128
# Down, across, and the axes to mirror. Each place in a 4x4 cell and each offset in 16 pixels comes
# once. Mirroring moves the grid even at the frame's rim, where a view cannot shift.
_VIEWS = [
    (i + 4 * j - 8, j + 4 * i - 8, [(), (0,), (1,), (0, 1)][(i + j) % 4])
    for i in range(4)
    for j in range(4)
]
_SEARCH = 20  # pixels around the peak's cell
# A view that would cross the frame's rim moves inwards by whole steps, which keep the grid's place.
# Each comes with the least room that it must leave beside the peak; the first that does is taken.
_INWARD_STEPS = (16, 28), (8, 12), (4, 4)
# In score: pixels within about this much of the top count towards the spot's centre.
_SOFTNESS = 0.1


@dataclass(frozen=True)
class _Glance:
    """One shifted and mirrored window on a peak."""

    rows: range
    columns: range
    flips: tuple[int, ...]

    def feed(self, frame: np.ndarray) -> Feed:
        window = cut(frame, self.rows, self.columns)
        return {"tile": self._mirrored(window).reshape(1, *window.shape)}

    def pixel_scores(self, cells: np.ndarray, rows: range, columns: range) -> np.ndarray:
        scores = cv2.resize(self._mirrored(cells), (len(self.columns), len(self.rows)))
        top, left = rows.start - self.rows.start, columns.start - self.columns.start
        return cut(scores, range(top, top + len(rows)), range(left, left + len(columns)))

    def _mirrored(self, image: np.ndarray) -> np.ndarray:
        for axis in self.flips:
            image = cv2.flip(image, axis)
        return image


def steady(
    frame: np.ndarray, peaks: Sequence[Peak], tiling: Tiling, backend: Backend
) -> list[Spot]:
    """Each peak's top and centre, in the mean of sixteen views."""
    glances = [list(_glances(frame, peak, tiling)) for peak in peaks]
    outputs = iter(list(backend.run(g.feed(frame) for some in glances for g in some)))
    spots, stride = [], tiling.stride
    for peak, some in zip(peaks, glances, strict=True):
        rows, columns = (
            range(max(cell * stride - _SEARCH, 0), min((cell + 1) * stride + _SEARCH, length))
            for cell, length in zip((peak.row, peak.column), frame.shape, strict=False)
        )
        mean = np.mean([g.pixel_scores(next(outputs)[0], rows, columns) for g in some], 0)
        y, x = np.ix_(np.array(rows), np.array(columns))
        own = peak.own[y // stride - peak.window[0].start, x // stride - peak.window[1].start]
        mean = np.where(own, mean, -np.inf)
        pull = np.exp((mean - mean.max()) / _SOFTNESS)
        across, down = (float((pull * place).sum() / pull.sum()) for place in (x, y))
        spots.append(Spot(across, down, float(mean.max())))
    return spots


def _anchor(frame: np.ndarray, peak: Peak, stride: int) -> tuple[int, int]:
    """The row and column of the strongest blob near a peak. Unlike a cell, it moves with the part,
    and so the views show the same pixels wherever that lies."""
    rows, columns = (
        range(cell * stride - 2 * _SEARCH, (cell + 1) * stride + 2 * _SEARCH)
        for cell in (peak.row, peak.column)
    )
    grey = cut(frame, rows, columns).sum(2, np.float32)
    blobs = np.abs(cv2.GaussianBlur(grey, (0, 0), 2) - cv2.GaussianBlur(grey, (0, 0), 4))
    summits = blobs * (blobs == cv2.dilate(blobs, np.ones((3, 3))))
    row, column = cv2.minMaxLoc(summits[_SEARCH:-_SEARCH, _SEARCH:-_SEARCH])[3][::-1]
    return rows[_SEARCH + row], columns[_SEARCH + column]


def _glances(frame: np.ndarray, peak: Peak, tiling: Tiling) -> Iterator[_Glance]:
    (row, column), align = _anchor(frame, peak, tiling.stride), tiling.align

    def span(middle: int, cell: int, length: int) -> range:
        side = min(SIDE, max(length // align, 1) * align)
        wanted, last = middle - side // 2, max(length - side, 0)
        flush = min(max(wanted, 0), last)
        for step, margin in _INWARD_STEPS:
            start = flush + (wanted - flush) % (step if wanted < 0 else -step)
            roomy = start + margin <= cell * tiling.stride < start + side - margin
            if roomy and 0 <= start <= last:
                return range(start, start + side)
        return range(flush, flush + side)

    for down, across, flips in _VIEWS:
        rows = span(row + down, peak.row, frame.shape[0])
        yield _Glance(rows, span(column + across, peak.column, frame.shape[1]), flips)
