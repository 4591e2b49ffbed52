"""Trains the edge autoencoder on good patches with artificial defects painted in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from trainer.augmentation import View, expose, exposure_table
from trainer.blocks import STEM_STRIDE, for_export
from trainer.board.blemishes import find_blemishes
from trainer.board.defects import DefectPainter
from trainer.board.edge_network import REPAIR_UNIT, EdgeAutoencoder, EdgeScorer
from trainer.board.lessons import Lesson
from trainer.board.patches import PatchPool, balanced_pool
from trainer.board.recipe import BoardRecipe
from trainer.board.survey import BoardReader, SurveyedFrame
from trainer.board.textures import load_textures
from trainer.job import Job
from trainer.loop import Run
from trainer.muon import edge_optimizers, follow_schedule
from trainer.recipe import Batch

BATCH, SIDE = 8, 192
UNTOUCHED_SHARE = 0.25
_ZOOM, _GAIN, _GAMMA, _WHITE_BALANCE = 0.15, 0.12, 0.08, 0.015
_STAGES = (0.08, 0.25, 0.45, 0.7, 1)  # shares of the time; blemishes are sought anew between them
_SEARCHED_TILES = 768
_REPAIR_WEIGHT = 2.0


@dataclass(frozen=True)
class EdgeBatches:
    pool: PatchPool
    textures: Sequence[np.ndarray]
    lessons: Sequence[Lesson]
    blemishes: Sequence[np.ndarray] = ()

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        painter = DefectPainter(rng, self.textures, self.pool.patches, self.blemishes)
        clean = self.good_tiles(rng, BATCH)
        counts = rng.integers(1, 4, BATCH) * (rng.random(BATCH) > UNTOUCHED_SHARE)
        tile, mask = map(np.stack, zip(*map(painter.paint, clean, counts), strict=True))
        if self.lessons:
            lesson = self.lessons[rng.integers(len(self.lessons))]
            view = View.random(rng, lesson.patch.shape, SIDE, _ZOOM, True, lesson.spot)
            tile[0] = clean[0] = _vary_light(rng, view.of(lesson.patch))
            mask[0] = view.of_labels(lesson.mask)
        repair = (_cell_means(clean) - _cell_means(tile)) / REPAIR_UNIT
        tile = np.stack([_vary_camera(rng, one) for one in tile])
        return {"tile": tile, "repair": repair, "mask": mask}

    def good_tiles(self, rng: np.random.Generator, count: int) -> np.ndarray:
        views = (
            View.random(rng, p.shape, SIDE, _ZOOM, True).of(p) for p in self.pool.draw(rng, count)
        )
        return np.stack([_vary_light(rng, view) for view in views])


class EdgeRecipe(BoardRecipe):
    patch, strides = 256, (128, 128)
    tiling, seconds_per_megapixel = EdgeScorer.tiling, 0.03
    network: EdgeAutoencoder
    batches: EdgeBatches

    def __init__(
        self,
        job: Job,
        reader: BoardReader,
        frames: Sequence[SurveyedFrame],
        lessons: Sequence[Lesson],
        rng: np.random.Generator,
    ) -> None:
        self._machine = job.machine
        textures = load_textures(job.options.textures, rng)
        self.batches = EdgeBatches(
            balanced_pool(frames, reader, self.patch, rng), textures, lessons
        )
        self.network = EdgeAutoencoder(reader.channels)
        self.network.stem.adapt_to(torch.from_numpy(self.batches.good_tiles(rng, 96)))
        self.network.to(job.machine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        rate = 0.001 if job.previous else 0.004  # at the full rate it would forget what it knew
        self.optimizers = edge_optimizers(self.network, rate, weight_decay=0.05)

    def train(self, run: Run, rng: np.random.Generator) -> None:
        for until in _STAGES:
            if run.steps >= 100:
                tiles = self.batches.good_tiles(rng, _SEARCHED_TILES)
                found = find_blemishes(self.network, tiles, self._machine)
                self.batches = replace(self.batches, blemishes=[*self.batches.blemishes, *found])
            run.train(self.batches, until)

    def loss(self, network: nn.Module, batch: Batch) -> torch.Tensor:
        odds, repair = (output.float() for output in network(batch["tile"]))
        return _damage_loss(odds, batch["mask"]) + _REPAIR_WEIGHT * F.smooth_l1_loss(
            repair, batch["repair"], beta=0.25
        )

    def before_step(self, step: int, progress: float) -> bool:
        follow_schedule(self.optimizers, progress)
        return True

    def scorer(self, rng: np.random.Generator) -> nn.Module:
        scorer = EdgeScorer(cast(EdgeAutoencoder, for_export(self.network)))
        scorer.scale_to(torch.from_numpy(self.batches.good_tiles(rng, 256)))
        return scorer


def _damage_loss(odds: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Cross-entropy in which small defects, and the good cells that look worst, weigh most.

    One stray cell fails a board, so the mean error over good cells says little.
    """
    damaged = (3 * F.avg_pool2d(mask[:, None].float(), STEM_STRIDE)).clamp(max=1)
    near = F.max_pool2d(damaged, 3, 1, 1) > 0
    weights = damaged * (F.avg_pool2d(damaged, 9, 1, 4) + 0.05).rsqrt()
    missed = (F.softplus(-odds) * weights).sum() / (weights.sum() + 1)
    alarms = F.softplus(odds)
    clear = (alarms * ~near).flatten()
    worst = clear.topk(len(clear) // 100, sorted=False).values.mean()
    return (missed + worst) / 2 + 2 * clear.mean() + (alarms * near * (damaged == 0)).mean()


def _cell_means(tiles: np.ndarray) -> np.ndarray:
    """uint8 [N, H, W, C] to float32 [N, C, H / 4, W / 4]."""
    count, cells = len(tiles), SIDE // STEM_STRIDE
    column = tiles.reshape(count * SIDE, SIDE, -1)
    means = cv2.resize(column, (cells, count * cells), interpolation=cv2.INTER_AREA)
    return means.reshape(count, cells, cells, -1).transpose(0, 3, 1, 2).astype(np.float32)


def _vary_camera(rng: np.random.Generator, tile: np.ndarray) -> np.ndarray:
    """Passes paint and surface through one lens and codec, so that the brush leaves no trace."""
    if rng.random() < 0.3:
        tile = np.atleast_3d(cv2.GaussianBlur(tile, (3, 3), rng.uniform(0.3, 0.7)))
    if rng.random() < 0.6:
        quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 98)))
        packed = cv2.imencode(".jpg", _swap_red_and_blue(tile), quality)[1]
        tile = _swap_red_and_blue(np.atleast_3d(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED)))
    return tile


def _swap_red_and_blue(tile: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(tile, cv2.COLOR_RGB2BGR) if tile.shape[2] == 3 else tile


def _vary_light(rng: np.random.Generator, tile: np.ndarray) -> np.ndarray:
    gains = np.exp(rng.normal(0, _GAIN) + rng.normal(0, _WHITE_BALANCE, tile.shape[2]))
    return expose(tile, exposure_table(gains, np.exp(rng.normal(0, _GAMMA))))
