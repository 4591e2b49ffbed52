"""Keeps the models that are wanted loaded, off the inspecting thread."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from edge.base.errors import FlawboxError
from edge.base.events import Events
from edge.base.reasons import NotInspectedError, Reason
from edge.base.threads import Threads
from edge.box.adjustments import adjustments_for, save_adjustments
from edge.box.products import Products
from edge.box.running import RunningModel, open_library, open_product
from edge.config import Config
from edge.store.alarms import AlarmBoard
from edge.store.catalogue import Entry
from edge.tasks.assembling import Memory
from edge.tasks.judging import Adjustments

log = logging.getLogger(__name__)

_POLL_S, _RETRY_S = 0.5, 30
_MOST_LOADED = 3
_USUAL_LOAD_S = 2  # a change of product that takes no longer leaves the box ready
_LONGEST_WAIT_S = 20  # of a part for its model
_BACKEND_RETRY_S, _BACKEND_RETRIES = 2, 10


class ModelKeeper:
    """A part is judged by its own product's model, or not at all.

    While a new version of the selected product loads, the old version goes on.
    """

    def __init__(
        self, config: Config, memory: Memory, alarms: AlarmBoard, threads: Threads, events: Events
    ) -> None:
        self._config, self._alarms, self._threads, self._events = config, alarms, threads, events
        self.library, self._wake = open_library(config), threading.Event()
        self.products = Products(self.library, config.products, memory, self._wake.set)
        self.settled = threading.Event()  # the first attempt is over
        self.backend_fault: str | None = None
        self._loaded: dict[str, tuple[Entry, RunningModel]] = {}  # the last used comes last
        self._failed: dict[str, tuple[Entry, float, str]] = {}  # what, when to try again, and why
        self._awaited: str | None = None
        self._closing = False
        self._loading_since: float | None = None
        self._shown: RunningModel | None = None
        self._in_use, self._changing = threading.Condition(), threading.Lock()

    @property
    def running(self) -> RunningModel | None:
        """The selected product's model, once it is loaded."""
        return self.loaded(self.products.selected)

    @property
    def absent(self) -> bool:
        """None is installed, as opposed to not loaded yet."""
        return self.settled.is_set() and not (self.products.selected or self.products.fault)

    def loaded(self, product: str | None) -> RunningModel | None:
        return pair[1] if (pair := self._loaded.get(product or "")) else None

    def trouble(self, product: str | None) -> NotInspectedError | None:
        """Why a part of this product could not be inspected soon, if so."""
        if self.backend_fault:
            return Reason.BACKEND.because(self.backend_fault)
        if self.loaded(product) or self.absent:
            return None
        if failed := self._failed.get(product or ""):
            return Reason.NOT_READY.because(failed[2])
        since = self._loading_since
        is_slow = since is not None and time.monotonic() - since > _USUAL_LOAD_S
        if not (product and self.settled.is_set()) or is_slow:
            return Reason.NOT_READY.because(self.products.fault or "the model is being loaded")
        return None

    @contextmanager
    def using(self, product: str | None) -> Iterator[RunningModel]:
        """The model for one inspection. It is not closed before the block ends."""
        name = product or self.products.selected or ""
        with self._in_use:
            if name and name not in self._loaded:
                self._awaited = name
                self._wake.set()
                self._in_use.wait_for(lambda: self._is_decided(name), _LONGEST_WAIT_S)
                self._awaited = None
            if self.backend_fault or name not in self._loaded:
                raise self.trouble(name) or Reason.NOT_READY.because(f"{name} is not loaded")
            used = self._loaded[name]
            self._loaded = {n: pair for n, pair in self._loaded.items() if n != name} | {name: used}
            yield used[1]

    def report_backend_fault(self, cause: str) -> None:
        self.backend_fault = cause
        self._wake.set()

    def run(self) -> None:
        try:
            self._adopt()
            self._follow()
        except (FlawboxError, OSError) as error:
            self._threads.failure = FlawboxError(str(error))
            return
        finally:
            self.settled.set()
        while True:
            self._wake.wait(_POLL_S)
            self._wake.clear()
            if self._closing:
                return
            if self.backend_fault:
                self._recover()
            self._follow()

    def adjust(self, adjustments: Adjustments) -> None:
        with self._changing:
            if not (old := self.running):
                raise FlawboxError("there is no model to adjust")
            new = old.adjusted(adjustments)
            save_adjustments(self._config, old.product, adjustments)
            with self._in_use:
                self._loaded = self._loaded | {old.product: (self._loaded[old.product][0], new)}
        self._events.emit("status")

    def stop(self) -> None:
        """Ends `run`. Call it after the last inspection, which may still need a model loaded."""
        self._closing = True
        self._wake.set()

    def close(self) -> None:
        with suppress(FlawboxError):
            self.products.save()
        if self._in_use.acquire(timeout=1):
            self._unload(list(self._loaded))
            self._in_use.release()

    def _is_decided(self, name: str) -> bool:
        return name in self._loaded or name in self._failed or not self._entry(name)

    def _entry(self, product: str | None) -> Entry | None:
        return self.products.catalogue.current(product)

    def _adopt(self) -> None:
        try:
            if self._config.model.bundle:
                self.library.adopt(self._config.model.bundle)
        except (FlawboxError, OSError) as error:
            if not self.library.selected():
                raise
            self._alarms.set("model/configured", f"the installed model stays: {error}")

    def _follow(self) -> None:
        """Loads what a waiting part needs, then the selected product, and drops the rest."""
        for product in (self._awaited, self.products.selected):
            if (entry := self._entry(product)) and self._is_worth_loading(entry):
                self._drop_idle(room=entry.name not in self._loaded)
                self._load(entry)
        selected, unsaved = self.products.selected, None
        try:
            self.products.save()
        except FlawboxError as error:
            unsaved = f"the choice of {selected} will not outlast a restart: {error}"
        failed = self._failed.get(selected or "")
        self._alarms.set("model", self.products.fault or (failed and failed[2]) or unsaved)
        self._drop_idle()
        if (model := self.running) and model is not self._shown:
            self._shown = model
            self._alarms.set("backend", model.fallback)
            self._events.emit("status")

    def _drop_idle(self, room: int = 0) -> None:
        """Those that are out of date, and the longest unused, until there is `room` for more."""
        with self._changing:
            wanted = self.products.selected, self._awaited
            idle = [name for name in self._loaded if name not in wanted]
            fresh = [name for name in idle if _is_same(self._entry(name), self._loaded[name][0])]
            excess = len(self._loaded) - len(idle) + len(fresh) + room - _MOST_LOADED
            self._unload({*idle} - {*fresh[max(excess, 0) :]})

    def _is_worth_loading(self, entry: Entry) -> bool:
        loaded, failed = self._loaded.get(entry.name), self._failed.get(entry.name)
        if failed and failed[0] != entry:
            failed = self._failed.pop(entry.name) and None
        if loaded and _is_same(loaded[0], entry):
            return False
        # With nothing to run, a failed load is worth another try now and then.
        return not failed or (not loaded and time.monotonic() >= failed[1])

    def _load(self, entry: Entry) -> None:
        self._loading_since = time.monotonic()
        try:
            model = open_product(self.library, entry, self._config)
        except (FlawboxError, OSError) as error:
            cause = f"the model of {entry.name} cannot be loaded: {error}"
            with self._in_use:
                self._failed[entry.name] = entry, time.monotonic() + _RETRY_S, cause
                self._in_use.notify_all()
            return
        finally:
            self._loading_since = None
        with self._changing:
            old = self.loaded(entry.name)
            if old and old.adjustments != model.adjustments:  # changed during the load
                with suppress(FlawboxError):
                    model = model.adjusted(adjustments_for(self._config, entry.name))
            with self._in_use:
                self._loaded = self._loaded | {entry.name: (entry, model)}
                self._failed.pop(entry.name, None)
                self._in_use.notify_all()
        if old:
            old.close()
        log.info("model %s is running on %s in %s", model.id, model.backend, model.precision)

    def _unload(self, products: list[str] | set[str]) -> None:
        if not products:
            return
        with self._in_use:
            old, self._loaded = (
                self._loaded,
                {name: pair for name, pair in self._loaded.items() if name not in products},
            )
        for name in products:
            old[name][1].close()

    def _recover(self) -> None:
        """Loads the model afresh. After some faults a GPU serves only a new process."""
        self._alarms.set("backend", f"the model has stopped working: {self.backend_fault}")
        for _ in range(_BACKEND_RETRIES):
            with self._changing:
                self._unload(list(self._loaded))
            if entry := self._entry(self.products.selected):
                self._load(entry)
            if (model := self.running) and not model.fallback:
                self.backend_fault = None
                return
            if self._threads.stopping.wait(_BACKEND_RETRY_S):
                return
        raise FlawboxError(f"the GPU has not come back: {self.backend_fault}")


def _is_same(entry: Entry | None, other: Entry) -> bool:
    return entry is not None and entry.key == other.key
