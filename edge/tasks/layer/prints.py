"""Tells a new print of a build from late or repeated layers of the last one."""

from collections.abc import Iterable, Sequence

from edge.base.reasons import Reason
from edge.base.result import Result
from edge.tasks.layer.stops import QUICKEST_RESTART_S

_FIRST_LAYERS = 3  # a print whose first image was lost still shows within these
_REPEATED_RUN = 3  # higher layers that come again, one soon after the other, are no corrections
# If the box first saw a print above this layer, a layer from its start is not a late file.
_JOINED_LATE = 100
_INCOMPLETE = {Reason.MISSING_IMAGE, Reason.MISSING_LAYER, Reason.MISSING_LAYERS, Reason.REPLACED}


class Print:
    """How far one print has got.

    A layer that comes again may be a corrected file, so it is provisional. Two of the first layers
    confirm a new print, and so does a run of higher ones, where its start was lost. A layer above
    the last one shows that the old print goes on.
    """

    def __init__(self, number: int, step: int, adopts: Sequence[str] = ()) -> None:
        self.number, self.adopts, self._step = number, adopts, step
        self.first: int | None = None
        self.last: int | None = None
        self.whole: set[int] = set()  # layers of which every image has come
        self.provisional: dict[int, list[str]] = {}  # the ids of their results, by layer
        self._answered: dict[int, bool] = {}  # of those: whether each was whole
        self._late: dict[int, Sequence[str]] = {}  # the latest layers, if they filled gaps
        self._top_written = self._late_written = 0.0  # by the files' own times, where known

    @classmethod
    def replayed(cls, results: Sequence[Result], step: int) -> "Print":
        """As it was when the last of its stored results was made."""
        past = cls(next((result.print_number or 1 for result in results), 1), step)
        for result in results:
            if result.layer is not None:
                written_at = result.written_at.timestamp() if result.written_at else 0
                if past.starts_again(result.layer):
                    past.suspect(result.layer, [result.id], written_at)
                uninspected = result.verdict == "error" and not result.reason_code  # format 1
                whole = not (uninspected or result.reason_code in _INCOMPLETE)
                past.note(result.layer, whole, [result.id], written_at)
        return past

    def is_early(self, layer: int) -> bool:
        return layer < (self.first or self._step) + _FIRST_LAYERS * self._step

    def starts_again(self, layer: int) -> bool:
        if self.first is None or layer in self.provisional:
            return self.first is not None
        far_below = layer <= _FIRST_LAYERS * self._step < self.first - _JOINED_LATE * self._step
        return far_below or layer in self.whole

    def suspect(self, layer: int, ids: Iterable[str], written_at: float) -> None:
        stop_before = max(self._late_written - self._top_written, QUICKEST_RESTART_S)
        if not self.provisional and written_at - self._late_written > stop_before:
            self._late = {}  # the longer stop came after them
        if layer not in self.provisional:
            run = [n for n in self.provisional if not self.is_early(n)]
            if run and not 0 < layer - max(run) <= _REPEATED_RUN * self._step:
                self.keep_corrections()
        self.provisional.setdefault(layer, []).extend(ids)

    def keep_corrections(self) -> None:
        """The higher layers that came again are this print's after all."""
        self._late = {}
        for layer in [n for n in self.provisional if not self.is_early(n)]:
            del self.provisional[layer]
            self._answered.pop(layer, None)

    @property
    def is_superseded(self) -> bool:
        early = sum(map(self.is_early, self.provisional))
        return early > 1 or len(self.provisional) - early >= _REPEATED_RUN

    def note(self, layer: int, whole: bool, ids: Sequence[str] = (), written_at: float = 0) -> None:
        """The layer has been handed on, and its result has one of these ids."""
        if layer in self.provisional:
            self._answered[layer] = whole
            return
        if self.last is None or layer > self.last:
            self.last = layer
            if whole:
                self.provisional, self._answered, self._late = {}, {}, {}
                self._top_written = written_at
        elif whole and written_at >= self._top_written:
            self._late[layer], self._late_written = ids, written_at
        self.first = layer if self.first is None else min(self.first, layer)
        if whole:
            self.whole.add(layer)

    def successor(self) -> "Print":
        """The next print, which begins with this one's provisional layers.

        So do the layers that seemed to be late, if they led up to those or lie among them.
        """
        moved, lowest = dict[int, Sequence[str]](self.provisional), min(self.provisional, default=0)
        for layer in sorted(self._late.keys() - moved.keys(), reverse=True):
            if lowest - _REPEATED_RUN * self._step <= layer < max(self.provisional, default=0):
                moved[layer], lowest = self._late[layer], min(layer, lowest)
        following = Print(
            self.number + 1, self._step, [one for ids in moved.values() for one in ids]
        )
        answered = dict.fromkeys(moved.keys() - self.provisional.keys(), True) | self._answered
        for layer, whole in sorted(answered.items()):
            following.note(layer, whole)
        return following
