"""Runs jobs through an inspector, while threads decode the next images and write the last."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from edge.batch.jobs import MASK_ENDING, OVERLAY_ENDING, Job, output_names
from edge.errors import FlawboxError
from edge.images import read_image, write_image
from edge.inspection import Frame, Inspection
from edge.inspector import Inspector
from edge.judging import Adjustments
from edge.overlay import draw_overlay
from edge.parallel import map_ahead, usable_cores
from edge.result import Result

_MOST_DECODERS = 4  # each holds a frame


def inspect_jobs(
    inspector: Inspector, adjustments: Adjustments, jobs: Sequence[Job]
) -> Iterator[tuple[Result, Inspection]]:
    paths = (path for job in jobs for path in job.images.values())
    frames = map_ahead(_read, paths, min(usable_cores(), _MOST_DECODERS))
    build = None
    for job in jobs:
        if adjustments.cad and job.build != build:
            inspector.adjust(adjustments.for_build(build := job.build))
        inspection = _inspect(inspector, job, {name: next(frames) for name in job.images})
        inspection = replace(inspection, reason=_printable(inspection.reason))
        identity = {"part_id": _printable(job.name), "build": _printable(job.build)}
        yield (
            Result.of(inspection, **identity, layer=job.layer, model=inspector.bundle.id),
            inspection,
        )


def write_pictures(
    outcomes: Iterator[tuple[Result, Inspection]],
    jobs: Sequence[Job],
    classes: list[str],
    out: Path,
) -> Iterator[Result]:
    """Each result, once its mask and overlay are in `out`."""

    def write(named: tuple[Path, tuple[Result, Inspection]]) -> Result:
        name, (result, inspection) = named
        mask, overlay = (out / f"{name}{ending}" for ending in (MASK_ENDING, OVERLAY_ENDING))
        if inspection.mask_png is None:  # an earlier run's pictures would pass for this one's
            mask.unlink(missing_ok=True)
            overlay.unlink(missing_ok=True)
        else:
            write_image(overlay, draw_overlay(inspection, classes))
            mask.write_bytes(inspection.mask_png)
        return result

    out.mkdir(parents=True, exist_ok=True)
    return map_ahead(write, zip(output_names(jobs), outcomes, strict=True), threads=1)


def _read(path: Path) -> Frame | str:
    try:
        return Frame(read_image(path), str(path))
    except FlawboxError as error:
        return str(error)


def _inspect(inspector: Inspector, job: Job, read: dict[str, Frame | str]) -> Inspection:
    if problem := job.problem or "; ".join(f for f in read.values() if isinstance(f, str)):
        return Inspection.error(problem)
    return inspector.inspect({n: f for n, f in read.items() if isinstance(f, Frame)}, job.layer)


def _printable(text: str | None) -> str | None:
    """A file name need not be UTF-8, but JSON must."""
    return text and text.encode(errors="replace").decode()
