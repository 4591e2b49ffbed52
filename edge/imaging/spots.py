"""The highest peaks of a score map."""

from dataclasses import dataclass

import numpy as np

REACH = 32  # pixels to each side of a peak that belong to it


@dataclass(frozen=True)
class Peak:
    """A high cell of a map, and the cells around it that no higher peak has taken."""

    row: int
    column: int
    window: tuple[slice, slice]
    own: np.ndarray  # boolean, over the window


@dataclass(frozen=True)
class Spot:
    """A peak after a second look."""

    x: float  # in pixels
    y: float
    score: float  # the small network's, averaged over the places where its grid can fall
    descriptor: np.ndarray | None = None  # [tokens, features], where the backbone was asked


def find_peaks(scores: np.ndarray, stride: int, floor: float, most: int) -> list[Peak]:
    """The highest cells above `floor`, best first, each beyond the reach of the others.

    Cells of minus infinity belong to no peak.
    """
    above = np.flatnonzero(scores > floor)
    (rows, columns), heights = np.divmod(above, scores.shape[1]), scores.ravel()[above]
    free, reach = np.ones(scores.shape, bool), REACH // stride
    peaks: list[Peak] = []
    while len(heights) and len(peaks) < most:
        row, column = int(rows[best := heights.argmax()]), int(columns[best])
        down, across = (slice(max(at - reach, 0), at + reach + 1) for at in (row, column))
        own = free[down, across] & np.isfinite(scores[down, across])
        peaks.append(Peak(row, column, (down, across), own))
        free[down, across] = False
        left = free[rows, columns]
        rows, columns, heights = rows[left], columns[left], heights[left]
    return peaks
