"""Inspects a whole part: each of its sides, by that side's own inspector."""

import threading
from collections.abc import Mapping

from edge.base.reasons import Reason
from edge.imaging.images import Image
from edge.imaging.inspection import Frame, Inspection
from edge.imaging.stacking import stack_images
from edge.inspector.inspector import Inspector
from edge.inspector.sides import combine_sides


class PartInspector:
    """Frames are named `<side>/<input>`. A layer, or a board with one camera, has the side ""."""

    def __init__(self, inspectors: Mapping[str, Inspector]) -> None:
        self.inspectors, self.first = inspectors, next(iter(inspectors.values()))
        self._adjustments = {side: one.adjustments for side, one in inspectors.items()}
        self._adjusting = threading.Lock()

    def inspect(
        self, frames: Mapping[str, Frame], build: str | None = None, layer: int | None = None
    ) -> Inspection:
        """Several threads may call this at once, for parts of the same build."""
        sides = self._by_side(frames)
        return combine_sides({n: self.for_build(n, build).inspect(sides[n], layer) for n in sides})

    def for_build(self, side: str, build: str | None) -> Inspector:
        """The side's inspector, with this build's CAD."""
        inspector, wanted = self.inspectors[side], self._adjustments[side].for_build(build)
        with self._adjusting:
            if wanted.cad and wanted.cad != inspector.adjustments.cad:
                inspector.adjust(wanted)
        return inspector

    def picture(self, frames: Mapping[str, Frame], side: str) -> Image:
        """The pixels that this side's mask lines up with."""
        inspector = self.inspectors[side]
        stack = stack_images(inspector.prepare(self._by_side(frames)[side]))
        return stack[..., : inspector.manifest.inputs[0].channels].squeeze()

    def _by_side(self, frames: Mapping[str, Frame]) -> dict[str, dict[str, Frame]]:
        if "" in self.inspectors:
            return {"": dict(frames)}
        sides: dict[str, dict[str, Frame]] = {}
        for name, frame in frames.items():
            side, _, own = name.partition("/")
            if side not in self.inspectors:
                raise Reason.MISSING_IMAGE.because(
                    f"{frame.origin} does not belong to a known side"
                )
            sides.setdefault(side, {})[own] = frame
        return sides
