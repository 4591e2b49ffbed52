"""Gives files and frames to the task's assembler, and each whole part to the pipeline."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from edge.base.errors import FlawboxError
from edge.base.folders import printable
from edge.base.messages import TriggerCommand
from edge.base.threads import Threads
from edge.box.file_products import FileProducts
from edge.box.jobs import Capture, Job
from edge.box.ledger import Ledger
from edge.box.pipeline import Pipeline
from edge.box.products import Products
from edge.config import Config
from edge.sources.folder import Folder
from edge.sources.folder_files import Arrival
from edge.store.tickets import Ticket
from edge.tasks.assembling import Assembler, Memory, ShotList, WholePart
from edge.tasks.registry import make_assembler

_IDLE_S = 0.25


class Feeder:
    """Holds the box's one assembler. Only `run` may block."""

    def __init__(
        self,
        config: Config,
        memory: Memory,
        threads: Threads,
        folders: Mapping[str, Folder],
        products: Products,
        ledger: Ledger,
        pipeline: Pipeline,
    ) -> None:
        self._config, self._memory, self._threads, self._folders = config, memory, threads, folders
        self._products, self._ledger, self._pipeline = products, ledger, pipeline
        self._assembler = make_assembler(None, config.pairing, config.source_map, memory)
        self._file_products = FileProducts(products, memory)
        self._shape: object = None  # the task and inputs that the assembler was made for
        self._from_files: deque[Callable[[], None]] = deque()
        self._complete_at = -math.inf
        self._readers = ThreadPoolExecutor(2, "reading")
        self._lock, self._wake = threading.RLock(), threading.Event()

    def plan(self, command: TriggerCommand, product: str | None) -> ShotList:
        with self._lock:
            return self._suited(product).plan(command)

    def add_frames(
        self, plan: ShotList, product: str | None, frames: Mapping[str, Capture]
    ) -> None:
        with self._lock:
            self._suited(product).add_frames(plan, frames)
            self._collect()

    def add_files(self, arrivals: list[Arrival], complete_at: float) -> None:
        with self._lock:
            all_found = complete_at > self._complete_at > -math.inf
            all_found &= all(folder.has_given_what_was_there for folder in self._folders.values())
            self._file_products.assign(arrivals, all_found)
            self._complete_at = complete_at
            for arrival in arrivals:
                below = arrival.path.relative_to(self._folders[arrival.source].settings.path)
                try:
                    self._suited(arrival.product).add_file(arrival, below)
                except FlawboxError as error:
                    self._hand_on([WholePart(printable(below.stem), {"image": arrival}, error)])
            self._collect()

    def new_build(self, name: str | None) -> None:
        with self._lock:
            self._suited(self._products.selected).new_build(name)
            self._collect()

    def tick(self) -> None:
        """Lets deadlines pass."""
        with self._lock:
            self._collect()

    def run(self) -> None:
        """Reads each part's files when the pipeline has room, and no sooner."""
        while not self._threads.stopping.is_set():
            self._wake.clear()
            if not self._from_files or self._ledger.fault:
                self._wake.wait(_IDLE_S)
            elif self._pipeline.wait_for_room(_IDLE_S):
                self._from_files.popleft()()
        self._readers.shutdown(wait=False)  # the files that are left will be found again

    def stop(self) -> None:
        self._wake.set()

    def _suited(self, product: str | None) -> Assembler:
        """Starts afresh for a model that takes other images."""
        manifest = self._products.manifest(product)
        shape = manifest and (manifest.task, [spec.name for spec in manifest.inputs])
        if shape != self._shape:
            self._hand_on(self._assembler.due(math.inf))
            config, self._shape = self._config, shape
            self._assembler = make_assembler(
                manifest, config.pairing, config.source_map, self._memory
            )
        return self._assembler

    def _collect(self) -> None:
        # A partner file that is already in a folder, but has not been scanned yet, is not late.
        self._hand_on(self._assembler.due(self._complete_at if self._folders else time.monotonic()))
        self._hand_on(self._assembler.worth_an_early_look(), early=True)

    def _hand_on(self, parts: list[WholePart], early: bool = False) -> None:
        for part in parts:
            submit = partial(self._submit_early if early else self._submit, part)
            if self._folders and not _is_all_captured(part):
                self._from_files.append(submit)
                self._wake.set()
            else:
                submit()

    def _submit_early(self, part: WholePart) -> None:
        frames = {}
        for name, piece in part.images.items():
            if isinstance(piece, Arrival):
                with self._threads.working("reading a file"):
                    frame, _ = self._folders[piece.source].decode(piece)
            else:
                frame = piece.frame if isinstance(piece, Capture) else None
            if not frame:  # the layer's own result will say why
                return
            frames[name] = frame
        numbers = {"build": part.build, "print_number": part.print_number, "layer": part.layer}
        ticket = Ticket().model_copy(update=numbers)
        self._pipeline.submit(Job([ticket], frames, early=True))

    def _submit(self, part: WholePart) -> None:
        files = {name: p for name, p in part.images.items() if isinstance(p, Arrival)}
        captures = {name: p for name, p in part.images.items() if isinstance(p, Capture)}
        triggered = {c.ticket.id: c.ticket for c in captures.values() if c.ticket}
        tickets, error = sorted(triggered.values(), key=lambda ticket: ticket.at), part.problem
        if not _is_all_captured(part):
            try:
                tickets.append(self._ticket_for(part, list(files.values())))
            except FlawboxError as unknown:
                tickets.append(self._ticket_for(part, list(files.values()), by_rule=False))
                error = error or unknown
            self._ledger.open(tickets[-1])
        if not tickets:
            return
        frames = {name: capture.frame for name, capture in captures.items() if capture.frame}
        for capture in captures.values():
            capture.frame = None  # the assembler may keep the capture for a while
        if files:
            with self._threads.working("reading a file"):
                each = self._readers.map if len(files) > 1 else map
                decoded = list(each(lambda f: self._folders[f.source].decode(f), files.values()))
            frames |= {
                name: frame for name, (frame, _) in zip(files, decoded, strict=True) if frame
            }
            error = error or next((fault for _, fault in decoded if fault), None)
        taken_at = max((c.taken_at for c in captures.values() if c.taken_at), default=None)
        numbered = [t.model_copy(update={"print_number": part.print_number}) for t in tickets]
        self._pipeline.submit(
            Job(numbered, frames, [*files.values()], error, taken_at, part.adopts, part.written_at)
        )

    def _ticket_for(self, part: WholePart, files: list[Arrival], by_rule: bool = True) -> Ticket:
        """For a part that no trigger asked for."""
        last = max(files, key=lambda file: file.seen_at, default=None)
        product = (last and last.product) or self._products.selected
        if by_rule and files and (named := self._products.by_rule(part.name)):
            product = self._products.select(named)
        # Not validated: a path may be longer than a name in a command may.
        ticket = Ticket.model_construct(
            part_id=part.name,
            product=product if by_rule else None,
            sample=self._config.samples.quality_of(part.name),
            build=part.build,
            layer=part.layer,
        )
        return ticket.model_copy(update={"id": last.id}) if last else ticket


def _is_all_captured(part: WholePart) -> bool:
    return bool(part.images) and all(isinstance(piece, Capture) for piece in part.images.values())
