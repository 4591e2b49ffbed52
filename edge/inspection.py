"""What goes into the inspector, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from edge.images import Image, encode_image
from edge.records import Record

Verdict = Literal["pass", "fail", "error"]

MAX_LISTED_DEFECTS = 200


@dataclass(frozen=True)
class Frame:
    pixels: Image
    origin: str  # the file or camera, for messages


class Defect(Record):
    """One connected region of a defect class."""

    kind: str = Field(alias="class")
    bbox: tuple[int, int, int, int]
    """x, y, width and height in pixels."""
    area: int
    """In pixels."""
    score: float | None = None
    """Boards: the region's highest score."""
    bbox_mm: tuple[float, float, float, float] | None = None
    area_mm2: float | None = None
    part: str | None = None
    """Layers with CAD: the part that it touches."""

    @classmethod
    def measured(
        cls,
        kind: str,
        box: np.ndarray,
        area: int,
        mm_per_pixel: float | None,
        score: float | None = None,
        part: str | None = None,
    ) -> "Defect":
        return cls(
            kind=kind,
            bbox=box.tolist(),
            area=area,
            score=score,
            bbox_mm=np.round(box * mm_per_pixel, 3).tolist() if mm_per_pixel else None,
            area_mm2=square_millimetres(area, mm_per_pixel),
            part=part,
        )


class ClassTotal(Record):
    """All regions of one defect class, listed or not."""

    count: int
    area: int
    """In pixels."""
    area_mm2: float | None = None
    mask_value: int | None = None
    """Layers: this class's value in the mask."""
    over_limit: bool | None = None
    """Layers: whether this class fails the layer."""
    parts: dict[str, int] = {}
    """Layers with CAD: the pixels that touch each part."""


def square_millimetres(area: int, mm_per_pixel: float | None) -> float | None:
    return round(area * mm_per_pixel**2, 4) if mm_per_pixel else None


@dataclass(frozen=True)
class Inspection:
    verdict: Verdict
    reason: str | None = None
    score: float | None = None
    threshold: float | None = None  # a score above this fails
    defects: list[Defect] = field(default_factory=list)  # the worst, MAX_LISTED_DEFECTS at most
    totals: Mapping[str, ClassTotal] = field(default_factory=dict)  # for every defect class
    size: tuple[int, int] | None = None  # width and height of the inspected frame
    cells: np.ndarray | None = None  # the class of each `stride` x `stride` pixels
    scores: np.ndarray | None = None  # boards: the anomaly score of each cell
    stride: int = 1
    picture: Image | None = None  # the first input as inspected: the mask lines up with it
    height_mm: float | None = None  # layers with CAD

    @classmethod
    def error(cls, reason: str, picture: Image | None = None) -> "Inspection":
        return cls("error", reason, picture=picture)

    def mask(self) -> np.ndarray | None:
        """The class of every pixel; None for an error."""
        if self.cells is None or self.size is None or self.stride == 1:
            return self.cells
        grown = cv2.resize(
            self.cells, None, fx=self.stride, fy=self.stride, interpolation=cv2.INTER_NEAREST
        )
        return grown[: self.size[1], : self.size[0]]

    @cached_property
    def mask_png(self) -> bytes | None:
        if self.cells is not None and not self.cells.any():
            return _blank_png(self.size)
        mask = self.mask()
        return None if mask is None else encode_image(mask, ".png")


@lru_cache(maxsize=8)
def _blank_png(size: tuple[int, int]) -> bytes:
    return encode_image(np.zeros(size[::-1], np.uint8), ".png")
