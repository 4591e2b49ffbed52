"""The printer view's requests: builds and their layers."""

from typing import Any

from edge.base.result import Result
from edge.box.box import Box
from edge.outputs.screen.journal import Change, Journal
from edge.outputs.screen.routing import Seq

# This many new layers in a row, at a printer's pace, mean that the build continues.
_GONE_ON, _LEAST_PRINTING_S = 3, 10


class Builds:
    """The stored builds, and which of them the printer is working on."""

    def __init__(self, box: Box, journal: Journal) -> None:
        self._box, self._journal = box, journal
        self._first_results: dict[str, Result] = {}

    def printing(self, recent: list[Result]) -> str | None:
        """The build that began last, so that a late file of an earlier one changes nothing."""
        newest, last = next(iter(self._beginnings()), None), recent[:_GONE_ON]
        titles = {one.build_title for one in last}
        if len(last) < _GONE_ON or len(titles) > 1 or (title := titles.pop()) in (None, newest):
            return newest
        history = self._box.history
        # Late files come all at once, or are older than the newest build's.
        is_printing = _made_at(last[0]) - _made_at(last[-1]) >= _LEAST_PRINTING_S and all(
            _made_at(last[-1]) > _made_at(one) for one in history.find(1, build=newest, brief=True)
        )
        is_at_top = last[0].layer == history.last_layers().get(title or "", -1)
        return title if is_printing and is_at_top else newest

    def overview(self) -> list[dict[str, Any]]:
        last_layers = self._box.history.last_layers()
        return [
            {"title": title, "began_at": first.captured_at, "last_layer": last_layers.get(title)}
            for title, first in self._beginnings().items()
        ]

    def begin(self, by: str) -> None:
        self._box.new_build()
        self._journal.record(Change(by=by, action="new_build"))

    def layers(self, build: str = "", after: Seq = 0) -> dict[str, Any]:
        layers, seq = [], after
        for result in self._box.history.each_layer(build, after):
            seq = max(seq, result.seq or 0)
            if result.layer is not None:
                layers.append(_areas(result))
        return {"layers": layers, "seq": seq, "ended": self._box.ended_builds.of_print(build)}

    def _beginnings(self) -> dict[str, Result]:
        """Each build's first result, the newest first."""
        history, known = self._box.history, self._first_results
        firsts = {title: known.get(title) or history.first_of(title) for title in history.builds()}
        self._first_results = found = {title: one for title, one in firsts.items() if one}
        return dict(sorted(found.items(), key=lambda item: -(item[1].seq or 0)))


def _made_at(result: Result) -> float:
    return (result.written_at or result.captured_at).timestamp()


def _areas(result: Result) -> dict[str, Any]:
    """One layer as the chart needs it."""
    totals = {name: total for name, total in result.totals.items() if total.area}
    in_mm2 = any(total.area_mm2 is not None for total in result.totals.values())
    return result.model_dump(include={"id", "layer", "verdict", "height_mm"}) | {
        "in_mm2": in_mm2,
        "areas": {name: total.area_mm2 if in_mm2 else total.area for name, total in totals.items()},
    }
