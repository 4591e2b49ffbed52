"""A build's parts, from whichever files describe them, as pixels of the inspected frame."""

import math
from pathlib import Path

import cv2
import numpy as np

from edge.base.errors import FlawboxError
from edge.imaging.images import is_image_name, natural_order
from edge.tasks.layer.builds import layer_number
from edge.tasks.layer.cad.common_layer_interface import CliFile
from edge.tasks.layer.cad.masks import MASK_PARTS, MaskSurvey, read_mask
from edge.tasks.layer.cad.outlines import PartMap, draw_sections
from edge.tasks.layer.cad.registration import Registration
from edge.tasks.layer.cad.stl import StlFile

_READERS: dict[str, type[CliFile | StlFile]] = {".cli": CliFile, ".stl": StlFile}


class BuildGeometry:
    """Reads its files when first asked, and again when they change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._solids: dict[tuple[Path, int, int], CliFile | StlFile] = {}
        self._files: list[Path] = []
        self._masks: dict[int | None, list[Path]] = {}
        self._survey = MaskSurvey()
        self._listed_at: int | None = None

    def parts(self, layer: int, registration: Registration) -> PartMap:
        try:
            self._list(again=bool(self._masks) and layer not in self._masks)
            if self._masks:
                self._survey.go_on()
                return self._read_mask(layer, registration)
            stamps = [(f, (s := f.stat()).st_mtime_ns, s.st_size) for f in self._files]
            self._solids = {
                stamp: self._solids.get(stamp) or _READERS[stamp[0].suffix.lower()](stamp[0])
                for stamp in stamps
            }
            middle = registration.height_mm(layer) - registration.layer_um / 2000
            if middle > (top := max(solid.top_mm for solid in self._solids.values())) + 1:
                raise FlawboxError(
                    f"{self._path}: ends at {top:g} mm, but layer {layer} lies at {middle:g} mm; "
                    "check the geometry, layer_um and first_layer"
                )
            sections = [s for solid in self._solids.values() for s in solid.sections(middle)]
        except OSError as error:
            raise FlawboxError(f"{error.filename or self._path}: {error.strerror}") from error
        parts = draw_sections(sections, registration)
        if any(len(section.outline) for section in sections) and not parts.numbers.any():
            raise FlawboxError(f"{self._path}: lies outside the frame; check the registration")
        return parts

    def extent(self, registration: Registration) -> tuple[int, int]:
        """The first and last layer, as of the latest call of `parts`."""
        first = registration.first_layer
        if numbers := [n for n in self._masks if n is not None and n >= first]:
            return min(numbers) - (min(numbers) - first) % registration.layer_step, max(numbers)
        top = max((solid.top_mm for solid in self._solids.values()), default=0)
        return first, registration.last_layer(top)

    def part_names(self) -> set[str]:
        """Those of any layer, as of the latest call of `parts`."""
        return self._survey.names().union(*(solid.part_names for solid in self._solids.values()))

    def _list(self, again: bool) -> None:
        changed_at = self._path.stat().st_mtime_ns
        if changed_at == self._listed_at and not again:
            return
        files = list(self._path.iterdir()) if self._path.is_dir() else [self._path]
        self._files = sorted(
            (f for f in files if f.suffix.lower() in _READERS and not f.name.startswith(".")),
            key=natural_order,
        )
        self._masks = {}
        for file in [] if self._files else filter(is_image_name, files):
            self._masks.setdefault(layer_number(file.stem), []).append(file)
        if not self._files and not self._masks:
            raise FlawboxError(f"{self._path}: not CLI, STL, or a folder of them or of PNG masks")
        numbers = sorted(number for number in self._masks if number is not None)
        self._survey.cover([self._masks[number][0] for number in numbers])
        self._listed_at = changed_at

    def _read_mask(self, layer: int, registration: Registration) -> PartMap:
        paths = self._masks.get(layer, [])
        if len(paths) != 1:
            raise FlawboxError(f"{self._path}: holds {len(paths) or 'no'} masks for layer {layer}")
        numbers = read_mask(paths[0])
        height, width = numbers.shape
        if scale := registration.mask_mm_per_pixel:
            to_machine = [[scale, 0, scale / 2], [0, -scale, (height - 0.5) * scale], [0, 0, 1]]
            matrix = registration.matrix() @ to_machine
            numbers = cv2.warpAffine(numbers, matrix, registration.size, flags=cv2.INTER_NEAREST)
        elif (width, height) != registration.size:
            if not math.isclose(width / height, np.divide(*registration.size), rel_tol=0.005):
                raise FlawboxError(
                    f"{paths[0]}: {width}x{height} is not the frame's shape; "
                    "register it with --mask-mm-per-pixel"
                )
            numbers = cv2.resize(numbers, registration.size, interpolation=cv2.INTER_NEAREST_EXACT)
        return PartMap(numbers, MASK_PARTS)
