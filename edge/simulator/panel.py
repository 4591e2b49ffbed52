"""A flawless board on the belt, before lighting: decor, edge band, groove, holes, label."""

from collections.abc import Sequence
from enum import IntEnum

import cv2
import numpy as np

from edge.simulator.drawing import (
    SUBPIXEL_BITS,
    Patch,
    Point,
    circle,
    clouds,
    fixed_point,
    rectangle,
    turned,
)

BOARD_SIZE = (1228, 921)  # lengths are in pixels of this frame, and scale with any other
BELT = (34, 36, 40)
_DECOR = np.array([205, 194, 174])
_CHIPBOARD = np.array([158, 122, 80], np.float32)
_GRAIN_SHAPE = (1024, 1280)


class Zone(IntEnum):
    BELT = 0
    FACE = 1
    GROOVE = 2
    HOLE = 3
    LABEL = 4


class Panel:
    """Its own points have their origin at its centre; `to_frame` makes pixels of them."""

    def __init__(self, rng: np.random.Generator, size: tuple[int, int]) -> None:
        self.size = size
        self.scale = min(size[0] / BOARD_SIZE[0], size[1] / BOARD_SIZE[1])
        view = np.array(size) / self.scale
        self.half = view / 2 * rng.uniform((0.72, 0.64), (0.84, 0.78))
        # A long strip cannot turn as far and stay in view.
        self.turn = np.radians(rng.uniform(-4, 4)) * min(1, 1.4 * view.min() / view.max())
        self.centre = np.array(size) / 2 + rng.uniform(-30, 30, 2) * self.scale
        self.groove_y = rng.choice([-1, 1]) * (self.half[1] - rng.uniform(40, 60))
        self.holes = self._plan_holes(rng)
        self.zones = np.zeros(size[::-1], np.uint8)
        self.image = self._decor(rng)
        self._cut_out()
        self._mill_groove(rng)
        for centre, radius in self.holes:
            self._drill(rng, centre, radius)
        self._stick_label(rng)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return turned(points, self.turn) * self.scale + self.centre

    def patch(self, outlines: Sequence[np.ndarray], blur: float = 0) -> Patch:
        return Patch.of([self.to_frame(o) for o in outlines], self.size, blur * self.scale)

    def chipboard(self, rng: np.random.Generator, patch: Patch, shade: float = 1) -> np.ndarray:
        """The core under the melamine, as a texture for `patch`."""
        flakes = clouds(rng, patch.cover.shape, (1.6 * self.scale, 3 * self.scale))
        return (shade + 0.11 * shade * flakes)[..., None] * _CHIPBOARD

    def _plan_holes(self, rng: np.random.Generator) -> list[tuple[Point, float]]:
        """A row of shelf holes at each end, and on some boards two hinge cups."""
        inset, pitch = self.half[0] - rng.uniform(45, 70), 64
        rows = (np.arange(count := rng.integers(4, 8)) - (count - 1) / 2) * pitch
        radius = float(rng.choice([6, 9]))
        holes: list[tuple[Point, float]] = [((x, y), radius) for x in (-inset, inset) for y in rows]
        if rng.random() < 0.6:
            y = -np.sign(self.groove_y) * (self.half[1] - 55)
            holes += [((side * self.half[0] * 0.55, y), 28) for side in (-1, 1)]
        return holes

    def _decor(self, rng: np.random.Generator) -> np.ndarray:
        """A pale printed wood grain along the board, over the whole frame."""
        grain = 128 + 9 * clouds(rng, _GRAIN_SHAPE, (40, 500))
        grain += 8 * clouds(rng, _GRAIN_SHAPE, (5, 160)) + 6 * clouds(rng, _GRAIN_SHAPE, (1.6, 14))
        own = np.array([[0, 0], [1, 0], [0, 1]], np.float32) * 500
        placed = self.to_frame(own - np.array(_GRAIN_SHAPE[::-1]) / 2).astype(np.float32)
        shades = cv2.warpAffine(
            cv2.convertScaleAbs(grain),
            cv2.getAffineTransform(own, placed),
            self.size,
            borderMode=cv2.BORDER_REFLECT,
        )
        tone = _DECOR * rng.uniform(0.98, 1.02) + rng.normal(0, 1, 3)
        palette = tone + (np.arange(256)[:, None] - 128) * (0.2, 0.23, 0.27)
        return cv2.applyColorMap(shades, palette.round().astype(np.uint8)[:, None])

    def _cut_out(self) -> None:
        face = fixed_point(self.to_frame(rectangle((0, 0), *(2 * self.half))))
        banded = fixed_point(self.to_frame(rectangle((0, 0), *(2 * self.half + 5))))
        everything = fixed_point(rectangle(self.centre, 2 * self.size[0], 2 * self.size[1]))
        edge_band = (0.78 * _DECOR).tolist()
        cv2.fillPoly(self.image, [banded, face], edge_band, cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.fillPoly(self.image, [everything, banded], BELT, cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.fillPoly(self.zones, [banded], (Zone.FACE.value,), cv2.LINE_8, SUBPIXEL_BITS)

    def _mill_groove(self, rng: np.random.Generator) -> None:
        length = 2 * self.half[0]
        floor = self._claim(rectangle((0, self.groove_y), length, 16), Zone.GROOVE)
        floor.paint(self.image, self.chipboard(rng, floor, 0.8))
        shadow = self.patch([rectangle((0, self.groove_y - 6), length, 3)], blur=0.8)
        shadow.times(0.6).paint(self.image, (40, 30, 22))

    def _drill(self, rng: np.random.Generator, centre: Point, radius: float) -> None:
        wall = self._claim(circle(centre, radius), Zone.HOLE)
        wall.paint(self.image, self.chipboard(rng, wall, 0.55))
        # The camera sees the far wall of a hole that is off its axis.
        parallax = -1.3 * np.asarray(centre) / self.half
        bottom = self.patch([circle(centre + parallax, radius - 2.2)], blur=0.5)
        bottom.paint(self.image, self.chipboard(rng, bottom, 0.75 if radius > 20 else 0.2))

    def _stick_label(self, rng: np.random.Generator) -> None:
        centre, askew = rng.uniform(-0.4, 0.4, 2) * self.half, rng.normal(0, 0.06)
        paper = turned(rectangle((0, 0), 150, 76), askew) + centre
        self._claim(paper, Zone.LABEL).paint(self.image, (236, 236, 234))
        edges = np.cumsum(rng.choice([1.8, 3.2, 5.0], 80)).reshape(-1, 2) - 68
        ink = [rectangle(((a + b) / 2, -9), b - a - 0.6, 40) for a, b in edges if b < 66]
        for x in range(-54, 56, 12):  # seven-segment digits
            bars = [rectangle((x, y), 6, 0.8) for y in (17, 23, 29)]
            bars += [rectangle((x + side, y), 0.8, 6) for side in (-3, 3) for y in (20, 26)]
            ink += [bar for bar in bars if rng.random() < 0.7]
        self.patch([turned(bar, askew) + centre for bar in ink]).paint(self.image, (30, 30, 32))

    def _claim(self, outline: np.ndarray, zone: Zone) -> Patch:
        patch = self.patch([outline])
        self.zones[patch.window][patch.cover > 0.5] = zone
        return patch
