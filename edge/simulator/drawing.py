"""Shapes, textures and sensor noise that both simulators draw with. Points are [N, 2] as x, y."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

Point = Sequence[float] | np.ndarray

SUBPIXEL_BITS = 4
_NOISE_ROWS, _NOISE_SLACK = 64, 1 << 16


@dataclass(frozen=True)
class Patch:
    """A shape's coverage from 0 to 1 within its own window, so that its cost is its own size."""

    window: tuple[slice, slice]
    cover: np.ndarray

    @classmethod
    def of(cls, outlines: Sequence[np.ndarray], size: tuple[int, int], blur: float = 0) -> "Patch":
        """The union of `outlines` in a frame of `size`; all zero if they lie outside it."""
        points, margin = np.concatenate(outlines), 2 + 3 * blur
        low = np.clip(points.min(0) - margin, 0, np.subtract(size, 1)).astype(int)
        high = np.clip(points.max(0) + margin + 1, low + 1, size).astype(int)
        filled = np.zeros((high - low)[::-1], np.uint8)
        for outline in outlines:
            cv2.fillPoly(filled, [fixed_point(outline - low)], (255,), cv2.LINE_AA, SUBPIXEL_BITS)
        cover = filled.astype(np.float32) / 255
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        return cls(window, soften(cover, blur) if blur else cover)

    def times(self, factor: np.ndarray | float) -> "Patch":
        return Patch(self.window, np.multiply(self.cover, factor, dtype=np.float32))

    def paint(self, image: np.ndarray, colour: np.ndarray | Sequence[float] | float) -> None:
        """Blends a colour, or a texture of the window's size, into `image`."""
        below = image[self.window]
        cover = self.cover[..., None] if image.ndim == 3 else self.cover
        mixed = below + cover * (np.asarray(colour, np.float32) - below)
        below[...] = np.clip(mixed + 0.5, 0, 255) if image.dtype == np.uint8 else mixed


def fixed_point(points: np.ndarray) -> np.ndarray:
    return np.round(points * (1 << SUBPIXEL_BITS)).astype(np.int32)


def soften(image: np.ndarray, sigma: float) -> np.ndarray:
    if sigma < 4:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    box = (2 * round(1.2 * sigma) + 1,) * 2  # two boxes are near a Gaussian, at a fixed cost
    return cv2.blur(cv2.blur(image, box), box)


def clouds(
    rng: np.random.Generator, shape: Sequence[int], cell: float | tuple[float, float]
) -> np.ndarray:
    """Smooth noise [H, W] of about unit spread, with features `cell` pixels high and wide."""
    rows, columns = (np.array(shape[:2]) / np.maximum(cell, 1)).astype(int) + 2
    coarse = rng.standard_normal((rows, columns), np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def turned(points: np.ndarray, radians: float) -> np.ndarray:
    cos, sin = np.cos(radians), np.sin(radians)
    return points @ np.array([[cos, sin], [-sin, cos]])


def rectangle(centre: Point, width: float, height: float) -> np.ndarray:
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2) + centre


def circle(centre: Point, radius: float | np.ndarray, corners: int = 48) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return (radius * np.stack([np.cos(angles), np.sin(angles)])).T + centre


def blob(rng: np.random.Generator, centre: Point, radius: float, ragged: float = 0.1) -> np.ndarray:
    """An uneven, somewhat oblong outline."""
    angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    lobes = sum(rng.normal(0, 0.25 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in (2, 3, 5))
    radii = radius * np.maximum(1 + lobes + rng.normal(0, ragged, len(angles)), 0.4)
    stretch = rng.uniform(1, 1.35)
    outline = circle((0, 0), radii, len(angles)) * (stretch, 1 / stretch)
    return turned(outline, rng.uniform(0, np.pi)) + centre


def stroke(
    rng: np.random.Generator, centre: Point, length: float, width: float, radians: float
) -> np.ndarray:
    """The outline of a slightly bent line that thins towards its ends."""
    along = np.linspace(-1, 1, 24)
    bend = length * (rng.normal(0, 0.04) * along**2 + rng.normal(0, 0.02) * along**3)
    half = width / 2 * (1 - 0.7 * along**4) * rng.uniform(0.8, 1.2, len(along))
    sides = [np.stack([along * length / 2, bend + side * half], 1) for side in (1, -1)]
    return turned(np.concatenate([sides[0], sides[1][::-1]]), radians) + centre


def add_sensor_noise(rng: np.random.Generator, image: np.ndarray, sigma: float) -> None:
    """In place, on uint8. Each band of rows takes its noise from a random place in one store."""
    store = _noise_store(image[0].size * _NOISE_ROWS + _NOISE_SLACK, sigma)
    for top in range(0, len(image), _NOISE_ROWS):
        band = image[top : top + _NOISE_ROWS]
        noise = store[rng.integers(_NOISE_SLACK) :][: band.size].reshape(band.shape)
        cv2.add(band, noise, dst=band, dtype=cv2.CV_8U)


@lru_cache(maxsize=2)
def _noise_store(length: int, sigma: float) -> np.ndarray:
    return np.round(sigma * np.random.default_rng(0).standard_normal(length)).astype(np.int8)
