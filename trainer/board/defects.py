"""Paints artificial defects onto good images."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edge.imaging.images import Image
from trainer.board.defect_fills import Fills, to_grey
from trainer.board.defect_shapes import Shape, band, blob, crack, disc, hairline, shard, sheet
from trainer.board.real_defects import Cutout

Fill = Callable[[np.ndarray], np.ndarray]

FAINTEST_CHANGE = 4.0  # grey levels; anything less would teach the network to guess
FAINTEST_SIGNAL = 1.5  # change x sqrt(area) against the surface's own variation, per 10 px
_HAIRLINE_SIGNAL = 0.3  # a thin line shows even where the surface varies more than it does
_SHARE_PER_CUTOUT, _MOST_REAL_SHARE = 0.05, 0.3  # of the attempts
EDGE_SHARE = 0.35  # real parts get chipped there
CONFINED_SHARE = 0.6  # of those: a chip ends at the edge, and dirt gathers inside a groove
_FEWEST_PIXELS = 12
_OTHER_MATERIAL = 40  # grey levels


class DefectPainter:
    """Draws from many shapes and fills, so that no one look can be memorized."""

    def __init__(
        self,
        rng: np.random.Generator,
        textures: Sequence[Image],
        donors: Sequence[Image],
        blemishes: Sequence[Image] = (),
        cutouts: Sequence[Cutout] = (),
    ) -> None:
        self._cutouts = cutouts
        self._real_share = min(_SHARE_PER_CUTOUT * len(cutouts), _MOST_REAL_SHARE)
        self._rng, fills = rng, Fills(rng, textures, donors, blemishes)
        recipes: list[tuple[float, Shape, Fill]] = [
            (5 if blemishes else 0, disc, fills.caricature),
            (2.5, band, fills.soak),
            (0.7, band, fills.pigment),
            (0.5, band, fills.tint),
            (0.5, band, fills.graft),
            (1, blob, fills.soak),
            (2, blob, fills.pigment),
            (2, blob, fills.inclusion),
            (1.5, blob, fills.graft),
            (1, blob, fills.amplify),
            (1, blob, fills.disturb),
            (1, blob, fills.dirt),
            (1, blob, fills.lighten),
            (1, blob, fills.tint),
            (0.5, blob, fills.cover),
            (3, crack, fills.pigment),
            (1.5, crack, fills.dirt),
            (1, crack, fills.lighten),
            (0.3, crack, fills.transplant),
            (4, hairline, fills.incise),
            (1, shard, fills.transplant),
            (0.5, shard, fills.pigment),
            (0.5, shard, fills.cover),
            (1, sheet, fills.blank),
        ]
        self._recipes = [recipe[1:] for recipe in recipes]
        weights = np.array([recipe[0] for recipe in recipes])
        self._shares = weights / weights.sum()

    def paint(self, image: Image, count: int) -> tuple[Image, np.ndarray]:
        """A copy of `image` [H, W, C] with up to `count` defects, and their boolean mask."""
        painted, mask = image.copy(), np.zeros(image.shape[:2], bool)
        for _ in range(4 * count):
            real = self._cutouts and self._rng.random() < self._real_share
            count -= (self._try_real if real else self._try_one)(painted, mask)
            if not count:
                break
        return painted, mask

    def _try_one(self, image: Image, mask: np.ndarray) -> bool:
        shape, fill = self._recipes[self._rng.choice(len(self._recipes), p=self._shares)]
        coverage = shape(self._rng)
        at_edge = self._rng.random() < EDGE_SHARE
        centre = self._near_edge(image) if at_edge else self._rng.integers(image.shape[:2])
        window, piece = _overlap(mask.shape, coverage.shape, centre)
        coverage, before = coverage[piece], image[window].astype(np.float32)
        if at_edge and self._rng.random() < CONFINED_SHARE:
            coverage = coverage * _same_material(before, centre - [s.start for s in window])
        inside = coverage > 0.4 * coverage.max()
        if inside.sum() < _FEWEST_PIXELS:
            return False
        change = (np.clip(fill(before), 0, 255) - before) * coverage[..., None]
        strength = to_grey(np.abs(change))
        typical, variation = strength[inside].mean(), min(to_grey(before)[inside].std(), 25)
        signal = typical * min(np.sqrt(inside.sum()), 40) / 10
        least = _HAIRLINE_SIGNAL if shape is hairline else FAINTEST_SIGNAL
        if typical < FAINTEST_CHANGE or signal < least * variation:
            return False
        image[window] = before + change + 0.5
        # Black painted on black background is no defect.
        strength = cv2.blur(strength, (5, 5))
        mask[window] |= inside & (strength > 0.2 * strength[inside].mean())
        return True

    def _try_real(self, image: Image, mask: np.ndarray) -> bool:
        cutout = self._cutouts[int(self._rng.integers(len(self._cutouts)))].varied(self._rng)
        window, piece = _overlap(mask.shape, cutout.mask.shape, self._rng.integers(mask.shape))
        cutout, before = cutout.cut(piece), image[window].astype(np.float32)
        after = cutout.laid_on(before, self._rng)
        change = np.abs(after - before)[cutout.mask]
        if len(change) < _FEWEST_PIXELS or change.mean() < FAINTEST_CHANGE:
            return False
        image[window] = after + 0.5
        mask[window] |= cutout.mask
        return True

    def _near_edge(self, image: Image) -> np.ndarray:
        """Not always the strongest edge, or a groove beside the board's rim would get none."""
        spots = self._rng.integers(image.shape[:2], size=(24, 2))
        starts = np.maximum(spots - 6, 0)
        contrasts = np.array([np.ptp(image[y : y + 12, x : x + 12, 0]) for y, x in starts])
        odds = np.minimum(contrasts + 1.0, 2 * _OTHER_MATERIAL) ** 2
        return self._rng.choice(spots, p=odds / odds.sum())


def _overlap(
    image: tuple[int, ...], defect: tuple[int, ...], centre: np.ndarray
) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Where two shapes overlap if the defect's middle lies at `centre`: in the image, and in it."""
    corner = centre - np.array(defect) // 2
    first, last = np.maximum(corner, 0), np.minimum(corner + defect, image)
    (top, left), (bottom, right) = first - corner, last - corner
    return np.s_[first[0] : last[0], first[1] : last[1]], np.s_[top:bottom, left:right]


def _same_material(pixels: np.ndarray, spot: np.ndarray) -> np.ndarray:
    """1 where `pixels` are about as bright as at `spot`, and 0 beyond an edge."""
    grey = cv2.blur(to_grey(pixels), (3, 3))
    return np.clip(3 - 2.5 * np.abs(grey - grey[tuple(spot)]) / _OTHER_MATERIAL, 0, 1)
