"""Finds where the files' own times leave room for a build to have been started again."""

from collections.abc import Container, Iterable
from itertools import pairwise
from statistics import median

SAME_PRINT_S = 3600  # a pause within one print can be this long, whatever its pace
QUICKEST_RESTART_S = 60
_FEWEST_LAYER_TIMES = 3  # which a stop lasts, so that files that overtake each other make none


def restarts(
    written: Iterable[tuple[float, int]], step: int = 1, ends: Container[float] = ()
) -> list[float]:
    """From files' times and layers, the times of those that may be the first of another print.

    That takes a stop that is long enough to print up to the file's layer again at twice the pace.
    `ends` are the times of files after which the print seemed to be over.
    """
    files, firsts = sorted(written), dict[int, float]()
    for at, layer in files:
        firsts.setdefault(layer, at)
    rises = [
        (firsts[high] - firsts[low]) / (high - low)
        for low, high in pairwise(sorted(firsts))
        if firsts[high] >= firsts[low]
    ]
    # Among only a few layers, the stop itself would be taken for the pace.
    pace = median(rises) if len(rises) > 2 else 0
    found, top, lowest = [], 0, min(firsts, default=0)
    for (before, previous), (at, layer) in pairwise(files):
        top = max(top, previous)
        stop = at - before - pace * max(layer - top, 0)
        is_behind = layer < top or (layer == top and pace > 0)
        least = QUICKEST_RESTART_S if is_behind or before in ends else SAME_PRINT_S
        if stop > max(least, pace * max(layer - lowest, _FEWEST_LAYER_TIMES * step) / 2):
            found.append(at)
            top = layer
    return found
