"""Runs parts through an inspector, several at a time, so that no core waits for another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from edge.base.allocator import keep_freed_memory
from edge.base.errors import FlawboxError
from edge.base.folders import printable
from edge.base.parallel import map_ahead, usable_cores
from edge.base.result import Result
from edge.imaging.inspection import Frame, Inspection
from edge.inspector.parts import PartInspector
from edge.tasks.assembling import WholePart

_MOST_AT_ONCE = 4  # each holds its frames


def inspect_parts(
    inspector: PartInspector,
    parts: Sequence[WholePart],
    use: Callable[[int, Inspection], None] | None = None,
) -> Iterator[Result]:
    """`use` gets each part's index and pictures, on any thread, before its result is given."""
    keep_freed_memory()
    bundle, threads = inspector.first.bundle, min(usable_cores(), _MOST_AT_ONCE)

    def inspect(index: int) -> tuple[WholePart, Inspection]:
        inspection = _inspect(inspector, parts[index])
        if use:
            use(index, inspection)
        return parts[index], _without_pictures(inspection)

    # One build at a time, since the inspector holds the CAD of one.
    for _, indices in groupby(range(len(parts)), lambda index: parts[index].build):
        for part, inspection in map_ahead(inspect, indices, threads):
            reason = inspection.reason and printable(inspection.reason)
            yield replace(inspection, reason=reason).result(
                part_id=part.name and printable(part.name),
                build=part.build and printable(part.build),
                layer=part.layer,
                written_at=part.written_at,
                product=bundle.manifest.name,
                model=bundle.id,
            )


def _without_pictures(inspection: Inspection) -> Inspection:
    sides = {name: _without_pictures(side) for name, side in inspection.sides.items()}
    return replace(inspection, picture=None, cells=None, scores=None, sides=sides)


def _inspect(inspector: PartInspector, part: WholePart) -> Inspection:
    if part.problem:
        return Inspection.error(part.problem)
    read = {name: _read(piece.path) for name, piece in part.images.items()}
    if faults := [fault for fault in read.values() if isinstance(fault, FlawboxError)]:
        return Inspection.error(faults[0] if len(faults) == 1 else "; ".join(map(str, faults)))
    whole = {name: frame for name, frame in read.items() if isinstance(frame, Frame)}
    return inspector.inspect(whole, part.build, part.layer)


def _read(path: Path) -> Frame | FlawboxError:
    try:
        return Frame.read(path)
    except FlawboxError as error:
        return error.with_traceback(None)
