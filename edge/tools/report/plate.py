"""Where each part stood on the plate."""

from typing import NamedTuple

from edge.base.result import Result


class Footprint(NamedTuple):
    """The box around all of a part's sections, in pixels."""

    left: int
    top: int
    right: int
    bottom: int


class PlateMap:
    """Gathers the parts' footprints, layer by layer."""

    def __init__(self) -> None:
        self.footprints: dict[str, Footprint] = {}
        self.fullest: Result | None = None  # shows the most of the parts: the map's background
        self._fullness = (-1, 0)

    def add(self, result: Result) -> None:
        if not result.cad:
            return
        boxes = result.cad.parts
        for name, (x, y, width, height) in boxes.items():
            left, top, right, bottom = self.footprints.get(name) or (x, y, x - 1, y)
            if x < left or y < top or x + width > right or y + height > bottom:
                self.footprints[name] = Footprint(
                    min(left, x), min(top, y), max(right, x + width), max(bottom, y + height)
                )
        fullness = len(boxes), sum(width * height for _, _, width, height in boxes.values())
        if fullness > self._fullness:
            self.fullest, self._fullness = result, fullness
