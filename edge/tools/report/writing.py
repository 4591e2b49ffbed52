"""Gives each build's page, volume and part verdicts files of their own."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from edge.base.errors import FlawboxError
from edge.base.files import write_atomically
from edge.base.result import Result
from edge.tools.report.page import Pictures, render_page
from edge.tools.report.summary import BuildSummary
from edge.tools.report.volume import Masks, why_no_volume, write_volume


@dataclass(frozen=True)
class ReportedBuild:
    """One print, and the way to its pictures."""

    name: str
    results: Iterable[Result]  # read once, before any picture or mask
    pictures: Pictures
    masks: Masks = lambda _: None
    demo: bool = False  # a demo model judged some of it
    mm_per_pixel: float | None = None
    ended_at: Sequence[int] = ()  # each `seq` after which the box declared it over


def write_reports(
    builds: Iterable[ReportedBuild], out: Path, layer_um: float | None, layer_step: int = 1
) -> int:
    """`out` is a folder or, for one build, a file. Returns how many pages it wrote."""
    taken: set[str] = set()
    for build in builds:
        summary = BuildSummary(
            build.name, build.results, layer_um, layer_step, build.mm_per_pixel, build.ended_at
        )
        if not (summary.layers or summary.unnumbered):
            continue
        stem = re.sub(r"[^\w.-]+", "_", build.name).strip("._")[:60] or "build"
        stems = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        stem = next(stem for stem in stems if stem.casefold() not in taken)
        one_file = out.suffix.lower() in (".html", ".htm")
        if one_file and taken:
            raise FlawboxError(f"{out}: holds only the first build; give --build, or a folder")
        taken.add(stem.casefold())
        path = out if one_file else out / f"{stem}.html"
        if summary.step_warning:
            print(f"flawbox: {build.name}: {summary.step_warning}", file=sys.stderr)
        volume, lack = path.with_suffix(".nrrd"), why_no_volume(summary)
        volume_note = f"No volume was written: {lack}." if lack else f"Volume: {volume.name}."
        page = render_page(summary, build.pictures, build.demo, volume_note)
        write_atomically(path, page.encode(errors="replace"))
        print(path)
        if lack:
            volume.unlink(missing_ok=True)  # an earlier run's would pass for this one's
        else:
            write_volume(summary, build.masks, volume)
        if summary.part_verdicts:
            verdicts = summary.part_verdicts.model_dump_json(by_alias=True, indent=1)
            write_atomically(path.with_suffix(".parts.json"), verdicts.encode())
        else:
            path.with_suffix(".parts.json").unlink(missing_ok=True)
    return len(taken)
