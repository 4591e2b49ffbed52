"""Notices that a print has ended, and commits the verdicts of its parts.

It works from the stored results, as the report does. So the two agree, a crash loses nothing,
and adding up thousands of layers delays no inspection.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from edge.base.events import Events
from edge.base.printed_parts import BuildVerdict, EndCause, EndedBuild
from edge.base.threads import Threads
from edge.store.database import StoreError
from edge.store.ended_builds import EndedBuilds, OpenPrint
from edge.store.outbox import Outbox
from edge.store.tickets import utc_now
from edge.tasks.registry import TASKS

_POLL_S = 0.5
_SETTLE_S = 2  # for layers that arrive out of order
_FIRST_LAYERS = 3  # any of which may begin the next print
_SEARCHED_LAYERS = 20  # how far back to look for a result with CAD, which errors lack


class BuildEnds:
    """A print ends at the CAD's last layer, by command, or after a long silence."""

    def __init__(
        self,
        silence_s: float,
        outbox: Outbox,
        threads: Threads,
        events: Events,
        is_busy: Callable[[], bool],
    ) -> None:
        self._silence_s, self._outbox, self._threads = silence_s, outbox, threads
        self._events, self._is_busy = events, is_busy
        self.store = EndedBuilds(outbox.database)
        self.latest: EndedBuild | None = None
        self._commanded: set[str] = set()
        self._quiet_since: dict[OpenPrint, float] = {}  # in running time
        self._is_at_top: dict[OpenPrint, bool] = {}

    def end_all(self) -> None:
        """Their layers that are still on their way count too."""
        self._commanded |= {one.title for one in self.store.open_prints()}

    def run(self) -> None:
        with suppress(StoreError):  # the ledger reports and mends the store
            self.latest = self.store.newest()
        while not self._threads.stopping.wait(_POLL_S):
            with suppress(StoreError):
                self._close_what_is_due()

    def _close_what_is_due(self) -> None:
        now, prints = time.monotonic(), self.store.open_prints()
        self._quiet_since = {one: self._quiet_since.get(one, now) for one in prints}
        self._is_at_top = {one: self._is_at_top[one] for one in prints if one in self._is_at_top}
        for one, since in self._quiet_since.items():
            if now - since >= _SETTLE_S and (cause := self._cause(one, now - since)):
                self._close(one, cause)

    def _cause(self, one: OpenPrint, quiet_s: float) -> EndCause | None:
        if one not in self._is_at_top:
            self._is_at_top[one] = self._has_just_reached_its_top(one)
        if self._is_at_top[one]:
            return "last_layer"
        if one.title in self._commanded and not self._is_busy():
            return "command"
        return "silence" if quiet_s >= self._silence_s else None

    def _has_just_reached_its_top(self, one: OpenPrint) -> bool:
        """A layer that comes again after a whole print may turn out to begin the next one."""
        earlier = self.store.of_print(one.title)
        newest = self._outbox.history.find(_SEARCHED_LAYERS, build=one.title, brief=True)
        cad = next((result.cad for result in newest if result.cad), None)
        if not cad or (one.last_layer or 0) < cad.last_layer:
            return False
        if earlier and not earlier.uninspected_layers:
            is_early = (newest[0].layer or 0) < cad.first_layer + _FIRST_LAYERS * cad.layer_step
            is_in_doubt = newest[0].verdict != "pass" or self._was_late(earlier, cad.last_layer)
            return (is_in_doubt and not is_early) or self._has_risen(one, earlier)
        return not earlier or newest[0].layer != cad.first_layer

    def _was_late(self, earlier: EndedBuild, top: int) -> bool:
        """A late layer completed the print, and what follows may show that it began another."""
        return any(last.layer != top for last in self._outbox.history.after(earlier.seq - 1, 1))

    def _has_risen(self, one: OpenPrint, earlier: EndedBuild) -> bool:
        """The print went on above its CAD, or the CAD has grown with it."""
        results = self._outbox.history.each_layer(one.title)
        return all(r.seq and r.seq > earlier.seq for r in results if r.layer == one.last_layer)

    def _unseen(self, one: OpenPrint) -> BuildVerdict | None:
        """If no layer was inspected, no part is known. The last print's verdict must not stand."""
        layers = set()
        for result in self._outbox.history.each_layer(one.title):
            if result.verdict != "error":
                return None
            layers.add(result.layer)
        if not (layers := layers - {None}):
            return None
        return BuildVerdict(
            build=result.build,
            print_number=result.print_number,
            verdict="error",
            uninspected_layers=len(layers),
            limits=[],
            parts=[],
        )

    def _close(self, one: OpenPrint, cause: EndCause) -> None:
        outbox, ended = self._outbox, None
        # Every task is asked, since another product may have been selected by now.
        history, ends = outbox.history, outbox.history.ends_of(one.title)
        each = (task.build_verdict(history.each_layer(one.title), ends) for task in TASKS.values())
        earlier, newest = self.store.of_print(one.title), self.store.newest()
        verdict = next(filter(None, each), None) or (self._unseen(one) if newest else None)
        if verdict and not (earlier and dict(verdict).items() <= dict(earlier).items()):
            ended = EndedBuild(
                **dict(verdict),
                epoch=outbox.epoch,
                number=newest.number + 1 if newest else 1,
                seq=one.last_seq,
                ended_by=cause,
                ended_at=utc_now(),
            )
        self.store.close(one, ended)
        self._commanded.discard(one.title)
        if ended:
            self.latest = ended
            self._events.emit("status")
