"""Geometry that is given as one image for each layer."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from edge.base.errors import FlawboxError
from edge.tasks.layer.number_images import read_numbers

MASK_PARTS = [str(number) for number in range(1, 255)]
_MOST_MASKS, _MOST_PIXELS = 256, 50e6  # that are read ahead for one inspected layer


def read_mask(path: Path) -> np.ndarray:
    numbers = read_numbers(path)
    # Black and white, perhaps with smoothed edges, is one part.
    return numbers >> 7 if numbers.max() == 255 else numbers


class MaskSurvey:
    """Learns which parts a build holds, a few masks at a time: all at once could take minutes."""

    def __init__(self) -> None:
        self._unread: list[tuple[Path, int]] = []  # with their times; the next is last
        self._found: dict[tuple[Path, int], frozenset[str]] = {}
        self._names: set[str] = set()

    def cover(self, masks: Sequence[Path]) -> None:
        """`masks` are in layer order. They are read in ever finer steps through the height."""
        order = sorted(range(len(masks)), key=lambda index: index & -index or len(masks))
        files = [(masks[index], masks[index].stat().st_mtime_ns) for index in order]
        self._found = {file: self._found[file] for file in files if file in self._found}
        self._unread = [file for file in files if file not in self._found]
        self._names = set().union(*self._found.values())

    def go_on(self) -> None:
        pixels = 0
        for _ in range(min(len(self._unread), _MOST_MASKS)):
            file = self._unread.pop()
            with suppress(FlawboxError, OSError):  # its own layer will say why
                numbers = read_mask(file[0])
                counts = cv2.calcHist([numbers], [0], None, [len(MASK_PARTS)], [1, 255])
                self._found[file] = frozenset(MASK_PARTS[k] for k in np.flatnonzero(counts))
                self._names |= self._found[file]
                pixels += numbers.size
            if pixels > _MOST_PIXELS:
                return

    def names(self) -> set[str]:
        return self._names
