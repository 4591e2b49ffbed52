"""Looks at the watched folders all the time, however far behind the inspection is."""

import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from edge.base.threads import Threads
from edge.imaging.images import natural_order
from edge.sources.folder import Folder
from edge.sources.folder_files import Arrival
from edge.store.alarms import AlarmBoard
from edge.store.database import StoreError
from edge.store.tickets import SeenFile

_LOOK_S, _IDLE_S = 0.025, 0.25
_REST = 150  # the pause between scans, in multiples of the CPU time of a scan that finds nothing
_BACKLOG = 200  # more files than this at one look are read only when their turn comes

# New files, and the time before which no finished file is left to come.
Deliver = Callable[[list[Arrival], float], None]


class Watcher:
    """Hands the new files of all folders on together, oldest first."""

    def __init__(
        self, folders: Mapping[str, Folder], alarms: AlarmBoard, threads: Threads, deliver: Deliver
    ) -> None:
        self._folders, self._alarms, self._threads = folders, alarms, threads
        self._deliver, self._complete_at = deliver, time.monotonic()

    @property
    def fault(self) -> str | None:
        return next(filter(None, (folder.fault for folder in self._folders.values())), None)

    def run(self, can_take: Callable[[], bool], unrecorded: deque[SeenFile]) -> None:
        """`unrecorded` fills with the files whose results the store could not take."""
        pause = 0.0
        while not self._threads.stopping.wait(pause):
            began, pause = time.thread_time(), _IDLE_S
            if not can_take():
                for folder in self._folders.values():
                    folder.look_away()
                continue
            while unrecorded:
                file = os.fsdecode(unrecorded.popleft().path)
                for folder in self._folders.values():
                    folder.forget(file)
            with suppress(StoreError):  # the ledger reports and mends the store
                found = self._look()
                pause = (
                    0 if found else min(max(_LOOK_S, _REST * (time.thread_time() - began)), pause)
                )

    def _look(self) -> bool:
        began, changes, found = time.monotonic(), [], False
        for name, folder in self._folders.items():
            with self._threads.working("reading a folder"):
                changes += [(change, folder) for change in folder.look()]
            self._alarms.set(f"camera/{name}" if name else "camera", folder.fault)
        changes.sort(key=lambda pair: (pair[0].written_ns, natural_order(pair[0].file)))
        for start in range(0, len(changes), _BACKLOG):
            arrivals = []
            try:
                for change, folder in changes[start : start + _BACKLOG]:
                    if self._threads.stopping.is_set():
                        return found
                    with self._threads.working("reading a folder"):
                        if arrival := folder.arrival(change, len(changes) <= _BACKLOG):
                            arrivals.append(arrival)
            finally:
                found |= bool(arrivals)
                self._deliver(arrivals, self._complete_at)
        self._complete_at = began
        self._deliver([], began)
        return found
