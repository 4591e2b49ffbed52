"""What a pretrained backbone sees at a spot."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from edge.backends import Backend
from edge.backends.backbone import CROP, CROP_SIDE
from edge.bundle.manifest import SecondLookRules
from edge.imaging.spots import Spot

TOKENS = 9  # three by three, around the spot


def describe(
    frame: np.ndarray, spots: Sequence[Spot], rules: SecondLookRules, backend: Backend
) -> list[Spot]:
    """The spots with their descriptors. `frame` is [H, W, C]."""
    crops = [crop_around(frame, spot.x, spot.y, rules) for spot in spots]
    outputs = backend.run({CROP: crop[None]} for crop, _ in crops)
    return [
        replace(spot, descriptor=_tokens_around(output, place))
        for spot, (_, place), output in zip(spots, crops, outputs, strict=True)
    ]


def describe_turned(
    frame: np.ndarray, spots: Sequence[Spot], rules: SecondLookRules, backend: Backend
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each spot's descriptor and all its crop's tokens, with the crop turned by half.

    The backbone gives other tokens then, and so each example teaches twice.
    """
    crops = [crop_around(frame, spot.x, spot.y, rules) for spot in spots]
    outputs = backend.run({CROP: cv2.flip(crop, -1)[None]} for crop, _ in crops)
    for (_, place), output in zip(crops, outputs, strict=True):
        yield _tokens_around(output[:, ::-1, ::-1], place), output.reshape(len(output), -1).T


def crop_around(
    frame: np.ndarray, x: float, y: float, rules: SecondLookRules
) -> tuple[np.ndarray, np.ndarray]:
    """An RGB crop of up to `rules.context` pixels a side, within the frame, and the point's x and
    y in shares of it."""
    size, point = np.array(frame.shape[1::-1]), np.array([x, y])
    sides = np.minimum(size, rules.context)
    centre = np.clip(point, (sides - 1) / 2, size - (sides + 1) / 2)
    window = cv2.getRectSubPix(frame, sides.tolist(), centre.tolist())
    if rules.blur:
        window = cv2.GaussianBlur(window, (0, 0), rules.blur)
    crop = cv2.resize(window, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_AREA)
    crop = cv2.cvtColor(crop, cv2.COLOR_GRAY2RGB) if crop.ndim == 2 else crop
    return crop, (point - centre) / sides + 0.5


def _tokens_around(tokens: np.ndarray, place: np.ndarray) -> np.ndarray:
    side = tokens.shape[1]
    columns, rows = np.clip((place * side).astype(int)[:, None] + [-1, 0, 1], 0, side - 1)
    return tokens[:, rows[:, None], columns].reshape(-1, TOKENS).T
