"""The report's charts, as SVG."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from export.metrics import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GOOD, _DEFECTIVE = "#2878b5", "#d9382e"


def curve_chart(title: str, curve: Curve, across: str, up: str, limit: float = 1) -> bytes:
    axes = _axes(f"{title}, area {curve.area(limit):.3f}", across, up)
    axes.plot(curve.false_positive_rate, curve.found, color=_GOOD)
    axes.set(xlim=(-0.01 * limit, limit), ylim=(0, 1.01))
    return _svg(axes)


def score_histogram(good: Sequence[float], defective: Sequence[float]) -> bytes:
    """Scores are in shares of the threshold."""
    axes = _axes("Scores", "Score / threshold", "Parts")
    bins = np.histogram_bin_edges([*good, *defective, 1], 40).tolist()
    axes.hist(good, bins, color=_GOOD, alpha=0.7, label="good")
    axes.hist(defective, bins, color=_DEFECTIVE, alpha=0.6, label="defective")
    axes.axvline(1, color="black", linestyle="--", label="threshold")
    axes.legend(frameon=False)
    return _svg(axes)


def _axes(title: str, across: str, up: str) -> "Axes":
    from matplotlib.figure import Figure  # slow to load, and needed only for --report

    axes = Figure((4.2, 3.4), layout="constrained").subplots()
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _svg(axes: "Axes") -> bytes:
    drawing = io.BytesIO()
    axes.figure.savefig(drawing, format="svg")  # type: ignore[union-attr]
    return drawing.getvalue()
