"""Builds that are inspected for the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.result import Result
from edge.imaging.images import decode_image
from edge.imaging.inspection import Inspection
from edge.inspector.parts import PartInspector
from edge.tasks.assembling import WholePart
from edge.tools.batch.running import inspect_parts
from edge.tools.report.writing import ReportedBuild


def inspect_builds(
    inspector: PartInspector, parts: Sequence[WholePart], wanted: str | None
) -> Iterator[ReportedBuild]:
    if stray := next((part for part in parts if part.build is None), None):
        origin = inspector.first.bundle.origin
        raise stray.problem or FlawboxError(f"{origin}: is for boards; reports are for builds")

    def pictures(own: list[WholePart], places: dict[str, int], result: Result) -> Inspection:
        """Inspecting the worst few again is cheaper than keeping every layer's picture."""
        kept: dict[int, Inspection] = {}
        list(inspect_parts(inspector, [own[places[result.id]]], kept.__setitem__))
        return kept[0]

    for (_, name), group in groupby(parts, lambda part: (part.folder, part.build or "")):
        if wanted in (None, name):
            own = _numbered(list(group))
            with TemporaryDirectory() as folder:  # a tall build's masks do not fit in memory
                outcomes = inspect_parts(inspector, own, partial(_keep_mask, Path(folder)))
                places: dict[str, int] = {}
                judge = inspector.first.judge
                yield ReportedBuild(
                    name,
                    _noting_places(outcomes, places),
                    partial(pictures, own, places),
                    partial(_kept_mask, Path(folder), places, judge.classes),
                    inspector.first.manifest.demo,
                    inspector.first.mm_per_pixel,
                )


def _noting_places(results: Iterator[Result], places: dict[str, int]) -> Iterator[Result]:
    for index, result in enumerate(results):
        places[result.id] = index
        yield result


def _keep_mask(folder: Path, index: int, inspection: Inspection) -> None:
    if inspection.mask_png:
        (folder / f"{index}.png").write_bytes(inspection.mask_png)


def _kept_mask(
    folder: Path, places: dict[str, int], classes: list[str], result: Result
) -> tuple[np.ndarray, list[str]] | None:
    path = folder / f"{places[result.id]}.png"
    return (decode_image(path.read_bytes(), str(path)), classes) if path.exists() else None


def _numbered(parts: list[WholePart]) -> list[WholePart]:
    """Where names do not tell the layers apart, their order does."""
    if any(part.layer is not None for part in parts):
        return parts
    return [replace(part, layer=number) for number, part in enumerate(parts, 1)]
