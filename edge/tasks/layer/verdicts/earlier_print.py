"""Finds the layers that were counted as one print's, but may be of an earlier one."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from edge.tasks.layer.stops import restarts

# A print that took twice this long to reach a layer cannot be started again and reach it so soon.
_RETAKE_S = 600
_OTHER_JOB = 3  # this many results of other builds in a row are no stray files


class Sighting(NamedTuple):
    """One result of a layer."""

    order: int
    place: int  # the layer, counted from 0
    seen_at: float
    written_at: float | None
    inspected: bool
    lacks_partner: bool

    @property
    def made_at(self) -> float:
        """A backlog is seen all at once, so the file's own time counts where there is one."""
        return self.seen_at if self.written_at is None else self.written_at


def maybe_of_another_print(sightings: Sequence[Sighting], ended_at: Sequence[int]) -> set[int]:
    """The places that were last seen before a second print may have begun.

    `ended_at` holds the orders after which the print was declared over.
    """
    in_order, firsts, times = sorted(sightings), dict[int, Sighting](), []
    for one in in_order:
        if one.place not in firsts and one.written_at is not None:
            times.append((one.written_at, one.place))
            if one.lacks_partner:  # which may have been written before a stop
                times.append((one.written_at, one.place - 1))
        if one.inspected:
            firsts.setdefault(one.place, one)
    lasts = {one.place: one for one in in_order if one.inspected}
    joined = max(_joins(in_order, firsts), default=0)
    ends, newest = set(), -math.inf
    for one, following in pairwise(in_order):
        newest = max(newest, -math.inf if one.written_at is None else one.written_at)
        is_left = following.order - one.order > _OTHER_JOB
        if is_left or any(one.order <= end < following.order for end in ended_at):
            ends.add(newest)
    if begun := restarts(times, ends=ends):
        # What came before those is in doubt too, since the printer's clock may have gone back.
        older = (x for x in lasts.values() if x.written_at is not None and x.written_at < begun[-1])
        joined = max([joined, *(one.order + 1 for one in older)])
    return {place for place, last in lasts.items() if last.order < joined}


def _joins(in_order: list[Sighting], firsts: dict[int, Sighting]) -> list[int]:
    """Where layers came again, if others of the same print may have been taken for new ones.

    Those are the layers that followed, and a late one that came just before.
    """
    joins, top, newest = [], 0, max((one.order for one in firsts.values()), default=0)
    began = min((one.made_at for one in firsts.values()), default=0)
    for before, one in pairwise(in_order):
        first, top = firsts.get(one.place, one), max(top, before.place)
        delay = max(one.seen_at - first.seen_at, abs(one.made_at - first.made_at))
        if one.order <= first.order or delay < _RETAKE_S < (first.made_at - began) / 2:
            continue
        order = one.order
        if one.lacks_partner and one.written_at:  # it has waited, while later layers went on
            later = (x.order for x in firsts.values() if (x.written_at or 0) > one.written_at)
            order = min([order, *later])
        follows_late = before is firsts.get(before.place) and before.place < one.place <= top
        if order <= newest or follows_late:
            joins.append(order)
    return joins
