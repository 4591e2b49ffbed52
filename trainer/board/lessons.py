"""What the user has pointed out: real defects, and good boards that raised a false alarm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from edge.imaging.regions import find_regions
from edge.inspector.inspector import Inspector
from trainer.augmentation import View
from trainer.board.dataset import BoardSample
from trainer.board.survey import BoardReader

MOST_LESSONS = 600
_PER_FRAME = 4
_NEAR_PEAK = 0.8


@dataclass(frozen=True)
class Lesson:
    """A patch around something that the user has pointed out."""

    patch: np.ndarray
    mask: np.ndarray  # uint8; all zero for a false alarm
    spot: np.ndarray  # row and column, in the patch, of what it teaches
    is_drawn: bool = True  # by a person; otherwise the mask is where a model scored highest


def gather_lessons(
    samples: Sequence[BoardSample], reader: BoardReader, previous: Inspector | None, side: int
) -> list[Lesson]:
    """Where no mask gives the place, the `previous` model's highest scores do."""
    lessons: list[Lesson] = []
    for sample in samples[:: 1 + len(samples) * _PER_FRAME // MOST_LESSONS]:
        image, mask = reader.image_and_mask(sample)
        place = mask if sample.is_defective else None
        if place is None and previous:
            place = _peaks(previous, image, every_alarm=not sample.is_defective)
        if place is not None:
            around = _around(place, image, (place if mask is None else mask).view(np.uint8), side)
            lessons += (replace(lesson, is_drawn=mask is not None) for lesson in around)
    return lessons


def _peaks(inspector: Inspector, image: np.ndarray, every_alarm: bool) -> np.ndarray:
    inspection = inspector.inspect_stack(image)
    assert inspection.scores is not None and inspection.threshold is not None
    scores = cv2.resize(inspection.scores, image.shape[1::-1])
    top = float(scores.max())
    return scores >= _NEAR_PEAK * (min(top, inspection.threshold) if every_alarm else top)


def _around(place: np.ndarray, image: np.ndarray, truth: np.ndarray, side: int) -> Iterator[Lesson]:
    rows, columns = np.nonzero(place)
    regions = find_regions(rows, columns)
    for region in np.argsort(-regions.areas)[:_PER_FRAME]:
        members = np.flatnonzero(regions.owner == region)
        middle = members[len(members) // 2]
        spot = np.array([rows[middle], columns[middle]])
        view = View.centred(image.shape, side, spot)
        yield Lesson(view.of(image), view.of(truth), spot - (view.rows.start, view.columns.start))
