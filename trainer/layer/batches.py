"""Draws training tiles from labelled layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge.base.classes import UNLABELLED
from edge.base.errors import FlawboxError
from edge.imaging.tiling import Tiling, coordinates, cut, thumbnail
from trainer.augmentation import View, expose, exposure_table
from trainer.layer.label_offsets import LabelOffsets

LEAST_LABELLED = 0.1
_SPOTS_PER_CLASS = 256
_ATTEMPTS = 2000
_OFFSET_POINTS = 8  # along a tile's side


@dataclass(frozen=True)
class TrainingLayer:
    """A prepared layer in memory, with its labels."""

    stack: np.ndarray
    labels: np.ndarray
    context: np.ndarray
    spots: dict[int, np.ndarray]  # per class, rows and columns of some of its pixels

    @classmethod
    def of(cls, stack: np.ndarray, labels: np.ndarray, tiling: Tiling) -> "TrainingLayer":
        spots = {}
        counts = cv2.calcHist([labels], [0], None, [UNLABELLED], [0, UNLABELLED])
        for index in np.flatnonzero(counts).tolist():
            marked = np.flatnonzero(labels == index)
            chosen = np.random.default_rng(0).choice(marked, _SPOTS_PER_CLASS)
            spots[index] = np.stack(np.divmod(chosen, labels.shape[1]), 1)
        return cls(stack, labels, thumbnail(stack, tiling.context), spots)


@dataclass(frozen=True)
class Sampling:
    """How tiles are drawn and varied."""

    tiles: int
    side: int  # of a tile's labels
    by_class: float  # share of tiles aimed at a class, each class as often as the next
    zoom: float = 0
    flip: bool = False
    gain: float = 0.1
    gamma: float = 0
    contrast: float = 0
    noise: float = 1.5  # grey levels, at most
    # Share of tiles given another tile's position, so that the network cannot memorise places.
    misplaced: float = 0


class LayerBatches:
    """Gives a batch of tiles at each call."""

    def __init__(
        self,
        layers: Sequence[TrainingLayer],
        tiling: Tiling,
        sampling: Sampling,
        offsets: LabelOffsets | None = None,
    ) -> None:
        self._layers, self._tiling, self._sampling = layers, tiling, sampling
        self._offsets = offsets
        classes = sorted({index for layer in layers for index in layer.spots})
        self._holders = [(c, [layer for layer in layers if c in layer.spots]) for c in classes]
        side = sampling.side + (2 * tiling.halo if tiling.fixed else 0)
        shape = (2 * side, side, layers[0].stack.shape[2])
        self._noise = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        tiles = [self._tile(rng, *choice) for choice in self._choose_labelled(rng)]
        return {name: np.stack([tile[name] for tile in tiles]) for name in tiles[0]}

    def _choose_labelled(self, rng: np.random.Generator) -> list[tuple[TrainingLayer, View]]:
        """Swaps out the emptiest tile until a tenth of the batch's pixels are labelled."""
        aims = rng.random(self._sampling.tiles) < self._sampling.by_class
        chosen = [self._choose(rng, aim) for aim in aims]
        shares = np.array([_labelled_share(*choice) for choice in chosen])
        for _ in range(_ATTEMPTS):
            if shares.mean() >= LEAST_LABELLED:
                return chosen
            choice, emptiest = self._choose(rng, aim=True), shares.argmin()
            if (share := _labelled_share(*choice)) > shares[emptiest]:
                chosen[emptiest], shares[emptiest] = choice, share
        raise FlawboxError(
            f"the labels are too sparse: no batch of {self._sampling.side} px tiles is "
            f"{LEAST_LABELLED:.0%} labelled; label larger areas, powder included"
        )

    def _choose(self, rng: np.random.Generator, aim: bool) -> tuple[TrainingLayer, View]:
        layer, spot = self._layers[int(rng.integers(len(self._layers)))], None
        if aim:
            index, holders = self._holders[rng.integers(len(self._holders))]
            layer = holders[rng.integers(len(holders))]
            spot = layer.spots[index][rng.integers(_SPOTS_PER_CLASS)]
        how = self._sampling
        return layer, View.random(rng, layer.labels.shape, how.side, how.zoom, how.flip, spot)

    def _tile(
        self, rng: np.random.Generator, layer: TrainingLayer, view: View
    ) -> dict[str, np.ndarray]:
        how, tiling = self._sampling, self._tiling
        placed, place = layer, view
        if rng.random() < how.misplaced:
            placed, place = self._choose(rng, aim=False)
        shape = placed.labels.shape
        if self._offsets:
            labels = _labels_as_if_at(layer.labels, view, shape, place, self._offsets)
        else:
            labels = view.of_labels(layer.labels)
        if tiling.fixed:
            view, place = _with_rim(view, tiling.halo), _with_rim(place, tiling.halo)
        channels = layer.stack.shape[2]
        gains = 1 + how.gain * (rng.uniform(-0.8, 0.8) + rng.uniform(-0.2, 0.2, channels))
        gamma, contrast = np.exp(rng.uniform(-1, 1, 2) * (how.gamma, how.contrast))
        powder = 255 * (layer.context.mean((0, 1)) / 255) ** gamma * gains
        table = exposure_table(gains * contrast, gamma, offset=(1 - contrast) * powder)
        noise = self._noise[rng.integers(view.side) :][: view.side] * rng.uniform(-1, 1) * how.noise
        tile = np.clip(expose(view.of(layer.stack), table) + noise + 0.5, 0, 255).astype(np.uint8)
        rows, columns = (
            range(span.start, span.start + view.side) for span in (place.rows, place.columns)
        )
        return {
            "tile": tile,
            "context": expose(placed.context, table),
            "coordinates": coordinates(shape, rows, columns, tiling.coordinate_stride),
            "labels": labels,
        }


def _labels_as_if_at(
    labels: np.ndarray, view: View, shape: tuple[int, ...], place: View, offsets: LabelOffsets
) -> np.ndarray:
    """The view's labels, less their own offsets and plus those at `place` in a frame of `shape`."""
    # Points beyond the tile's rim keep the enlarged map straight up to that rim.
    cell = -(-view.side // _OFFSET_POINTS)
    steps = (np.arange(-1, _OFFSET_POINTS + 1) + 0.5) * cell - 0.5
    points = np.stack(np.meshgrid(steps, steps, indexing="ij"), -1)
    points -= offsets.at(shape, np.add(points, (place.rows.start, place.columns.start)))
    for axis in view.flips:
        points[..., axis] = view.side - 1 - points[..., axis]
    points = (points + 0.5) * len(view.rows) / view.side - 0.5
    points += (view.rows.start, view.columns.start)
    points += offsets.at(labels.shape, points)
    sources = cv2.resize(points[..., ::-1].astype(np.float32), None, fx=cell, fy=cell)
    sources = sources[cell : cell + view.side, cell : cell + view.side]
    return cv2.remap(labels, sources, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def _labelled_share(layer: TrainingLayer, view: View) -> float:
    return float((cut(layer.labels, view.rows, view.columns) != UNLABELLED).mean())


def _with_rim(view: View, rim: int) -> View:
    rows, columns = (range(span.start - rim, span.stop + rim) for span in (view.rows, view.columns))
    return View(rows, columns, view.side + 2 * rim, view.flips)
