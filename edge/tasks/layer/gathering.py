"""Gathers the images of one build's layers, and hands the layers on in order."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path

from edge.base.errors import FlawboxError
from edge.base.folders import printable
from edge.base.reasons import Reason
from edge.tasks.assembling import Piece, WholePart, seconds_apart
from edge.tasks.layer.prints import Print
from edge.tasks.layer.stops import SAME_PRINT_S
from edge.tasks.pairing import PairingSettings

_DEADLINE_S = 600
_SETTLE_S = 2  # for lower layers, when the first one seen is not the build's first
_LONGEST_ITEMISED_GAP = 10
_REMEMBERED_HALVES = 256
_MOST_EARLY_LOOKS = 4  # at once; more are a folder that is being copied
_COPY_MARK = re.compile(r"( - [^\W0]+| copy( 0)?| ?\([^()]+\))+$")  # Windows, macOS, the others


@dataclass
class _Gathered:
    """The images of one layer that have come so far."""

    since: float
    pieces: dict[str, Piece] = field(default_factory=dict)  # by input name
    completed: float | None = None


class OpenBuild:
    """A build whose images are arriving. An image is never paired with one of another print."""

    def __init__(
        self, name: str, inputs: Sequence[str], settings: PairingSettings, current: Print
    ) -> None:
        self.name, self.current, self._inputs = name, current, inputs
        self._step, self._deadline_s = settings.layer_step, settings.deadline_s or _DEADLINE_S
        self._gap_s = min(settings.gap_s, self._deadline_s)
        self._waiting: dict[int, _Gathered] = {}
        self._halves: dict[int, dict[str, Piece]] = {}  # answered with an error, for a late partner
        self._shapes: dict[str, set[str]] = {name: set() for name in inputs}
        self._due: list[WholePart] = []
        self._new_spreads: list[tuple[int, str]] = []  # layer and input
        self._next_check = -math.inf  # nothing is due before this, unless an image comes

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._due)

    def learn_names(self, stems: Iterable[str | None]) -> None:
        """The names of the layers' first images, from before a restart."""
        self._shapes[self._inputs[0]].update(_shape(stem) for stem in stems if stem)

    def check_name(self, layer: int, role: str, piece: Piece) -> None:
        """A file that is named unlike the others, and far ahead of them, is not a layer.

        Nor is a copy: the number that a file manager adds would begin a new print.
        """
        shape, known = _shape(piece.path.stem), self._shapes[role]
        if shape not in known and _is_copy(shape, self._knows):
            raise _named_as_copy(piece.path)
        if known and shape not in known:
            highest = max([self.current.last or 0, *self._waiting])
            if layer > highest + _LONGEST_ITEMISED_GAP * self._step:
                raise FlawboxError(
                    f"{printable(piece.path)}: is named unlike the build's other images, and "
                    f"{layer} is far above layer {highest}"
                )
        known.add(shape)

    def is_of_announced_print(self, layer: int, piece: Piece, announced_at: float) -> bool:
        """A layer that the old print lacks is its own only if it was on its way at the time."""
        past = self.current
        if layer <= (past.last or 0) and (past.is_early(layer) or layer in past.whole):
            return True
        if (past.last or 0) <= self._step:  # the command and the first layer may have crossed
            return False
        is_newer = piece.written_at is not None and piece.written_at > announced_at
        return is_newer or time.time() > announced_at + self._deadline_s

    def add(self, layer: int, role: str, piece: Piece, announced: bool = False) -> None:
        """`announced`: a command has said that this image begins a new print."""
        if layer in self._waiting and self._waiting[layer].completed is not None:
            top = max(n for n, held in self._waiting.items() if held.completed is not None)
            for number in sorted(n for n in self._waiting if n <= top):
                self._hand_on(number)  # before its images can be mixed with newer ones
        if announced or self.current.starts_again(layer):
            past = self.current
            if announced:
                past.keep_corrections()
            if (announced or past.is_early(layer)) and not any(
                map(past.is_early, past.provisional)
            ):
                self._close_early_halves()
            past.suspect(layer, [piece.id], piece.written_at or 0)
            if announced or past.is_superseded:
                self.begin_print()
        gathered = self._waiting.setdefault(layer, _Gathered(piece.seen_at))
        late = self._halves.pop(layer, {})
        if role not in late and self._belong_together(piece, late, self.current.is_early(layer)):
            gathered.pieces = late | gathered.pieces
        if older := gathered.pieces.pop(role, None):
            detail = f"a newer {role} image of this layer came before inspection"
            self._due.append(self._part(layer, {role: older}, Reason.REPLACED.because(detail)))
        if not self._belong_together(piece, gathered.pieces):
            self._due.append(self._part(layer, gathered.pieces))
            gathered = self._waiting[layer] = _Gathered(piece.seen_at)
        gathered.pieces[role] = piece
        if role.endswith("spread"):
            self._new_spreads.append((layer, role))
        if len(gathered.pieces) == len(self._inputs) and gathered.completed is None:
            gathered.completed = piece.seen_at
        if gathered.completed is not None or len(self._waiting) == 1:
            self._next_check = -math.inf

    def begin_print(self) -> None:
        """Of the layers that wait, those that have come for a second time are the new print's."""
        old, following = self.current, self.current.successor()
        self.close([n for n in self._waiting if n in old.whole or n in old.provisional])
        self.current = following

    def close(self, keep: Iterable[int] = ()) -> None:
        """Answers the layers that wait, and lets no later image complete them."""
        self.stop_waiting(keep)
        self._halves = {}

    def stop_waiting(self, keep: Iterable[int] = ()) -> None:
        for layer in sorted(self._waiting.keys() - set(keep)):
            self._hand_on(layer)
        self._next_check = -math.inf

    def due(self, now: float) -> list[WholePart]:
        if now >= self._next_check:
            self._hand_on_due(now)
        due, self._due = self._due, []
        return due

    def lone_spreads(self) -> list[WholePart]:
        """A short feed is worth stopping for only before the layer is fused."""
        new, self._new_spreads = self._new_spreads[-_MOST_EARLY_LOOKS:], []
        return [
            replace(self._part(layer, {role: held.pieces[role]}), problem=None)
            for layer, role in new
            if (held := self._waiting.get(layer)) and held.completed is None and role in held.pieces
        ]

    def _knows(self, shape: str) -> bool:
        return any(shape in shapes for shapes in self._shapes.values())

    def _hand_on_due(self, now: float) -> None:
        ends = {layer: self._end_of(gathered) for layer, gathered in self._waiting.items()}
        out_of_time = max((layer for layer, end in ends.items() if now >= end), default=-1)
        for layer, gathered in sorted(self._waiting.items()):
            last, complete = self.current.last, gathered.completed is not None
            if last is not None and layer <= last:
                # It is out of order already, so it is handled independently of the other layers.
                if complete or now >= ends[layer]:
                    self._hand_on(layer)
                continue
            settled = last is None and now - gathered.since >= _SETTLE_S
            if layer > out_of_time and not (
                complete and (settled or layer <= (last or 0) + self._step)
            ):
                ends[-1] = gathered.since + _SETTLE_S if last is None and complete else math.inf
                break
            self._hand_on(layer)
        self._next_check = min(ends.values(), default=math.inf)

    def _end_of(self, gathered: _Gathered) -> float:
        patience = math.inf if gathered.completed is None else gathered.completed + self._gap_s
        return min(gathered.since + self._deadline_s, patience)

    def _hand_on(self, layer: int) -> None:
        if self.current.last is not None:
            self._due += self._gap(range(self.current.last + self._step, layer, self._step))
        part = self._part(layer, self._waiting.pop(layer).pieces)
        self._due.append(part)
        ids = [piece.id for piece in part.images.values()]
        written_at = part.written_at.timestamp() if part.written_at else 0
        self.current.note(layer, not part.problem, ids, written_at)
        if part.problem:
            self._halves[layer] = dict(part.images)
            if len(self._halves) > _REMEMBERED_HALVES:
                del self._halves[next(iter(self._halves))]

    def _close_early_halves(self) -> None:
        """A print that was aborted in its first layers leaves images that no new one may join."""
        past = self.current
        for layer in sorted(filter(past.is_early, self._waiting)):
            self._hand_on(layer)
        for layer in list(filter(past.is_early, self._halves)):
            del self._halves[layer]
            past.whole.add(layer)
        self._next_check = -math.inf

    def _belong_together(
        self, piece: Piece, others: dict[str, Piece], strict: bool = False
    ) -> bool:
        allowed = max(self._deadline_s, _DEADLINE_S if strict else SAME_PRINT_S)
        named_alike = all(other.label == piece.label for other in others.values())
        return named_alike and seconds_apart([piece, *others.values()]) <= allowed

    def _gap(self, missing: range) -> list[WholePart]:
        if len(missing) > _LONGEST_ITEMISED_GAP:
            detail = f"no image of layers {missing[0]} to {missing[-1]} came in time"
            return [self._part(missing[0], {}, Reason.MISSING_LAYERS.because(detail))]
        return [
            self._part(n, {}, Reason.MISSING_LAYER.because(f"no image of layer {n} came in time"))
            for n in missing
        ]

    def _part(
        self, layer: int, pieces: dict[str, Piece], problem: FlawboxError | None = None
    ) -> WholePart:
        images = {role: pieces[role] for role in self._inputs if role in pieces}
        if not problem and (missing := " or ".join(r for r in self._inputs if r not in pieces)):
            detail = f"no {missing} image of layer {layer} came in time"
            problem = Reason.MISSING_IMAGE.because(detail)
        name = next((printable(p.path.stem) for p in images.values() if p.path.name), None)
        times = [piece.written_at for piece in images.values() if piece.written_at is not None]
        numbers = self.name, self.current.number, layer, self.current.adopts
        return WholePart(name, images, problem, *numbers, written_at=file_time(times))


def file_time(stamps: Iterable[float]) -> datetime | None:
    """The newest, unless it is no date at all."""
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(max(stamps), timezone.utc)
    return None


def find_copies(files: Collection[Path]) -> dict[Path, FlawboxError]:
    """Those that a file manager has named after others among them, and what to say of each."""
    knows = {_shape(file.stem) for file in files}.__contains__
    return {file: _named_as_copy(file) for file in files if _is_copy(_shape(file.stem), knows)}


def _is_copy(shape: str, knows: Callable[[str], bool]) -> bool:
    return (original := _COPY_MARK.sub("", shape)) != shape and knows(original)


def _named_as_copy(file: Path) -> FlawboxError:
    return FlawboxError(f"{printable(file)}: is named as a copy of another image")


def _shape(stem: str) -> str:
    return re.sub("[0-9]+", "0", stem).casefold()
