"""Renders a build's page."""

import base64
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edge.base.result import Result
from edge.bundle.manifest import DEMO_NOTICE
from edge.imaging.images import Image, encode_image, natural_order
from edge.imaging.inspection import Inspection
from edge.imaging.overlay import class_colour, draw_overlay, shrink
from edge.tools.report import chart
from edge.tools.report.summary import BuildSummary
from edge.tools.templates import render

Pictures = Callable[[Result], Inspection]  # with as much of picture and mask as still exists

_PICTURE_SIDE = 900
_MOST_ERRORS = 100
_BLANK_GREY = 70


def render_page(summary: BuildSummary, pictures: Pictures, demo: bool, volume_note: str) -> str:
    filters = {
        "colour": lambda name: "#{:02x}{:02x}{:02x}".format(*class_colour(name)),
        "amount": lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}",
    }
    results = [*summary.layers.values(), *summary.unnumbered]
    times = [result.captured_at for result in results]
    values = {
        "build": summary,
        "demo_notice": DEMO_NOTICE if demo else None,
        "volume_note": volume_note,
        "footprints": summary.plate.footprints,
        "plate": _plate(summary, pictures),
        "counts": summary.counts(),
        "models": sorted({result.model for result in results if result.model}),
        "period": [f"{time:%Y-%m-%d %H:%M}" for time in (min(times), max(times))],
        "unit": "mm²" if summary.in_mm else "px",
        "chart": chart.Chart(summary),
        "view_box": f"0 0 {chart.WIDTH} {chart.HEIGHT}",
        "by_verdict": {
            verdict: [n for n, result in summary.layers.items() if result.verdict == verdict]
            for verdict in ("fail", "error")
        },
        "parts": sorted(summary.parts, key=natural_order),
        "worst": [(result, *_figure(result, pictures(result))) for result in summary.worst()],
        "uninspected": summary.uninspected(),
        "most_errors": _MOST_ERRORS,
    }
    return render("report/page.html", filters, values)


def _figure(result: Result, inspection: Inspection) -> tuple[str | None, bool]:
    """The overlay as a data address, and whether the camera's image lies under it."""
    if inspection.cells is None:
        return None, False
    names = {total.mask_value: name for name, total in result.totals.items()}
    # Only defects are tinted, in places of their own, whatever numbers the model gives them.
    table = np.zeros(256, np.uint8)
    table[[value or 0 for value in names]] = range(1, len(names) + 1)
    has_image = inspection.picture is not None
    blank = np.full(inspection.cells.shape, _BLANK_GREY, np.uint8)
    shown = replace(
        inspection,
        cells=table[inspection.cells],
        picture=inspection.picture if has_image else blank,
    )
    return _address(draw_overlay(shown, ["", *names.values()], _PICTURE_SIDE)), has_image


def _plate(summary: BuildSummary, pictures: Pictures) -> str | None:
    layer = summary.plate.fullest
    picture = pictures(layer).picture if layer else None
    return None if picture is None else _address(shrink(picture, _PICTURE_SIDE))


def _address(picture: Image) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode_image(picture, '.jpg')).decode()}"
