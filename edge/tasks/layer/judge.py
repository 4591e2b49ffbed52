"""A layer fails when a class other than powder and part exceeds that class's area limit."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import cv2
import numpy as np

from edge.base.classes import ANOMALY, PART, POWDER, by_severity
from edge.base.errors import FlawboxError
from edge.base.findings import MAX_LISTED_DEFECTS, ClassTotal, Defect, square_millimetres
from edge.bundle.manifest import LayerRules, Manifest, OutputSteps
from edge.imaging.ignore_regions import ignored_cells
from edge.imaging.inspection import Inspection
from edge.imaging.stacking import stack_images
from edge.tasks.judging import Adjustments
from edge.tasks.layer.bed_check.check import BedCheck, Known
from edge.tasks.layer.bed_check.marks import MARKS
from edge.tasks.layer.bed_check.views import as_pixels
from edge.tasks.layer.cad.rules import CadLayer, CadRules
from edge.tasks.layer.decoding import decode_cell_pairs, decode_logits
from edge.tasks.layer.runs import Runs, connect, find_runs


@dataclass(frozen=True)
class _Found:
    """One class in one layer."""

    runs: Runs
    owner: np.ndarray  # the region of each run
    areas: np.ndarray  # of each region
    touches: np.ndarray  # [3, n]: region, part number and pixels, where a run lies on a part


class LayerJudge:
    """Joins the network's classes, the CAD rules and the bed check into a layer's verdict."""

    stride = 1

    def __init__(
        self,
        rules: LayerRules,
        manifest: Manifest,
        adjustments: Adjustments,
        bed: BedCheck | None = None,
        steps: OutputSteps | None = None,
    ) -> None:
        self._zero = steps.zero if steps else 0
        self._manifest, self._sensitivity, self._bed = manifest, adjustments.sensitivity, bed
        taught = manifest.taught_classes
        self._untaught = [v for v, name in enumerate(manifest.classes) if name not in taught]
        self._taught_defects = [v for v, name in enumerate(manifest.classes) if _is_defect(name)]
        self._cad = adjustments.cad and CadRules(adjustments.cad, manifest, adjustments.ignore)
        self._reading_cad = threading.Lock()  # the rules keep what they read between layers
        # If the network knows defect classes, the bed check's marks all become `anomaly`.
        self._check_gives = [ANOMALY] * len(MARKS) if any(map(_is_defect, taught)) else list(MARKS)
        checked = [self._check_gives[MARKS.index(name)] for name in bed.classes] if bed else []
        classes = self._cad.classes if self._cad else manifest.classes
        self.classes = list(dict.fromkeys([*classes, *checked]))
        seen = {*taught, *checked, *(self._cad.given if self._cad else [])}
        self.defect_classes = [name for name in self.classes if name in seen and _is_defect(name)]
        severity = rules.severity if self.classes == manifest.classes else by_severity(self.classes)
        self._worst_first = sorted(self.defect_classes, key=severity.index, reverse=True)
        if unknown := adjustments.area_limits.keys() - set(self.defect_classes):
            raise FlawboxError(f"area_limits: the model has no defect class {min(unknown)}")
        part_limits = adjustments.cad.limits if adjustments.cad else []
        limited = {name for limit in part_limits for name in limit.classes}
        if unknown := limited - set(self.defect_classes):
            raise FlawboxError(f"cad.limits: the model has no defect class {min(unknown)}")
        self._bed_limits = dict.fromkeys(MARKS, bed.rules.area_limit) if bed else {}
        self._limits = rules.area_limits | adjustments.area_limits
        self._mm_per_pixel, self._has_ignore = adjustments.mm_per_pixel, bool(adjustments.ignore)
        self._ignored = lru_cache(1)(partial(ignored_cells, adjustments.ignore))

    def decode(self, output: np.ndarray) -> np.ndarray:
        if self._manifest.head == "cell_pairs":
            return decode_cell_pairs(output, self._manifest.tiling.stride, self._zero)
        return decode_logits(output)

    def judge(self, stitched: np.ndarray, frame: np.ndarray, layer: int | None) -> Inspection:
        mask = stitched
        if self._untaught:
            table = np.arange(256, dtype=np.uint8)
            table[self._untaught] = 0
            mask = cv2.LUT(mask, table)
        marks = self._check_bed(mask, frame)
        with self._reading_cad:
            cad = self._cad.apply(mask, layer) if self._cad else None
        if marks is not None:
            marked = marks > 0
            is_defect = np.array([_is_defect(name) for name in self.classes])
            mask[marked] = np.where(is_defect[mask[marked]], mask[marked], marks[marked])
        return self._verdict(mask, self.classes, self._worst_first, cad)

    def judge_early(self, images: Mapping[str, np.ndarray]) -> Inspection | None:
        """By the bed check alone, which names its classes here whatever the network knows."""
        spread = {s.name for s in self._manifest.inputs if s.name in images and not s.shows_parts}
        if not self._bed or not spread:
            return None
        stack = stack_images([images[name] for name in sorted(spread)])
        planes = dict(zip(sorted(spread), cv2.split(stack), strict=True))
        marks = self._bed.mark(planes, self._sensitivity)
        return self._verdict(as_pixels(marks, stack.shape).copy(), [POWDER, *MARKS], MARKS[::-1])

    def _check_bed(self, mask: np.ndarray, frame: np.ndarray) -> np.ndarray | None:
        """The classes that the check adds to the network's mask; None if there are none."""
        if not self._bed:
            return None
        inputs, classes = self._manifest.inputs, self._manifest.classes
        firsts = np.cumsum([0, *(spec.channels for spec in inputs)]).tolist()
        channels = cv2.split(frame)
        planes = {s.name: channels[c] for s, c in zip(inputs, firsts, strict=False)}
        parts = [classes.index(PART)] if PART in classes else []
        marks = self._bed.mark(planes, self._sensitivity, Known(mask, parts, self._taught_defects))
        if not marks.any():
            return None
        values = [self.classes.index(n) if n in self.classes else 0 for n in self._check_gives]
        return as_pixels(np.array([0, *values], np.uint8)[marks], mask.shape)

    def _verdict(
        self,
        mask: np.ndarray,
        classes: list[str],
        worst_first: Sequence[str],
        cad: CadLayer | None = None,
    ) -> Inspection:
        scale, level = cad.mm_per_pixel if cad else self._mm_per_pixel, 1 / self._sensitivity
        limits = self._bed_limits | (cad.area_limits if cad else {}) | self._limits
        if self._has_ignore:
            powder = classes.index(POWDER) if POWDER in classes else 0
            np.copyto(mask, np.uint8(powder), where=self._ignored(mask.shape))
        values = {name: classes.index(name) for name in worst_first}
        found = _find(mask, values, cad.parts if cad else None)
        part_names = cad.part_names if cad else []

        areas = {name: int(regions.areas.sum()) for name, regions in found.items()}
        loads = {name: area / limits[name] for name, area in areas.items()}
        over = [name for name, load in loads.items() if load > level]
        totals = {
            name: ClassTotal(
                count=len(regions.areas),
                area=areas[name],
                area_mm2=square_millimetres(areas[name], scale),
                mask_value=values[name],
                over_limit=name in over,
                parts=_areas_by_part(regions.touches, part_names),
            )
            for name, regions in found.items()
        }
        defects = _list_defects(found, part_names, scale)
        return Inspection(
            verdict="fail" if over else "pass",
            reason=f"over the area limit: {', '.join(over)}" if over else None,
            score=max(loads.values(), default=0.0),
            threshold=level,
            defects=list(map(cad.placed, defects)) if cad else defects,
            totals=totals,
            size=(mask.shape[1], mask.shape[0]),
            cells=mask,
            height_mm=cad.height_mm if cad else None,
            cad=cad.geometry if cad else None,
        )


