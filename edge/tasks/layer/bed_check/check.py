"""The bed check of a bundle: how it is stored, and how it marks a layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from edge.base.errors import FlawboxError
from edge.base.parallel import map_ahead
from edge.bundle.archive import Bundle
from edge.bundle.manifest import BedRules
from edge.tasks.layer.bed_check.marks import MARKS, STREAK, mark, numbered
from edge.tasks.layer.bed_check.views import (
    PATCH,
    VIEWS,
    Departures,
    UsualBed,
    brightness,
    cell_size,
    cells_with,
    compare,
    grown,
)

USUAL_BED = "usual_bed.safetensors"
_EXPLAINED = 0.3  # a mark with this share on or beside the network's defects is one of them


@dataclass(frozen=True)
class Known:
    """What the network found in the same layer."""

    mask: np.ndarray
    parts: Sequence[int]  # values in the mask
    defects: Sequence[int]


class BedCheck:
    """Marks what departs from the usual bed, in any of a layer's images."""

    def __init__(self, rules: BedRules, beds: Mapping[str, UsualBed], cell: int) -> None:
        """`cell` is the side in pixels of the cells that it was learned on."""
        self.rules, self._beds, self._cell = rules, dict(beds), cell
        self._fitted = dict(beds)  # to the size of the latest frames
        has_spread = any(not bed.part_sign for bed in beds.values())
        self.classes = MARKS if has_spread else MARKS[:STREAK]

    @classmethod
    def of(cls, bundle: Bundle) -> "BedCheck | None":
        rules = bundle.manifest.layer.bed if bundle.manifest.layer else None
        if not rules:
            return None
        try:
            stored = safetensors.numpy.load(bundle.files[USUAL_BED])
            names = [spec.name for spec in bundle.manifest.inputs]
            beds = {name: _unpack(stored[name], stored[f"{name}:part_sign"]) for name in names}
            cell = max(int(stored["cell"][0]), 1)
            if any(rules.levels[name].keys() != set(VIEWS) for name in names):
                raise ValueError("a level is missing")
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise FlawboxError(f"{bundle.origin}: {USUAL_BED} is missing or damaged") from error
        return cls(rules, beds, cell)

    def files(self) -> dict[str, bytes]:
        stored = {"cell": np.array([self._cell], np.int32)}
        for name, bed in self._beds.items():
            stored[name] = np.stack([bed.lighting, bed.fixtures, bed.inside]).astype(np.float16)
            stored[f"{name}:part_sign"] = np.array([bed.part_sign], np.int8)
        return {USUAL_BED: safetensors.numpy.save(stored)}

    def departures(self, name: str, image: np.ndarray, known: Known | None = None) -> Departures:
        cells = brightness(image)
        if self._fitted[name].inside.shape != cells.shape:
            self._fitted[name] = self._beds[name].resized(cells.shape)
        shows_parts = self._beds[name].part_sign
        parts = cells_with(known.mask, known.parts, cells.shape) if known and shows_parts else None
        return compare(cells, self._fitted[name], parts)

    def mark(
        self, images: Mapping[str, np.ndarray], sensitivity: float = 1, known: Known | None = None
    ) -> np.ndarray:
        """Cells with 0, or a place in MARKS from 1. The grey `images` share one size."""
        each = map_ahead(lambda name: self.departures(name, images[name], known), images)
        found = dict(zip(images, each, strict=True))
        fused = [found[name].fused for name in found if self._beds[name].part_sign]
        parts = np.maximum.reduce(fused) if fused else None
        # Larger cells average more grain away, so the same faint thing stands out more.
        coarser = max(cell_size(next(iter(images.values())).shape) / self._cell, 1)
        marks = np.maximum.reduce(
            [
                mark(
                    departures, self._fitted[name], self._levels(name, sensitivity, coarser), parts
                )
                for name, departures in found.items()
            ]
        )
        if known and known.defects and marks.any():
            explained = grown(cells_with(known.mask, known.defects, marks.shape), 3)
            marked = marks > 0
            owners = numbered(marks)[1][marked]
            shares = np.bincount(owners, explained[marked]) / np.maximum(np.bincount(owners), 1)
            marks[marked] *= shares[owners] < _EXPLAINED
        return marks

    def _levels(self, name: str, sensitivity: float, coarser: float) -> dict[str, float]:
        # The square root, since at sensitivity 4 a quarter of the level would mark the powder's
        # grain.
        return {
            view: level * (1 if view == PATCH else coarser) / sensitivity**0.5
            for view, level in self.rules.levels[name].items()
        }


def _unpack(maps: np.ndarray, part_sign: np.ndarray) -> UsualBed:
    lighting, fixtures, inside = maps.astype(np.float32)
    if maps.ndim != 3 or not np.isfinite(maps).all() or not (inside > 0).any():
        raise ValueError("not a bed")
    return UsualBed(lighting, fixtures, (inside > 0).view(np.uint8), int(np.sign(part_sign[0])))
