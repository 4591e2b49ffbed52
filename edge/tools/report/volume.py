"""A build's classes as an NRRD volume in millimetres, written one layer at a time."""

import gzip
import io
import math
from collections.abc import Callable
from pathlib import Path

import cv2
import nrrd
import numpy as np

from edge.base.classes import PART, POWDER, UNLABELLED, by_severity
from edge.base.files import replacing
from edge.base.result import Result
from edge.imaging.overlay import class_colour
from edge.tools.report.summary import BuildSummary

# A layer's mask and the names of its values; None where it is no longer there.
Masks = Callable[[Result], tuple[np.ndarray, list[str]] | None]

MOST_VOXELS = 1 << 30  # what a viewer on a workstation still opens
MOST_LAYERS = 100_000


def why_no_volume(summary: BuildSummary) -> str | None:
    if not summary.size:
        return "no layer was inspected"
    if summary.to_machine() is None:
        return "the scale is unknown; give --cad, --mm-per-pixel or a calibration"
    if summary.height_mm(0) is None:
        return "the layers' thickness is unknown; give --cad or --layer-um"
    if summary.step_warning or len(summary.span) > MOST_LAYERS:
        return "the layers' numbers do not fit --layer-step"
    return None


def write_volume(summary: BuildSummary, masks: Masks, path: Path) -> None:
    """Where pixels must be merged to keep it small enough, the most severe class stays."""
    assert summary.size
    width, height = summary.size
    merged = math.ceil(math.sqrt(width * height * len(summary.span) / MOST_VOXELS))
    shape = math.ceil(height / merged), math.ceil(width / merged)
    names = [POWDER, PART, *by_severity(summary.classes)]
    unseen = np.full(shape, UNLABELLED, np.uint8)

    def slice_of(result: Result | None) -> np.ndarray:
        found = masks(result) if result and result.size == summary.size else None
        if not found:
            return unseen
        table = np.zeros(256, np.uint8)
        table[: len(found[1])] = [names.index(n) if n in names else 0 for n in found[1]]
        worst = cv2.dilate(cv2.LUT(found[0], table), np.ones((merged, merged)), anchor=(0, 0))
        return worst[::merged, ::merged]

    with replacing(path) as draft, draft.open("wb") as file:
        file.write(_header(summary, shape, merged, names))
        with gzip.GzipFile("", "wb", 1, file) as voxels:
            for layer in summary.span:
                voxels.write(slice_of(summary.layers.get(layer)).tobytes())


def _header(summary: BuildSummary, shape: tuple[int, int], merged: int, names: list[str]) -> bytes:
    to_machine, first = summary.to_machine(), summary.span.start
    top, bottom = summary.height_mm(first), summary.height_mm(first - summary.step)
    assert to_machine is not None and top is not None and bottom is not None
    axes = [*((*merged * to_machine[:, axis], 0) for axis in (0, 1)), (0, 0, top - bottom)]
    origin = (*to_machine @ ((merged - 1) / 2, (merged - 1) / 2, 1), (top + bottom) / 2)
    header = {
        "space": "left-posterior-superior",  # what ITK, Slicer and ParaView read unchanged
        "space directions": np.round(axes, 9) + 0,
        "space origin": np.round(origin, 9) + 0,
        "space units": ["mm"] * 3,
        "kinds": ["domain"] * 3,
        "encoding": "gzip",
    }
    # 3D Slicer takes its segments' names and colours from these.
    for index, (value, name) in enumerate([*enumerate(names), (UNLABELLED, "not_inspected")][1:]):
        colour = " ".join(f"{part / 255:.3f}" for part in class_colour(name))
        title = name.encode("ascii", "backslashreplace").decode()
        fields = {"ID": title, "Name": title, "LabelValue": value, "Layer": 0, "Color": colour}
        header |= {f"Segment{index}_{key}": text for key, text in fields.items()}
    # pynrrd copies its whole array into memory, so it gets one without layers, which we then count.
    nrrd.write(empty := io.BytesIO(), np.empty((0, *shape), np.uint8), header, index_order="C")
    sizes = b"sizes: %d %d " % shape[::-1]
    text = empty.getvalue().partition(b"\n\n")[0] + b"\n\n"
    return text.replace(sizes + b"0", sizes + b"%d" % len(summary.span))
