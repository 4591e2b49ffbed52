"""What a build's results add up to."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from pydantic import TypeAdapter

from edge.base.classes import by_severity
from edge.base.findings import ClassTotal
from edge.base.result import Result
from edge.tasks.layer.verdicts.tally import PartTally
from edge.tools.report.plate import PlateMap

MOST_PICTURES = 12
_TOTALS = TypeAdapter(dict[str, ClassTotal])


@dataclass
class Tally:
    """One class, on the whole bed or on one part."""

    layers: int = 0
    area: float = 0
    largest: float = 0
    largest_in: int = 0
    first: int = 0
    last: int = 0

    def add(self, layer: int, area: float) -> None:
        self.first, self.last = self.first if self.layers else layer, layer
        self.layers, self.area = self.layers + 1, self.area + area
        if area > self.largest:
            self.largest, self.largest_in = area, layer


@dataclass
class Stretch:
    """Layers in a row that were not inspected."""

    first: int | None
    last: int | None
    reason: str


@dataclass
class ClassSeries:
    """One class through the whole build."""

    tally: Tally = field(default_factory=Tally)
    areas: dict[int, float] = field(default_factory=dict)  # by layer
    over_limit: dict[int, float] = field(default_factory=dict)  # those that fail their layer


def _without_lists(result: Result) -> Result:
    """Hundreds of parts and defects in each of thousands of layers would fill the memory."""
    lists: dict[str, object] = {"parts": {}, "other_parts": [], "out_of_view": []}
    cad = result.cad and result.cad.model_copy(update=lists)
    return result.model_copy(update={"cad": cad, "defects": [], "totals": {}})


class BuildSummary:
    """A layer that was inspected twice counts by its last result, or its last `fail`."""

    def __init__(
        self,
        name: str,
        results: Iterable[Result],
        layer_um: float | None = None,
        layer_step: int = 1,
        mm_per_pixel: float | None = None,
        ended_at: Sequence[int] = (),
    ) -> None:
        self.name = name
        self.layers: dict[int, Result] = {}  # without their lists and totals
        self._totals: dict[int, bytes] = {}  # as JSON, which takes a tenth of the memory
        self.unnumbered: list[Result] = []
        self.plate, tally = PlateMap(), PartTally(ended_at=ended_at)
        for whole in results:
            tally.add(whole)
            self.plate.add(whole)
            result = _without_lists(whole)
            if result.layer is None:
                self.unnumbered.append(result)
            elif (
                result.verdict == "fail" or self.layers.get(result.layer, result).verdict != "fail"
            ):
                self.layers[result.layer] = result
                self._totals[result.layer] = _TOTALS.dump_json(whole.totals)
        self.layers = dict(sorted(self.layers.items()))
        self.cad = next((r.cad for r in reversed(self.layers.values()) if r.cad), None)
        self.size = next((r.size for r in self.layers.values() if r.size), None)
        self.step = self.cad.layer_step if self.cad and self.cad.layer_step > 1 else layer_step
        ends = [*self.layers, *((self.cad.first_layer, self.cad.last_layer) if self.cad else ())]
        lowest = min(ends, default=self.step)
        if not self.cad and lowest > 0:
            lowest = (lowest - 1) % self.step + 1
        self.span = range(lowest, max(ends, default=lowest) + 1, self.step)  # seen or not
        self.step_warning = self._check_step()
        self.part_verdicts = tally.verdict()
        self._mm_per_pixel = mm_per_pixel
        self.in_mm = {total.area_mm2 is not None for total in self._every_total()} == {True}
        self.has_cad = any(result.height_mm is not None for result in self.layers.values())
        self._height = self._fit_height(layer_um)
        self.classes: dict[str, ClassSeries] = {}
        self.parts: dict[str, dict[str, Tally]] = {}
        for layer in self.layers:
            self._add(layer)
        self.classes = {name: self.classes[name] for name in by_severity(self.classes)[::-1]}

    def height_mm(self, layer: float) -> float | None:
        return self._height[0] * layer + self._height[1] if self._height else None

    def gaps(self) -> list[range]:
        """Layers without any result."""
        if not self.layers:
            return []
        known = [self.span.start - self.step, *self.layers, self.span[-1] + self.step]
        between = (range(low + self.step, high, self.step) for low, high in pairwise(known))
        return [gap for gap in between if gap]

    def to_machine(self) -> np.ndarray | None:
        """[2, 3]: from pixels to millimetres. Without CAD, from the frame's bottom left corner."""
        if self.cad:
            return np.reshape(self.cad.to_machine, (2, 3))
        totals = (total for total in self._every_total() if total.area_mm2)
        largest = max(totals, key=lambda total: total.area, default=None)
        scale = math.sqrt((largest.area_mm2 or 0) / largest.area) if largest else self._mm_per_pixel
        if not scale or not self.size:
            return None
        return scale * np.array([[1, 0, 0.5], [0, -1, self.size[1] - 0.5]])

    def counts(self) -> dict[str, int]:
        verdicts = [result.verdict for result in (*self.layers.values(), *self.unnumbered)]
        errors = verdicts.count("error") + sum(map(len, self.gaps()))
        return {"pass": verdicts.count("pass"), "fail": verdicts.count("fail"), "error": errors}

    def uninspected(self) -> list[Stretch]:
        found = [Stretch(gap[0], gap[-1], "never seen") for gap in self.gaps()]
        found += [
            Stretch(layer, layer, result.reason or "")
            for layer, result in self.layers.items()
            if result.verdict == "error"
        ]
        errors = [result for result in self.unnumbered if result.verdict == "error"]
        found.sort(key=lambda stretch: stretch.first or 0)
        return found + [Stretch(None, None, result.reason or "") for result in errors]

    def worst(self) -> list[Result]:
        """Each failing class's worst layer comes first, so that one event cannot fill the page."""
        peaks = [series.tally.largest_in for series in self.classes.values() if series.over_limit]
        scored = [layer for layer, result in self.layers.items() if result.score]
        scored.sort(key=lambda layer: -(self.layers[layer].score or 0))
        chosen = set(list(dict.fromkeys(peaks + scored))[:MOST_PICTURES])
        return [
            self.layers[layer].model_copy(update={"totals": self._totals_of(layer)})
            for layer in scored
            if layer in chosen
        ]

    def _totals_of(self, layer: int) -> dict[str, ClassTotal]:
        return _TOTALS.validate_json(self._totals[layer])

    def _every_total(self) -> Iterator[ClassTotal]:
        return (total for layer in self.layers for total in self._totals_of(layer).values())

    def _check_step(self) -> str | None:
        rises = Counter(high - low for low, high in pairwise(self.layers))
        usual = max(sorted(rises), key=rises.__getitem__, default=self.step)
        if usual != self.step and rises[usual] > 1:
            found = f"mostly rise by {usual}"
        elif off_grid := [layer for layer in self.layers if layer not in self.span]:
            found = f"include {off_grid[0]}"
        else:
            return None
        return (
            f"The layers' numbers {found}, but steps of {self.step} are expected, so layers count "
            "as never seen. If the numbers rise in other steps, give --layer-step."
        )

    def _add(self, layer: int) -> None:
        for name, total in self._totals_of(layer).items():
            series = self.classes.get(name) or self.classes.setdefault(name, ClassSeries())
            if not total.area:
                continue
            area = (total.area_mm2 or 0) if self.in_mm else total.area
            series.areas[layer] = area
            series.tally.add(layer, area)
            if total.over_limit:
                series.over_limit[layer] = area
            for part, pixels in total.parts.items():
                tally = self.parts.setdefault(part, {}).setdefault(name, Tally())
                tally.add(layer, area * pixels / total.area)

    def _fit_height(self, layer_um: float | None) -> tuple[float, float] | None:
        """Millimetres per layer number, and the height of layer 0."""
        if cad := self.cad:
            slope = cad.layer_mm / cad.layer_step
            return slope, cad.base_mm + cad.layer_mm - slope * cad.first_layer
        known = [(n, r.height_mm) for n, r in self.layers.items() if r.height_mm is not None]
        if len(known) > 1 and known[-1][1] > known[0][1]:
            slope = (known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0])
            return slope, known[0][1] - slope * known[0][0]
        return (layer_um / 1000 / self.step, 0) if layer_um else None
