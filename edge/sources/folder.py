"""A watched folder: hands on each finished image file that has no result yet."""

import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakSet, WeakValueDictionary

from edge.base.errors import FlawboxError
from edge.base.folders import printable
from edge.base.reasons import Reason, reason_of
from edge.config.capture import FolderSettings
from edge.imaging.images import read_image_bytes
from edge.imaging.inspection import Frame
from edge.sources import geometry_fault
from edge.sources.folder_files import Arrival, has_its_end, is_same_content
from edge.sources.folder_listing import FileChange, Listing, changed_ns
from edge.store.outbox import Outbox

_CLOCK_TICK_S = 0.01  # a file's time may be this much too early
_SETTLE_S = 1  # for a file whose end does not show that it is whole
# Of files that wait for a partner or for their turn. Only one that is likely to be overwritten
# could be lost; for any other, keeping it just saves a second read.
_KEPT_BYTES, _KEPT_IF_OVERWRITTEN = 8 << 20, 64 << 20


@dataclass
class _Unfinished:
    """A file that may still be being written."""

    stamp: str
    since: float
    came_at: float
    was_there: bool
    tried: bool = False


class Folder:
    """Only reads. `decode` may be called from any thread, the rest from one."""

    def __init__(self, name: str, settings: FolderSettings, outbox: Outbox) -> None:
        self.name, self.settings, self._outbox = name, settings, outbox
        self.fault: str | None = None
        self._listing = Listing(settings.path)
        self._unfinished: dict[str, _Unfinished] = {}
        self._unreadable: set[str] = set()  # to try again if the folder turns out to be away
        self._on_their_way: WeakValueDictionary[str, Arrival] = WeakValueDictionary()
        self._kept: WeakSet[Arrival] = WeakSet()
        self._has_looked = self._is_first_look = False
        self._looked_at = self._looked_before = math.inf

    @property
    def has_given_what_was_there(self) -> bool:
        return self._has_looked and not any(file.was_there for file in self._unfinished.values())

    def look_away(self) -> None:
        """Files that come until the next look count as coming then."""
        self._looked_at = math.inf

    def forget(self, file: str) -> None:
        """The file got no stored result, and is to arrive again."""
        if Path(file).is_relative_to(self.settings.path):
            self._on_their_way.pop(file, None)
            self._listing.forget(file)

    def look(self) -> list[FileChange]:
        """New and changed files. Sets `fault` if the folder, or a part of it, cannot be read."""
        began = time.time()
        try:
            changes = self._listing.look()
        except OSError as error:
            self.fault = f"{self.settings.path}: {error.strerror}"
            while self._unreadable:
                self.forget(self._unreadable.pop())
            return []
        self.fault = min(self._listing.troubles.values(), default=None)
        self._is_first_look, self._has_looked = not self._has_looked, True
        self._looked_before, self._looked_at = self._looked_at, began
        waiting = self._unfinished
        self._unfinished = {c.file: waiting[c.file] for c in changes if c.file in waiting}
        return changes

    def arrival(self, change: FileChange, read_now: bool) -> Arrival | None:
        """None if the file is unfinished, or has this content inspected or on its way."""
        file = change.file
        earlier, seen = self._on_their_way.get(file), self._outbox.seen(os.fsencode(file))
        arrival = self._dated(change)
        is_new = not (seen and seen.stamp == change.stamp)
        if is_new and not self._is_finished(arrival):
            return None
        if is_new and (read_now or seen or earlier or self._listing.is_closely_watched(file)):
            try:
                self._keep(arrival, arrival.read())
            except FlawboxError as error:  # any other cause comes again at its turn, as its result
                if reason_of(error) is Reason.REPLACED:
                    return None
        self._listing.handed_on[file] = change.stamp
        if earlier and _is_repeat(arrival, earlier):
            earlier.stamp = arrival.stamp
            return None
        if is_new and not earlier and seen and arrival.seen and arrival.digest == seen.digest:
            self._outbox.restamp(arrival.seen)
            return None
        if not is_new:
            return None
        self._on_their_way[file] = arrival
        return arrival

    def decode(self, arrival: Arrival) -> tuple[Frame | None, FlawboxError | None]:
        """Its frame if there is one, and why it cannot be inspected if so."""
        origin = printable(arrival.path)
        try:
            content = arrival.read()
            frame = Frame.decode(content, origin, self.settings.bits)
        except FlawboxError as error:
            if not arrival.digest:
                self._unreadable.add(str(arrival.path))
            return None, error.with_traceback(None)
        except Exception as error:  # or this file would stop the box again after each restart
            return None, Reason.INTERNAL_ERROR.because(f"{origin}: {error!r}")
        finally:
            arrival.content = None
        frame = replace(frame, source=self.name, original=content, ending=arrival.path.suffix)
        return frame, geometry_fault(frame.pixels, self.settings.size, origin)

    def _dated(self, change: FileChange) -> Arrival:
        """A share's clock may be wrong, so a file's own time counts only between two looks."""
        own, now = changed_ns(change.stamp) / 1e9 + _CLOCK_TICK_S, time.time()
        came_at, was_there = own if self._looked_before <= own < now else now, self._is_first_look
        if (waiting := self._unfinished.get(change.file)) and waiting.stamp == change.stamp:
            came_at, was_there = waiting.came_at, waiting.was_there
        return Arrival(
            source=self.name,
            path=Path(change.file),
            stamp=change.stamp,
            written_at=change.written_ns / 1e9,
            came_at=came_at,
            was_there=was_there,
        )

    def _keep(self, arrival: Arrival, content: bytes) -> None:
        at_risk = self._listing.is_closely_watched(str(arrival.path))
        room = _KEPT_IF_OVERWRITTEN if at_risk else _KEPT_BYTES
        if sum(len(other.content or b"") for other in self._kept) < room:
            arrival.content = content
            self._kept.add(arrival)

    def _is_finished(self, arrival: Arrival) -> bool:
        with suppress(OSError):
            if has_its_end(arrival.path):
                return True
        waiting = self._unfinished.get(str(arrival.path))
        if not waiting or waiting.stamp != arrival.stamp:
            self._unfinished[str(arrival.path)] = _Unfinished(
                arrival.stamp, time.monotonic(), arrival.came_at, arrival.was_there
            )
            return False
        waited = time.monotonic() - waiting.since
        if waited >= _SETTLE_S and not waiting.tried:
            waiting.tried = True
            with suppress(FlawboxError):
                # A copy to a share sets the size first, and fills in the zeros afterwards.
                Frame.read(arrival.path)
                return any(read_image_bytes(arrival.path)[-4096:])
        return waited >= self.settings.patience_s


def _is_repeat(arrival: Arrival, earlier: Arrival) -> bool:
    if earlier.digest:
        return arrival.digest == earlier.digest
    return is_same_content(arrival.stamp, earlier.stamp)
