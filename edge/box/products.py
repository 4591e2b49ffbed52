"""Which product is selected. A choice holds at once, before its model is loaded."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from edge.base.errors import FlawboxError
from edge.base.reasons import Reason
from edge.bundle.manifest import Manifest
from edge.config.line import ProductRule
from edge.store.catalogue import Catalogue
from edge.store.library import Library
from edge.tasks.assembling import Memory

_NOTE = "unsaved_product"
_KEPT_CHANGES = 100


class Products:
    """The installed products, as this process and `flawbox model` have last left them."""

    def __init__(
        self,
        library: Library,
        rules: Sequence[ProductRule],
        memory: Memory,
        changed: Callable[[], None],
    ) -> None:
        self._memory = memory
        self._library, self._rules, self._changed = library, rules, changed
        self.fault: str | None = None  # why the catalogue cannot be read
        self._catalogue, self._stamp = Catalogue(), object()
        self._unsaved: str | None = None
        self._until: deque[tuple[float, str | None]] = deque(maxlen=_KEPT_CHANGES)  # oldest first
        self._last_selected: str | None = None
        self._manifests: dict[str, Manifest] = {}  # by digest
        self._lock = threading.RLock()

    @property
    def catalogue(self) -> Catalogue:
        """The last one that could be read."""
        with self._lock:
            if (stamp := self._library.stamp()) != self._stamp:
                try:
                    self._catalogue, self.fault = self._library.catalogue(), None
                except FlawboxError as error:
                    self.fault = str(error)
                self._stamp = stamp
                self._changed()
            return self._catalogue

    @property
    def selected(self) -> str | None:
        with self._lock:
            catalogue = self.catalogue
            entry = catalogue.current(self._unsaved or catalogue.selection)
            if (name := entry.name if entry else self._unsaved) != self._last_selected:
                self._note_change(name, self._library.changed_at())
            return name

    def selected_at(self, moment: float) -> str | None:
        """For a moment a little while ago, as time.time() gave it."""
        with self._lock:
            present = self.selected  # which notes a change that another process has made
            earlier = (name for end, name in self._until if moment < end <= time.time())
            return next(earlier, None) or present

    def find(self, name: str) -> str:
        """The product's name as it is installed."""
        if not (entry := self.catalogue.current(name.strip())):
            raise Reason.UNKNOWN_PRODUCT.because(f"{name!r} is not installed")
        return entry.name

    def select(self, name: str) -> str:
        with self._lock:
            if (found := self.find(name)) != self.selected:
                note = self._memory.recall(_NOTE) or {"replaces": []}
                replaces = sorted({*note["replaces"], self.selected or ""})
                self._memory.remember(_NOTE, {"product": found, "replaces": replaces})
                self._note_change(found, time.time())
                self._unsaved = found
                self._changed()
        return found

    def resume(self) -> None:
        """Takes up a choice that a crash kept from the catalogue, unless that has a later one."""
        with self._lock:
            note = self._memory.recall(_NOTE)
            if note and (self.selected or "") in note["replaces"]:
                with suppress(FlawboxError):  # it has been removed since
                    self._unsaved = self._last_selected = self.find(note["product"])
            if not self._unsaved:
                self._memory.remember(_NOTE, None)

    def by_rule(self, part_id: str | None) -> str | None:
        """Where there are rules, a part id that fits none is of no known product."""
        if not (part_id and self._rules):
            return None
        for rule in self._rules:
            if rule.fits(part_id):
                return rule.product
        raise Reason.UNKNOWN_PRODUCT.because(f"the part id {part_id!r} fits no [[products]] rule")

    def manifest(self, product: str | None) -> Manifest | None:
        if not (entry := self.catalogue.current(product)):
            return None
        if entry.digest not in self._manifests:
            with suppress(FlawboxError):  # loading the model reports it
                self._manifests[entry.digest] = self._library.manifest(entry)
        return self._manifests.get(entry.digest)

    def save(self) -> None:
        """Writes the choice to the catalogue, which is too slow for a trigger's path."""
        if name := self._unsaved:
            self._library.choose(name)
            with self._lock:
                if self._unsaved == name:
                    self._unsaved = None
                    self._memory.remember(_NOTE, None)

    def _note_change(self, name: str | None, moment: float) -> None:
        self._until.append((moment, self._last_selected))
        self._last_selected = name
