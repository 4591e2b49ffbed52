"""Sees to it that every trigger gets exactly one result, stored before anyone hears of it."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import get_args

from edge.base.errors import FlawboxError
from edge.base.events import Events
from edge.base.findings import Verdict
from edge.base.reasons import Reason
from edge.base.result import Result
from edge.base.threads import Threads
from edge.box.health.monitors import Monitors
from edge.box.jobs import Job, Outcome
from edge.box.memory import StoreMemory
from edge.box.running import RunningModel
from edge.config import Config
from edge.imaging.images import encode_image
from edge.imaging.inspection import Inspection
from edge.store.alarms import AlarmBoard
from edge.store.database import StoreError
from edge.store.outbox import Outbox, StoredMask
from edge.store.tickets import SeenFile, Ticket

_MOST_UNSTORED = 10_000


class Ledger:
    """Knows which triggers are owed a result, and commits each result."""

    def __init__(
        self, config: Config, outbox: Outbox, alarms: AlarmBoard, threads: Threads, events: Events
    ) -> None:
        self._config, self._outbox, self._alarms = config, outbox, alarms
        self._threads, self._events = threads, events
        self.monitors: Monitors | None = None  # once the store has been open
        self.counters: dict[Verdict, int] = dict.fromkeys(get_args(Verdict), 0)
        self.latest: Outcome | None = None
        self.fault: str | None = "the store is not open yet"
        self.unannounced: deque[Result] = deque(maxlen=_MOST_UNSTORED)  # errors with no seq
        self.unrecorded: deque[SeenFile] = deque()  # files to inspect once the store is back
        self._unstored: deque[tuple[Result, list[str]]] = deque(maxlen=_MOST_UNSTORED)
        self._owed: dict[str, Ticket] = {}
        self._newest: tuple[str | None, Result | None] = None, None
        self._newest_lock, self._lock = threading.Lock(), threading.RLock()

    @property
    def owed(self) -> int:
        return len(self._owed)

    @property
    def current(self) -> Result | None:
        """The answer to the newest trigger. An older part's answer never stands in for it."""
        return self._newest[1]

    @property
    def inspecting(self) -> bool:
        ticket, answer = self._newest
        return ticket is not None and answer is None

    def is_owed(self, ticket: Ticket) -> bool:
        return ticket.id in self._owed

    def open(self, ticket: Ticket) -> None:
        """From now on the last verdict is out of date, and this ticket is owed one."""
        with self._newest_lock:
            self._owed[ticket.id] = ticket
            self._newest = ticket.id, None
            self._spare_memory()
        self._events.emit("triggered")

    def journal(self, tickets: list[Ticket], commands: set[str]) -> None:
        with self._lock:
            try:
                if not self.fault:
                    self._outbox.journal(tickets, commands)
            except StoreError as error:
                self._set_fault(str(error))

    def refuse(
        self, ticket: Ticket, cause: FlawboxError, model: RunningModel | None = None
    ) -> None:
        self.record(Job([ticket]), Inspection.error(cause), model)

    def refuse_the_rest(self) -> None:
        for ticket in list(self._owed.values()):
            self.refuse(ticket, Reason.INTERRUPTED.because("the box was stopped"))

    def record(
        self, job: Job, inspection: Inspection, model: RunningModel | None, collected: bool = False
    ) -> Result | None:
        """Answers the job's tickets. None if they all have their answer already."""
        classes = model.classes if model else []
        masks = {
            side: StoredMask(" ".join(classes), seen.stride, encode_image(seen.cells, ".png"))
            for side, seen in (inspection.sides or {"": inspection}).items()
            if seen.cells is not None and seen.cells.any()
        }
        with self._lock:
            if not (tickets := [ticket for ticket in job.tickets if self.is_owed(ticket)]):
                return None
            identity = _identity(tickets) | {"model": model and model.id}
            identity["captured_at"] = job.captured_at or tickets[-1].at
            identity["written_at"] = job.written_at
            identity["product"] = identity["product"] or (model and model.product)
            ids = [ticket.id for ticket in tickets]
            result = self._store(inspection.result(**identity), ids, job, masks, model, collected)
            if not result:
                cause = Reason.STORE.because(str(self.fault))
                inspection = Inspection.error(cause, inspection.picture)
                result = inspection.result(**identity)
                self._unstored.append((result, ids))
                self.unannounced.append(result)
                self.unrecorded.extend(file.seen for file in job.files if file.seen)
            self.counters[result.verdict] += not result.sample
            with self._newest_lock:
                self.latest = Outcome(result, inspection, classes)
                for ticket in tickets:
                    del self._owed[ticket.id]
                if self._newest[0] in ids:
                    self._newest = self._newest[0], result
                self._spare_memory()
            self._events.emit("result")
        return result

    def mend(self) -> None:
        """Opens the store: at the start, and again after a fault. Call it often."""
        if not (self.fault or self._outbox.database.damaged):
            return
        with self._lock:
            try:
                aside = self._outbox.open(self._config.publishers)
                if not self.monitors:
                    self._alarms.restore()
                    self.monitors = Monitors(self._config, StoreMemory(self._outbox), self._alarms)
                if aside:
                    message = f"the database was damaged; it is in {aside}, and a new epoch began"
                    self._alarms.set("store/damaged", message)
                self._catch_up()
                self._set_fault(None)
            except StoreError as error:
                self._set_fault(str(error))

    def _spare_memory(self) -> None:
        """With two newer frames waiting, drops the last picture from memory.

        It is still on disk.
        """
        if self.latest and self.owed >= 2:
            blind = replace(self.latest.inspection, picture=None, sides={})
            self.latest = replace(self.latest, inspection=blind)

    def _catch_up(self) -> None:
        while self._unstored:
            result, ids = self._unstored[0]
            if not self._outbox.history.get(result.id):
                self._outbox.commit(result, ids, late=True)
            self._unstored.popleft()
            with suppress(ValueError):
                self.unannounced.remove(result)
        for ticket in self._outbox.unanswered():
            if not self.is_owed(ticket):
                stopped = Inspection.error(
                    Reason.INTERRUPTED.because("the box stopped before it had a verdict")
                )
                result = stopped.result(**_identity([ticket]), captured_at=ticket.at)
                self._outbox.commit(result, [ticket.id], late=True)
                self.counters["error"] += 1

    def _store(
        self,
        result: Result,
        tickets: list[str],
        job: Job,
        masks: dict[str, StoredMask],
        model: RunningModel | None,
        collected: bool,
    ) -> Result | None:
        if self.fault or not self.monitors:
            return None
        try:
            with self._threads.working("storing a result"):
                earlier = filter(None, map(self._outbox.history.get, job.adopts))
                adopted = [one for one in earlier if one.build_title != result.build_title]
                result = self._outbox.commit(
                    result,
                    tickets,
                    files=[file.seen for file in job.files if file.seen],
                    mask=masks.pop(result.source or "", None),
                    collected=collected,
                    state=self.monitors.observe(result, model, adopted),
                    side_masks=masks,
                    adopts=[one.id for one in adopted],
                )
        except StoreError as error:
            self._set_fault(str(error))
            return None
        self.monitors.show()
        return result

    def _set_fault(self, fault: str | None) -> None:
        self.fault = fault
        self._alarms.set("store", fault and f"results cannot be stored: {fault}")
        self._events.emit("status")


def _identity(tickets: list[Ticket]) -> dict[str, object]:
    last = tickets[-1]
    requests = [ticket.request_id for ticket in reversed(tickets) if ticket.request_id]
    return {
        "id": last.id,
        "part_id": next((ticket.part_id for ticket in reversed(tickets) if ticket.part_id), None),
        "request_id": requests[0] if requests else None,
        "partner_request_id": requests[1] if len(requests) > 1 else None,
        "build": last.build,
        "print_number": last.print_number,
        "layer": last.layer,
        "product": last.product,
        "sample": last.sample,
    }
