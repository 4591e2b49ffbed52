"""Batches for the edge autoencoder: good patches with artificial defects painted in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from trainer.augmentation import View, expose, exposure_table
from trainer.blocks import STEM_STRIDE
from trainer.board.defects import DefectPainter
from trainer.board.edge_network import REPAIR_UNIT, EdgeScorer
from trainer.board.lessons import Lesson
from trainer.board.patches import PatchPool
from trainer.board.real_defects import Cutout

BATCH, SIDE = 8, 192
UNTOUCHED_SHARE = 0.25
_LESSONS_PER_TILE = 60  # with more of them, they take more of a batch
_FALSE_ALARM_TILES = 192
_ZOOM, _GAIN, _GAMMA, _WHITE_BALANCE = 0.25, 0.2, 0.15, 0.015


@dataclass(frozen=True)
class EdgeBatches:
    """Makes each training batch from the pool of good patches."""

    pool: PatchPool
    textures: Sequence[np.ndarray]
    lessons: Sequence[Lesson]
    cutouts: Sequence[Cutout] = ()
    blemishes: Sequence[np.ndarray] = ()
    lesson_shares: np.ndarray | None = None  # how often each is drawn; alike at first

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        painter = DefectPainter(rng, self.textures, self.pool.patches, self.blemishes, self.cutouts)
        # A frame narrower than SIDE gives smaller tiles, since padding would hide its real border.
        shares = np.array([pool.shares.sum() for pool in self._pools.values()])
        side = int(rng.choice(list(self._pools), p=shares / shares.sum()))
        clean = _tiles(rng, self._pools[side].draw(rng, BATCH), side)
        counts = rng.integers(1, 4, BATCH) * (rng.random(BATCH) > UNTOUCHED_SHARE)
        tile, mask = map(np.stack, zip(*map(painter.paint, clean, counts), strict=True))
        for index in range(min(math.ceil(len(self.lessons) / _LESSONS_PER_TILE), BATCH // 2 - 1)):
            lesson = self.lessons[rng.choice(len(self.lessons), p=self.lesson_shares)]
            view = _view_of(lesson, rng, side)
            tile[index] = clean[index] = _vary_light(rng, view.of(lesson.patch))
            mask[index] = view.of_labels(lesson.mask)
        repair = (_cell_means(clean) - _cell_means(tile)) / REPAIR_UNIT
        tile = np.stack([_vary_camera(rng, one) for one in tile])
        return {"tile": tile, "repair": repair, "mask": mask}

    def good_tiles(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return _tiles(rng, self.pool.draw(rng, count), SIDE)

    def false_alarm_tiles(self, rng: np.random.Generator) -> list[np.ndarray]:
        good = [lesson for lesson in self.lessons if not lesson.mask.any()]
        views = max(_FALSE_ALARM_TILES // max(len(good), 1), 1)
        return [_vary_light(rng, _view_of(one, rng).of(one.patch)) for one in good * views]

    @cached_property
    def _pools(self) -> dict[int, PatchPool]:
        return self.pool.by_side(SIDE, EdgeScorer.tiling.align)


def _tiles(rng: np.random.Generator, patches: Sequence[np.ndarray], side: int) -> np.ndarray:
    views = (View.random(rng, p.shape, side, _ZOOM, True).of(p) for p in patches)
    return np.stack([_vary_light(rng, view) for view in views])


def _view_of(lesson: Lesson, rng: np.random.Generator, side: int = SIDE) -> View:
    return View.random(rng, lesson.patch.shape, side, _ZOOM, True, lesson.spot)


def _cell_means(tiles: np.ndarray) -> np.ndarray:
    """uint8 [N, H, W, C] to float32 [N, C, H / 4, W / 4]."""
    count, side = tiles.shape[:2]
    column, cells = tiles.reshape(count * side, side, -1), side // STEM_STRIDE
    means = cv2.resize(column, (cells, count * cells), interpolation=cv2.INTER_AREA)
    return means.reshape(count, cells, cells, -1).transpose(0, 3, 1, 2).astype(np.float32)


def _vary_camera(rng: np.random.Generator, tile: np.ndarray) -> np.ndarray:
    """Blurs and compresses defect and surface together, so that painting leaves no telltale
    trace."""
    if rng.random() < 0.3:
        tile = np.atleast_3d(cv2.GaussianBlur(tile, (3, 3), rng.uniform(0.3, 0.7)))
    if rng.random() < 0.6:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 98)))
        packed = cv2.imencode(".jpg", _swap_red_and_blue(tile), quality)[1]
        unpacked = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED))
        tile = _swap_red_and_blue(np.atleast_3d(unpacked))
    return tile


def _swap_red_and_blue(tile: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(tile, cv2.COLOR_RGB2BGR) if tile.shape[2] == 3 else tile


def _vary_light(rng: np.random.Generator, tile: np.ndarray) -> np.ndarray:
    gains = np.exp(rng.normal(0, _GAIN) + rng.normal(0, _WHITE_BALANCE, tile.shape[2]))
    return expose(tile, exposure_table(gains, np.exp(rng.normal(0, _GAMMA))))
