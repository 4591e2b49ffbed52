"""Finds the layers that were counted as one print's, but may be of an earlier one."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from edge.tasks.layer.stops import restarts

# A print that took twice this long to reach a layer cannot be started again and reach it so soon.
_RETAKE_S = 600


class Sighting(NamedTuple):
    """One inspection of a layer."""

    order: int
    place: int  # the layer, counted from 0
    seen_at: float
    written_at: float | None


def maybe_of_an_earlier_print(sightings: Sequence[Sighting]) -> set[int]:
    """The places that were last seen before a second print may have begun."""
    firsts: dict[int, Sighting] = {}
    in_order = sorted(sightings)
    for one in in_order:
        firsts.setdefault(one.place, one)
    joined = max(_joins(in_order, firsts), default=0)
    timed = {one.place: one.written_at for one in firsts.values() if one.written_at is not None}
    restarted = max(restarts((at, place) for place, at in timed.items()), default=None)
    return {
        place
        for place, last in {one.place: one for one in in_order}.items()
        if last.order < joined
        or (restarted is not None and last.written_at is not None and last.written_at < restarted)
    }


def _joins(in_order: list[Sighting], firsts: dict[int, Sighting]) -> list[int]:
    """Layers that came again, where others of the same print may have been taken for new ones.

    Those are the layers that followed, and a late one that came just before.
    """
    joins, top, newest = [], 0, max((one.order for one in firsts.values()), default=0)
    for before, one in pairwise(in_order):
        first, top = firsts[one.place], max(top, before.place)
        age = first.seen_at - in_order[0].seen_at
        if one is first or one.seen_at - first.seen_at < _RETAKE_S < age / 2:
            continue
        if one.order < newest or (
            before is firsts[before.place] and before.place < one.place <= top
        ):
            joins.append(one.order)
    return joins
