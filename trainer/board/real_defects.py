"""Lifts labelled defects off their own surface, so that they can be laid on any good one.

Twenty labelled frames then teach far more than twenty views, and the network cannot learn the
surface around a defect in place of the defect.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from trainer.board.defect_shapes import log_uniform
from trainer.board.lessons import Lesson

_BLACK = 4  # grey levels added to both sides of a ratio, which noise would rule in the dark
_GROWTH = np.ones((7, 7), np.uint8)  # masks are often drawn a little too tight
_LEAST_SURFACE = 0.3  # of a patch; less does not show what the surface under the defect was like
_LEAST_CONTRAST = 1.55  # times the surface's own. Where a hole is missing, nothing can be lifted.
MOST_CUTOUTS = 200


@dataclass(frozen=True)
class Cutout:
    """A real defect, as the factor by which it changes the light."""

    relief: np.ndarray  # [H, W, C]
    coverage: np.ndarray  # [H, W], fading out beyond the mask
    mask: np.ndarray  # [H, W], boolean

    def varied(self, rng: np.random.Generator) -> "Cutout":
        """In another size, mirrored, and fainter or stronger."""
        zoom, (height, width) = log_uniform(rng, 0.6, 1.4), self.mask.shape
        size = max(int(width * zoom * log_uniform(rng, 0.8, 1.25)), 4), max(int(height * zoom), 4)
        down, across = rng.choice([-1, 1], 2)
        relief, coverage, mask = (
            cv2.resize(layer, size)[::down, ::across]
            for layer in (self.relief, self.coverage, self.mask.astype(np.float32))
        )
        return Cutout(1 + (np.atleast_3d(relief) - 1) * rng.uniform(0.7, 1.2), coverage, mask > 0.5)

    def cut(self, piece: tuple[slice, slice]) -> "Cutout":
        return Cutout(self.relief[piece], self.coverage[piece], self.mask[piece])

    def laid_on(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """float32 [H, W, C] of its own size. More or less of their grain shows through."""
        ground = pixels + (np.atleast_3d(cv2.blur(pixels, (9, 9))) - pixels) * rng.random()
        damaged = np.clip((ground + _BLACK) * self.relief - _BLACK, 0, 255)
        return np.asarray(pixels + (damaged - pixels) * self.coverage[..., None])


def lift_defects(lessons: Sequence[Lesson]) -> list[Cutout]:
    """A model's guess at the place may be a harmless blemish, which must not be multiplied."""
    marked = [lesson for lesson in lessons if lesson.is_drawn and lesson.mask.any()]
    lifted = map(_lift, marked[:: 1 + len(marked) // (MOST_CUTOUTS + 1)])
    return [cutout for cutout in lifted if cutout]


def _lift(lesson: Lesson) -> Cutout | None:
    grown, mask = cv2.dilate(lesson.mask, _GROWTH), lesson.mask > 0
    if (surface := grown == 0).mean() < _LEAST_SURFACE:
        return None
    pixels = lesson.patch.astype(np.float32)
    relief = (pixels + _BLACK) / (_bridged(pixels, surface) + _BLACK)
    strength = np.abs(relief - 1).mean(2)
    if strength[mask].mean() < _LEAST_CONTRAST * np.median(strength[surface]):
        return None
    left, top, width, height = cv2.boundingRect(cv2.dilate(grown, _GROWTH))
    whole = Cutout(relief, cv2.GaussianBlur(grown.astype(np.float32), (0, 0), 1.5), mask)
    return whole.cut(np.s_[top : top + height, left : left + width])


def _bridged(pixels: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """The surface's smooth colour, carried across the rest from near by, or else from farther."""
    known = np.dstack([pixels, np.ones_like(pixels[..., 0])]) * surface[..., None]
    near, far = (cv2.GaussianBlur(known, (0, 0), sigma) for sigma in (8, 40))
    sums = near + 1e-2 * far + 1e-5 * known.mean((0, 1))
    return np.asarray(sums[..., :-1] / sums[..., -1:])
