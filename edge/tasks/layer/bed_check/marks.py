"""Turns one image's departures into marked regions, named by their shape where that tells."""

from collections.abc import Mapping

import cv2
import numpy as np

from edge.base.classes import ANOMALY
from edge.tasks.layer.bed_check.views import ACROSS, DOWN, PATCH, SPOT, Departures, UsualBed, grown

SHORT_FEED = "incomplete_spreading"
# From least to most severe. In a map of marks each is its place here, counted from 1.
MARKS = (ANOMALY, "recoater_streaking", SHORT_FEED, "super_elevation")
OTHER, STREAK, BARE, RAISED = range(1, len(MARKS) + 1)

_EDGE_OF_MARK = 0.7  # a mark spreads from its peak down to this share of the level
_WIDEST_STREAK = 10  # cells
_SHORTEST_STREAK = 0.2  # of the frame
_RIPPLE = 5  # cells; lines closer than this are ripples, not streaks
_LEAST_BARE = 0.003  # of the frame
_RIM = 3  # cells; a bare patch lies along the rim for most of its width
_DEEPEST_WEDGE = 2 * _WIDEST_STREAK  # cells from the rim, on average
_GLINT = 0.15  # contrast


def mark(
    departures: Departures, usual: UsualBed, levels: Mapping[str, float], parts: np.ndarray | None
) -> np.ndarray:
    """`parts` is 1 where the fusion image shows metal; None where there is no such image."""
    marks = np.zeros_like(usual.inside)
    over = {
        view: _over(strength, levels[view])
        for view, strength in departures.strengths.items()
        if strength.max() > levels[view]
    }
    if not over:
        return marks
    blobs = over.get(SPOT, marks) | over.get(PATCH, marks)
    wide = cv2.morphologyEx(blobs, cv2.MORPH_OPEN, np.ones((_WIDEST_STREAK + 1,) * 2, np.uint8))
    beside_wide, streaks = grown(wide, 3), marks.copy()
    for view in over.keys() & (ACROSS, DOWN):
        lines = over[view] & (1 - beside_wide)
        marks |= lines
        streaks |= _streaks(lines, view, departures.strengths[SPOT] / levels[SPOT])
    streaks = (marks | blobs) & grown(streaks, 2) & (1 - beside_wide)
    marks = np.maximum(marks | blobs, streaks * np.uint8(STREAK))
    if not usual.part_sign:
        core = cv2.erode(usual.inside, np.ones((2 * _RIM + 1,) * 2, np.uint8), borderValue=(0,))
        _name_blobs(marks, blobs & (1 - streaks), wide, departures.contrast, core == 0, parts)
        if wide.any():
            _name_wedges(marks, wide, core == 0)
    return marks


def numbered(cells: np.ndarray) -> tuple[int, np.ndarray]:
    """How many regions there are, the unmarked one included, and each cell's."""
    return cv2.connectedComponents(cells)


def _over(strength: np.ndarray, level: float) -> np.ndarray:
    count, regions = numbered((strength > _EDGE_OF_MARK * level).view(np.uint8))
    has_peak = np.zeros(count, np.uint8)
    has_peak[regions[strength > level]] = 1
    return has_peak.take(regions)


def _streaks(lines: np.ndarray, view: str, spots: np.ndarray) -> np.ndarray:
    """The lines that are long and thin. Where one crosses a part or fades, it has a gap."""
    axis = int(view == DOWN)
    bridge = np.ones((_RIPPLE, lines.shape[1 - axis] // 8 | 1), np.uint8)
    joined = cv2.morphologyEx(lines, cv2.MORPH_CLOSE, bridge.T if axis else bridge)
    _, regions, stats, _ = cv2.connectedComponentsWithStats(joined)
    lengths, areas = stats[:, cv2.CC_STAT_WIDTH + axis], stats[:, cv2.CC_STAT_AREA]
    long = lengths >= _SHORTEST_STREAK * lines.shape[1 - axis]
    is_streak = long & (areas <= _WIDEST_STREAK * lengths)
    for region in np.flatnonzero(is_streak[1:]) + 1:
        x, y, width, height, _ = stats[region]
        box = np.s_[y : y + height, x : x + width]
        faint, strong = np.quantile((spots[box] * (regions[box] == region)).max(axis), (0.25, 0.85))
        is_streak[region] = strong < max(1, 3 * faint)  # else a row of things, such as raised parts
    return lines & is_streak[regions]


def _name_blobs(
    marks: np.ndarray,
    blobs: np.ndarray,
    wide: np.ndarray,
    contrast: np.ndarray,
    at_rim: np.ndarray,
    parts: np.ndarray | None,
) -> None:
    """Powder runs out towards an edge of the bed. Metal that stays uncovered glints."""
    count, regions = numbered(blobs)
    marked = blobs > 0
    owners = regions[marked]

    def cells(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(owners, chosen[marked], count)

    areas = np.bincount(owners, minlength=count)
    bare = (cells(at_rim) > _RIM * 0.7 * np.sqrt(areas)) & (cells(wide) >= _LEAST_BARE * marks.size)
    raised = cells(contrast > _GLINT) > areas / 3
    if parts is not None:
        raised &= cells(grown(parts, 2)) > areas / 2
        bare &= ~raised
    marks[marked] = np.select([bare, raised], [BARE, RAISED], OTHER)[owners]


def _name_wedges(marks: np.ndarray, wide: np.ndarray, at_rim: np.ndarray) -> None:
    """A slight short feed is a thin wedge along the rim, whose ends alone look like streaks."""
    marked = (marks > 0) & (marks != RAISED)
    owners = numbered(marked.view(np.uint8))[1][marked]
    areas, on_rim, thick = (np.bincount(owners, cells[marked]) for cells in (marked, at_rim, wide))
    is_wedge = (thick > 0) & (areas >= _LEAST_BARE * marks.size)
    is_wedge &= areas <= _DEEPEST_WEDGE * on_rim / _RIM
    marks[marked] = np.where(is_wedge[owners], BARE, marks[marked])
