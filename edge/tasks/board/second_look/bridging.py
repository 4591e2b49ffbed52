"""Shows in the heat map how the pieces of a long or broad defect belong together."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.imaging.spots import Peak

_SHARE = 0.5  # of a dip's depth; filled wholly, it would blur the outlines of defects close by
_REACH = 2  # gaps to each side of a peak


def bridge(
    scores: np.ndarray, judged: np.ndarray, peaks: Sequence[Peak], gap: int, ceiling: float
) -> None:
    """Lifts the dips in `scores`, up to `gap` cells wide, around each peak.

    None rises above `ceiling`, or separate defects would merge and be counted as one. Cells that
    are minus infinity in `judged` neither rise nor lift others.
    """
    kernel, lifts = np.ones((gap | 1, gap | 1), np.uint8), []
    for peak in peaks:
        near, around = (
            tuple(slice(max(at - reach, 0), at + reach + 1) for at in (peak.row, peak.column))
            for reach in (_REACH * gap, (_REACH + 1) * gap)
        )
        own = np.where(np.isfinite(judged[around]), scores[around], -np.inf)
        lifted = (1 - _SHARE) * own + _SHARE * cv2.morphologyEx(own, cv2.MORPH_CLOSE, kernel)
        inner = (
            slice(n.start - a.start, n.stop - a.start) for n, a in zip(near, around, strict=True)
        )
        lifts.append((near, np.minimum(lifted[tuple(inner)], ceiling)))
    for near, lifted in lifts:
        np.maximum(scores[near], lifted, out=scores[near])
