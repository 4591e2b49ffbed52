"""The export "CVAT for images 1.1"."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from trainer.layer.datasets import shapes
from trainer.layer.datasets.shapes import Drawing, Paint


def read_cvat(root: Element, source: Path) -> list[Drawing]:
    if root.find("track") is not None:
        raise ValueError('is in the video format; export it as "CVAT for images"')
    return [
        Drawing(
            source,
            image.get("name", ""),
            (int(image.get("width", 0)), int(image.get("height", 0))),
            [(shape.get("label", ""), _paint(shape)) for shape in image if shape.tag != "tag"],
            image.get("subset", "").lower(),
        )
        for image in root.iter("image")
    ]


def _paint(shape: Element) -> Paint:
    def numbers(*names: str) -> list[float]:
        if missing := [name for name in names if name not in shape.attrib]:
            raise ValueError(f"a {shape.tag} has no {missing[0]}")
        return [float(text) for name in names for text in re.split("[,;]", shape.attrib[name])]

    degrees = float(shape.get("rotation", 0))
    match shape.tag:
        case "polygon":
            return shapes.polygon(numbers("points"))
        case "polyline":
            return shapes.stroke(numbers("points"))
        case "box":
            return shapes.rectangle(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            return shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), degrees)
        case "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            counts = [int(count) for count in numbers("rle")]
            return shapes.patch(shapes.run_lengths(counts, (height, width)), left, top)
    raise ValueError(f"cannot draw the shape <{shape.tag}>")
