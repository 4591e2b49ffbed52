"""Finds how far the labels lie from what the camera shows, at each place on the bed.

Labels that are sliced from CAD miss the parts by a pixel or two where lens distortion is left in
the images. A network would learn that by heart for each part's shape, and so draw new parts badly.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from edge.base.classes import UNLABELLED

_WINDOW, _REACH = 64, 5  # pixels
_MOST_LAYERS = 16
_LEAST_PIXELS = 60  # of part in a window, and of anything else
_LEAST_MATCH = 0.25  # squared correlation between a window's labels and its image
_KNOTS, _WIDTH, _RIDGE = np.linspace(-1, 1, 5), 0.45, 0.02
_REGIONS = 4  # along each side of the bed, left out in turn
_MOST_UNEXPLAINED = 0.9
_LEAST_OFFSET = 0.4  # pixels


@dataclass(frozen=True)
class LabelOffsets:
    """A smooth field over the frame: a label lies this far from its pixel in the image."""

    weights: np.ndarray  # [2, features]
    usual: float  # root mean square at the labelled outlines, in pixels

    def at(self, shape: tuple[int, ...], pixels: np.ndarray) -> np.ndarray:
        """Rows and columns [..., 2] to their offsets [..., 2]."""
        return _features(pixels * 2 / np.array(shape[:2]) - 1) @ self.weights.T


def find_label_offsets(
    stacks: Sequence[np.ndarray], labels: Sequence[np.ndarray], part: int
) -> LabelOffsets | None:
    """None unless the offsets in each region of the bed follow from those in the others."""
    every = -(-len(stacks) // _MOST_LAYERS)
    if not (measured := _measure(stacks[::every], labels[::every], part)):
        return None
    places, offsets, sharpness = map(np.array, zip(*measured, strict=True))
    features, foreseen = _features(places), np.zeros_like(offsets)

    def fit(used: np.ndarray) -> np.ndarray:
        own, weight, size = features[used], sharpness[used], 2 * features.shape[1]
        left = np.einsum("nij,na,nb->iajb", weight, own, own).reshape(size, size)
        right = np.einsum("nij,nj,na->ia", weight, offsets[used], own).ravel()
        return np.linalg.solve(left + _RIDGE * np.eye(size), right).reshape(2, -1)

    def spread(errors: np.ndarray) -> float:
        squares = np.einsum("ni,nij,nj->", errors, sharpness, errors)
        return float(np.sqrt(2 * squares / np.einsum("nii->", sharpness)))

    regions = ((places + 1) / 2 * _REGIONS).astype(int) @ (_REGIONS, 1)
    for region in np.unique(regions):
        foreseen[regions == region] = features[regions == region] @ fit(regions != region).T
    usual = spread(offsets)
    if usual < _LEAST_OFFSET or spread(offsets - foreseen) > _MOST_UNEXPLAINED * usual:
        return None
    return LabelOffsets(fit(np.ones(len(places), bool)), usual)


def _features(places: np.ndarray) -> np.ndarray:
    """A plane and overlapping bumps, of places from -1 to 1."""
    knots = np.array(list(product(_KNOTS, _KNOTS)))
    bumps = np.exp(-np.square(places[..., None, :] - knots).sum(-1) / (2 * _WIDTH**2))
    return np.concatenate([np.ones_like(places[..., :1]), places, bumps], -1)


def _measure(
    stacks: Sequence[np.ndarray], labels: Sequence[np.ndarray], part: int
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Place, offset and sharpness, for each window in which the parts' outlines show."""
    matches, places = defaultdict(list), defaultdict(list)
    for stack, marked in zip(stacks, labels, strict=True):
        starts = (range(_REACH, side - _WINDOW - _REACH, _WINDOW * 3 // 4) for side in marked.shape)
        for top, left in product(*starts):
            window = marked[top : top + _WINDOW, left : left + _WINDOW]
            inside = (window == part).view(np.uint8)
            area = cv2.countNonZero(inside)
            if min(area, inside.size - area) < _LEAST_PIXELS or window.max() == UNLABELLED:
                continue
            side = _WINDOW + 2 * _REACH
            around = stack[top - _REACH :, left - _REACH :][:side, :side]
            each = [cv2.matchTemplate(c, inside, cv2.TM_CCOEFF_NORMED) for c in cv2.split(around)]
            matches[top, left].append(np.square(each).max(0))
            middle = np.add(np.argwhere(inside).mean(0), (top, left))
            places[top, left].append(middle * 2 / marked.shape - 1)
    peaks = {window: _peak(np.mean(each, 0)) for window, each in matches.items()}
    return [(np.mean(places[window], 0), *peak) for window, peak in peaks.items() if peak]


def _peak(match: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The offset, and how sharply it is known in each direction: a straight wall tells only one."""
    best = np.array(np.unravel_index(match.argmax(), match.shape))
    if match.max() < _LEAST_MATCH or np.abs(best - _REACH).max() == _REACH:
        return None
    near = match[best[0] - 1 : best[0] + 2, best[1] - 1 : best[1] + 2]
    column, row = near[:, 1], near[1]
    slope = np.array([column[2] - column[0], row[2] - row[0]]) / 2
    twist = (near[0, 0] + near[2, 2] - near[0, 2] - near[2, 0]) / 4
    sharpness = -np.array([[column @ (1, -2, 1), twist], [twist, row @ (1, -2, 1)]])
    if np.linalg.eigvalsh(sharpness)[0] <= 0:
        return None
    return _REACH - best - np.linalg.solve(sharpness, slope).clip(-1, 1), sharpness
