"""Gives each file the product that was selected when it came, however late it is inspected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakSet

from edge.box.products import Products
from edge.sources.folder_files import Arrival
from edge.tasks.assembling import Memory

_NOTE = "waiting_files"


@dataclass
class _FileRun:
    """One folder's files that came under one product, by the clock of their file system."""

    source: str
    product: str | None
    first_ns: int
    last_ns: int
    waiting: WeakSet[Arrival] = field(default_factory=WeakSet)

    def holds(self, arrival: Arrival) -> bool:
        return self.source == arrival.source and self.first_ns <= arrival.changed_ns <= self.last_ns


class FileProducts:
    """Notes the runs of files that have no result yet, so that a restart finds their products."""

    def __init__(self, products: Products, memory: Memory) -> None:
        self._products, self._memory = products, memory
        self._runs: list[_FileRun] | None = None  # until the store is open

    def assign(self, arrivals: Sequence[Arrival], all_found: bool) -> None:
        """`all_found` says that every folder has been read since the start."""
        if self._runs is None:
            self._runs = [_FileRun(*noted) for noted in self._memory.recall(_NOTE) or []]
        for arrival in arrivals:
            run = self._run_for(arrival, self._runs)
            arrival.product = run.product
            run.waiting.add(arrival)
        if all_found:
            self._runs = [run for run in self._runs if run.waiting]
        noted = [[run.source, run.product, run.first_ns, run.last_ns] for run in self._runs]
        # A box with one product is spared the writing.
        self._memory.remember(
            _NOTE, noted if len(self._products.catalogue.products()) > 1 else None
        )

    def _run_for(self, arrival: Arrival, runs: list[_FileRun]) -> _FileRun:
        if arrival.was_there and (known := next((r for r in runs if r.holds(arrival)), None)):
            return known
        product, at = self._products.selected_at(arrival.came_at), arrival.changed_ns
        last = next((run for run in reversed(runs) if run.source == arrival.source), None)
        if not (last and last.product == product):
            runs.append(last := _FileRun(arrival.source, product, at, at))
        last.first_ns, last.last_ns = min(last.first_ns, at), max(last.last_ns, at)
        return last
