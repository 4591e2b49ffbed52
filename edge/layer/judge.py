"""A layer fails when a class other than powder and part exceeds that class's area limit."""

import cv2
import numpy as np

from edge.bundle.manifest import LayerRules, Manifest
from edge.ignore_regions import ignored_cells
from edge.inspection import MAX_LISTED_DEFECTS, ClassTotal, Defect, Inspection, square_millimetres
from edge.judging import Adjustments
from edge.layer.classes import PART, POWDER
from edge.layer.decoding import decode_cell_pairs, decode_logits
from edge.regions import find_regions


class LayerJudge:
    stride = 1

    def __init__(self, rules: LayerRules, manifest: Manifest, adjustments: Adjustments) -> None:
        self.classes = list(manifest.classes)
        self.defect_classes = [name for name in self.classes if name not in (POWDER, PART)]
        self._rules, self._manifest, self._adjustments = rules, manifest, adjustments
        self._is_defect = np.zeros(256, np.uint8)
        self._is_defect[[self.classes.index(name) for name in self.defect_classes]] = 1

    def decode(self, output: np.ndarray) -> np.ndarray:
        if self._manifest.head == "cell_pairs":
            return decode_cell_pairs(output, self._manifest.tiling.stride)
        return decode_logits(output)

    def judge(self, stitched: np.ndarray, size: tuple[int, int], layer: int | None) -> Inspection:
        mask, scale = stitched, self._adjustments.mm_per_pixel
        if self._adjustments.ignore:
            mask[ignored_cells(self._adjustments.ignore, mask.shape)] = 0
        marked = np.flatnonzero(cv2.LUT(mask, self._is_defect).view(bool))
        values = mask.ravel()[marked]
        share = max(MAX_LISTED_DEFECTS // max(len(self.defect_classes), 1), 1)
        defects, totals = [], {}
        for name in sorted(self.defect_classes, key=self._rules.severity.index, reverse=True):
            pixels = marked[values == self.classes.index(name)]
            regions = find_regions(*np.divmod(pixels, mask.shape[1]))
            totals[name] = ClassTotal(
                count=len(regions.areas),
                area=len(pixels),
                area_mm2=square_millimetres(len(pixels), scale),
            )
            defects += [
                Defect.measured(name, regions.boxes[index], regions.areas[index], scale)
                for index in np.argsort(-regions.areas, kind="stable")[:share]
            ]
        loads = {name: total.area / self._rules.area_limits[name] for name, total in totals.items()}
        level = 1 / self._adjustments.sensitivity
        over = [name for name, load in loads.items() if load > level]
        return Inspection(
            verdict="fail" if over else "pass",
            reason=f"over the area limit: {', '.join(over)}" if over else None,
            score=max(loads.values(), default=0.0),
            threshold=level,
            defects=defects[:MAX_LISTED_DEFECTS],
            totals=totals,
            size=size,
            cells=mask,
        )
