"""What every layer data set is, whatever its format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

from edge.errors import FlawboxError
from edge.images import read_image
from edge.inspection import Frame
from edge.layer.classes import UNLABELLED


@dataclass(frozen=True)
class LayerSample:
    build: str
    name: str
    layer: int | None
    frames: Callable[[], dict[str, Frame]]  # by input name
    labels: Callable[[], np.ndarray]  # uint8 [H, W], indices into the data set's classes


@dataclass(frozen=True)
class LayerDataset:
    classes: list[str]
    inputs: list[str]
    samples: list[LayerSample]  # in build and layer order


def map_labels(labels: np.ndarray, classes: Sequence[str], onto: Sequence[str]) -> np.ndarray:
    """Renumbers `labels` by name. A class that `onto` lacks becomes unlabelled."""
    table = np.full(256, UNLABELLED, np.uint8)
    table[: len(classes)] = [onto.index(name) if name in onto else UNLABELLED for name in classes]
    return table[labels]


def sample_of_files(
    build: str,
    name: str,
    layer: int | None,
    images: Mapping[str, Path],
    source: Path,
    read: Callable[[], np.ndarray],
) -> LayerSample:
    """A sample whose labels, which `read` takes from `source`, must fit one of its images."""

    def frames() -> dict[str, Frame]:
        return {role: Frame(read_image(path), str(path)) for role, path in images.items()}

    def labels() -> np.ndarray:
        values = read()
        shapes = [image_shape(path) for path in images.values()]
        if values.shape not in shapes:
            raise FlawboxError(
                f"{source}: the labels of {name} are {values.shape[1]}x{values.shape[0]}, "
                f"but its image is {shapes[0][1]}x{shapes[0][0]}"
            )
        return values

    return LayerSample(build, name, layer, frames, labels)


def image_shape(path: Path) -> tuple[int, ...]:
    """Height and width when upright; from the header alone, where that settles it."""
    try:
        with PIL.Image.open(path) as opened:
            if opened.format != "TIFF" and "exif" not in opened.info:
                return opened.height, opened.width
    except (OSError, ValueError):
        pass  # read_image names the cause
    return read_image(path).shape[:2]
