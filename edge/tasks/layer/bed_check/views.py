"""Compares one image with the usual bed, and filters the difference for spots, patches and lines.

All of it is done on cells of a few pixels, and on the logarithm of the brightness, so that a
difference of 0.1 is about 10 % whatever the exposure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

SPOT, PATCH, ACROSS, DOWN = VIEWS = ("spot", "patch", "across", "down")
STRONG = 0.12  # a departure that no powder shows; such cells are kept out of the averages

_BLACK = 10  # grey levels added, so that noise in the dark stays small
_SEGMENT = 25  # cells; a line must show in three of these in a row
# One after the other, these kernels cover 2 * _SEGMENT + 1 cells, in half the time of a single one.
_TOOTH = 7
_COMB = np.arange(_TOOTH // 2 - _SEGMENT, _SEGMENT - _TOOTH // 2 + 1)
_THREE_SEGMENTS = (
    np.ones((1, _TOOTH), np.uint8),
    ((_COMB % _TOOTH == 0) | (np.abs(_COMB) == _COMB[-1]))[None].view(np.uint8),
)
_SURROUNDINGS = 24  # cells
_LEAST_NOISE = 5e-4
_CLIPPED_AT = 6  # times the usual departure of a cell
_PART_MARGIN = 6  # cells: the rim and shadow of a part
_LEAST_IN_FUSION = {SPOT: 0.22, PATCH: 0.22, ACROSS: 0.065, DOWN: 0.065}  # contrast


def cell_size(shape: tuple[int, ...]) -> int:
    """Pixels a cell: 2 up to 1600 pixels a side, and twice that for each doubling."""
    return 2 << max(int(np.ceil(np.log2(max(shape[:2]) / 1600))), 0)


def brightness(image: np.ndarray) -> np.ndarray:
    """A grey image [H, W] as cells."""
    cell = cell_size(image.shape)
    image = cv2.copyMakeBorder(
        image, 0, -image.shape[0] % cell, 0, -image.shape[1] % cell, cv2.BORDER_REFLECT
    )
    for step in range(cell.bit_length() - 2, -1, -1):  # OpenCV is quickest at halving
        image = image if step else image.astype(np.float32)
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.log(image + np.float32(_BLACK))


def cells_with(mask: np.ndarray, values: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    """1 in the cells where a class mask holds one of these values."""
    table = np.zeros(256, np.uint8)
    table[list(values)] = 1
    return cv2.LUT(cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_NEAREST), table)


def as_pixels(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The way back to a frame of this shape."""
    cell = cell_size(shape)
    pixels = cv2.resize(cells, None, fx=cell, fy=cell, interpolation=cv2.INTER_NEAREST)
    return pixels[: shape[0], : shape[1]]


@dataclass(frozen=True)
class UsualBed:
    """What one input usually shows."""

    lighting: np.ndarray  # its brightness, without anything small
    fixtures: np.ndarray  # what the usual image has on top of that
    inside: np.ndarray  # uint8: 1 on the bed, 0 on its rim and beyond
    part_sign: int  # 1 where fused metal is brighter than powder, -1 darker, 0 in spread images

    def resized(self, shape: tuple[int, ...]) -> "UsualBed":
        maps = (self.lighting, self.fixtures, self.inside)
        lighting, fixtures, inside = (cv2.resize(values, shape[::-1]) for values in maps)
        return UsualBed(lighting, fixtures, inside, self.part_sign)

    @cached_property
    def fixture_views(self) -> dict[str, np.ndarray]:
        return _filtered(self.fixtures, self.inside, self.inside)[0]


@dataclass(frozen=True)
class Departures:
    """How one image differs from the usual bed."""

    contrast: np.ndarray  # signed
    strengths: dict[str, np.ndarray]  # by view: PATCH as a contrast, the rest in units of noise
    fused: np.ndarray  # uint8: 1 where a fusion image shows a part


def compare(cells: np.ndarray, usual: UsualBed, parts: np.ndarray | None = None) -> Departures:
    """`parts` is 1 where parts are known to be, beside those that the image itself shows."""
    contrast = without_trend(cells - usual.lighting, usual.inside)
    judged, fused = usual.inside, np.zeros_like(usual.inside)
    if usual.part_sign:
        fused = (cv2.blur(contrast, (2, 2)) * usual.part_sign > STRONG) & usual.inside
        near = grown(fused if parts is None else fused | parts, _PART_MARGIN)
        judged = usual.inside & (1 - near)
    views, calm = _filtered(contrast, usual.inside, judged)
    grain = _grain(views[SPOT], calm)
    weights = judged.astype(np.float32)
    strengths, by_grain = {}, weights / grain
    depths = {name: np.abs(views[name]) for name in (SPOT, PATCH) if usual.part_sign}
    for name, view in views.items():
        # It must stand out both in the image and against the usual one. Else a fixture would be
        # marked, or the place where the parts of the training build stood.
        other = view - usual.fixture_views[name]
        # In a fusion image, whatever looks like metal may be a part, so only one sign counts.
        sides = [cv2.min(view, other)] if usual.part_sign <= 0 else []
        sides += [-cv2.max(view, other)] if usual.part_sign >= 0 else []
        if name in (ACROSS, DOWN):
            sides = [_long(side, name) for side in sides]
        strength: np.ndarray = reduce(cv2.max, sides)
        if name == PATCH:
            strength *= weights
        else:
            noise = max(_typical(view[::3, ::3] / grain[::3, ::3], calm), _LEAST_NOISE)
            cv2.multiply(strength, by_grain, strength, 1 / noise)
        if usual.part_sign:  # supports, thin walls and shadows show faintly, either way round
            strength *= depths[PATCH if name == PATCH else SPOT] >= _LEAST_IN_FUSION[name]
        strengths[name] = cv2.threshold(strength, 0, 0, cv2.THRESH_TOZERO, strength)[1]
    return Departures(contrast, strengths, fused)