def _is_defect(name: str) -> bool:
    return name not in (POWDER, PART)


def _find(mask: np.ndarray, wanted: dict[str, int], parts: np.ndarray | None) -> dict[str, _Found]:
    every_run = find_runs(mask)
    values = mask.ravel()[every_run.starts]
    if parts is not None:
        pieces = find_runs(mask, parts)
        pieces = pieces[parts.ravel()[pieces.starts] > 0]
        piece_values = mask.ravel()[pieces.starts]
    found = {}
    for name, value in wanted.items():
        runs = every_run[np.flatnonzero(values == value)]
        owner, touches = connect(runs), np.zeros((3, 0), int)
        if parts is not None:
            own = pieces[piece_values == value]
            regions = owner[np.searchsorted(runs.starts, own.starts, side="right") - 1]
            touches = np.stack([regions, parts.ravel()[own.starts], own.lengths])
        found[name] = _Found(runs, owner, np.bincount(owner, runs.lengths).astype(int), touches)
    return found


def _list_defects(found: dict[str, _Found], parts: list[str], scale: float | None) -> list[Defect]:
    """Each class's largest regions. Classes share the list, so that specks crowd nothing out."""
    defects, room = {}, MAX_LISTED_DEFECTS
    for place, name in enumerate(sorted(found, key=lambda name: len(found[name].areas))):
        regions = found[name]
        largest = np.argsort(-regions.areas, kind="stable")[: room // (len(found) - place)]
        room -= len(largest)
        touches = regions.touches[:, np.isin(regions.touches[0], largest)]
        defects[name] = [
            Defect.measured(
                name, box, regions.areas[index], scale, part=_main_part(touches, index, parts)
            )
            for index, box in zip(largest, regions.runs.boxes(regions.owner, largest), strict=True)
        ]
    return [defect for name in found for defect in defects[name]]


def _areas_by_part(touches: np.ndarray, names: list[str]) -> dict[str, int]:
    areas = np.bincount(touches[1], touches[2])
    return {names[number - 1]: int(areas[number]) for number in np.flatnonzero(areas)}


def _main_part(touches: np.ndarray, region: int, names: list[str]) -> str | None:
    areas = _areas_by_part(touches[:, touches[0] == region], names) if touches.size else {}
    return max(areas, key=areas.__getitem__, default=None)
