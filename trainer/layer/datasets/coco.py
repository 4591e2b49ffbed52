"""COCO instances, as CVAT and most other tools export them: polygons, run lengths and boxes."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from trainer.layer.datasets import shapes
from trainer.layer.datasets.shapes import Drawing, Paint


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int
    height: int


class _Category(BaseModel):
    id: int
    name: str


class _Runs(BaseModel):
    size: tuple[int, int]  # height, width
    counts: list[int] | str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    segmentation: list[list[float]] | _Runs | None = None
    bbox: list[float] = []


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(fields: dict[str, Any], source: Path) -> list[Drawing]:
    file = _File.model_validate(fields)
    names = {category.id: category.name for category in file.categories}
    subset = re.split("[^a-z]+", source.stem.lower().rstrip("0123456789"))[-1]
    drawings = {
        image.id: Drawing(source, image.file_name, (image.width, image.height), [], subset)
        for image in file.images
    }
    if len(drawings) < len(file.images) or len(names) < len(file.categories):
        raise ValueError("two images, or two categories, share an id")
    for annotation in file.annotations:
        if annotation.image_id not in drawings or annotation.category_id not in names:
            raise ValueError("an annotation names an image or a category that is not listed")
        drawing, name = drawings[annotation.image_id], names[annotation.category_id]
        drawing.shapes.extend((name, paint) for paint in _paints(annotation, drawing))
    return list(drawings.values())


def _paints(annotation: _Annotation, drawing: Drawing) -> list[Paint]:
    outline = annotation.segmentation
    if isinstance(outline, _Runs):
        if outline.size != drawing.size[::-1]:
            raise ValueError(f"a mask differs in size from its image, {drawing.image}")
        counts = _unpack(outline.counts) if isinstance(outline.counts, str) else outline.counts
        return [shapes.patch(shapes.run_lengths(counts, outline.size, by_column=True))]
    if outline:
        return [shapes.polygon(coordinates) for coordinates in outline]
    if len(annotation.bbox) != 4:
        raise ValueError(f"an annotation of {drawing.image} has neither segmentation nor bbox")
    x, y, width, height = annotation.bbox
    return [shapes.rectangle([x, y, x + width, y + height])]


def _unpack(text: str) -> list[int]:
    """Signed numbers, five bits a letter; from the fourth on, each adds to the last but one."""
    counts: list[int] = []
    value = bits = 0
    for letter in text:
        code = ord(letter) - ord("0")
        if not 0 <= code < 64 or bits > 40:
            raise ValueError("a mask's packed run lengths are damaged")
        value, bits = value | (code & 0x1F) << bits, bits + 5
        if not code & 0x20:
            value -= (code & 0x10) << (bits - 4)
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = bits = 0
    return counts