def without_trend(values: np.ndarray, inside: np.ndarray, degree: int = 1) -> np.ndarray:
    """Subtracts the smooth trend in brightness across the bed, since lamps age and exposures
    vary."""
    step = max(max(values.shape) // 40, 1)
    rows, columns = (step * index for index in np.nonzero(inside[::step, ::step]))
    if not len(rows):
        return values - np.median(values)
    down, across = (np.vander(np.linspace(-1, 1, n), degree + 1, True) for n in values.shape)
    used = np.add.outer(range(degree + 1), range(degree + 1)) <= degree
    seen, terms = values[rows, columns], (down[rows, :, None] * across[columns, None])[:, used]
    weights, misfit = np.zeros(used.shape), np.abs(seen - np.median(seen))
    for _ in range(4 * degree):
        near = misfit <= 2 * np.median(misfit)
        weights[used] = np.linalg.lstsq(terms[near], seen[near], rcond=None)[0]
        misfit = np.abs(seen - terms @ weights[used])
    return values - (down @ weights).astype(np.float32) @ across.T.astype(np.float32)


def _filtered(
    contrast: np.ndarray, inside: np.ndarray, judged: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The signed views, and the cells that hold nothing but powder."""
    patch = cv2.blur(contrast * inside, (5, 5))
    rough = contrast - _average(contrast, judged, 4 * _SURROUNDINGS)
    calm = judged & (cv2.absdiff(cv2.blur(rough, (3, 3)), 0) < STRONG)  # type: ignore[call-overload]
    fine = (contrast - _average(contrast, calm, _SURROUNDINGS)) * judged
    limit = _CLIPPED_AT * max(_typical(fine[::3, ::3], calm), _LEAST_NOISE)
    faint = np.clip(fine, -limit, limit)  # a row of bright specks must not add up to a line
    return {
        SPOT: cv2.GaussianBlur(fine, (7, 7), 1.3),
        PATCH: patch,
        ACROSS: cv2.blur(faint, (_SEGMENT, 2)),
        DOWN: cv2.blur(faint, (2, _SEGMENT)),
    }, calm


def _average(values: np.ndarray, counted: np.ndarray, reach: int) -> np.ndarray:
    """The mean of the counted cells nearby; where there are none, of all the counted cells."""
    weights = counted.astype(np.float32)
    size, side = [max(length // 4, 1) for length in values.shape[::-1]], reach // 4 | 1
    total, weight = (
        cv2.blur(cv2.resize(term, size, interpolation=cv2.INTER_AREA), (side, side))
        for term in (values * weights, weights)
    )
    overall = float(total.sum()) / max(float(weight.sum()), 1e-6)
    return cv2.resize((total + 0.01 * overall) / (weight + 0.01), values.shape[::-1])


def _grain(spots: np.ndarray, calm: np.ndarray) -> np.ndarray:
    """How noisy each place is against the whole bed: grain varies with light, focus and powder."""
    typical = max(_typical(spots[::3, ::3], calm), _LEAST_NOISE)
    return np.maximum(_average(np.minimum(np.abs(spots) / typical, 4), calm, 64), 0.8)


def _typical(every_third: np.ndarray, calm: np.ndarray) -> float:
    values = np.abs(every_third[calm[::3, ::3] > 0])
    return float(_median(values)) if values.size else 0


def _median(values: np.ndarray) -> np.floating:
    """The same as np.median, whose three partitions take several times as long as one sort."""
    return np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1].mean()


def _long(segments: np.ndarray, view: str) -> np.ndarray:
    """Keeps what three segments in a row all show, so that a blob is not smeared into a line."""
    lines = [line if view == ACROSS else line.T for line in _THREE_SEGMENTS]
    for line in lines:
        segments = cv2.erode(segments, line, borderValue=(0,))
    return reduce(cv2.dilate, lines, segments)


def grown(cells: np.ndarray, margin: int) -> np.ndarray:
    return cv2.dilate(cells, np.ones((2 * margin + 1,) * 2, np.uint8))
