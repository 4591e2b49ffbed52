"""Images in, whole parts out: what every task's assembler offers, and what it works with."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any, Protocol
from uuid import uuid4

from edge.base.errors import FlawboxError
from edge.base.messages import TriggerCommand
from edge.base.result import Result


@dataclass(eq=False, kw_only=True)
class Piece:
    """One image on its way into a part. The assembler never looks at its pixels."""

    source: str = ""
    path: Path = Path()
    id: str = field(default_factory=lambda: uuid4().hex)  # of the result, if it is the last to come
    seen_at: float = field(default_factory=time.monotonic)
    written_at: float | None = None  # the file's own time, where it is to be trusted
    label: str = ""  # what a partner's name must share with this one's, beyond its number


def seconds_apart(pieces: Iterable[Piece]) -> float:
    """From the first to the last of their files' own times; 0 where those are unknown."""
    times = [piece.written_at for piece in pieces if piece.written_at is not None]
    return max(times) - min(times) if times else 0


@dataclass(frozen=True)
class WholePart:
    """A board or a layer that is owed a result now."""

    name: str | None
    images: Mapping[str, Piece] = field(default_factory=dict)  # by input name
    problem: FlawboxError | None = None  # why it cannot be inspected
    build: str | None = None
    print_number: int | None = None
    layer: int | None = None
    adopts: Sequence[str] = ()  # earlier results that have turned out to be of this print
    folder: Path = Path()  # for a command's files: where it was found
    written_at: datetime | None = None  # of a layer's newest file


@dataclass(frozen=True)
class ShotList:
    """The frames that one trigger takes, and where they belong."""

    shots: Mapping[str, tuple[str, str | None]]  # by input name: the source and the phase
    build: str | None = None
    print_number: int | None = None
    layer: int | None = None


@dataclass(frozen=True)
class SourceMap:
    """A box's sources by name. A lone one has the empty name."""

    cameras: Mapping[str, bool] = field(default_factory=dict)  # True for a real one
    folders: Mapping[str, str] = field(default_factory=dict)  # each one's group

    @property
    def names(self) -> list[str]:
        return [*self.cameras, *self.folders]


class Memory(Protocol):
    """What an assembler or monitor may look up and note, so that a restart changes nothing."""

    def recall(self, key: str, default: Any = None) -> Any: ...

    def remember(self, key: str, value: Any) -> None: ...

    def latest_print(self, build: str) -> list[Result]:
        """The results of this build's newest print, oldest first."""


class NoMemory:
    """The `Memory` for commands that inspect existing files, and have no earlier results."""

    def recall(self, key: str, default: Any = None) -> Any:
        return default

    def remember(self, key: str, value: Any) -> None:
        pass

    def latest_print(self, build: str) -> list[Result]:
        return []


class Assembler(Protocol):
    """Gathers images as they come, in any order, late, twice or never. Not thread-safe."""

    def add_file(self, piece: Piece, below: PurePath) -> bool:
        """`below` is its path in its source's folder. False if the model has no use for it.

        A file that fits no part raises FlawboxError.
        """

    def plan(self, command: TriggerCommand) -> ShotList:
        """Counts the trigger. One that this box could never answer raises FlawboxError."""

    def add_frames(self, plan: ShotList, pieces: Mapping[str, Piece]) -> None:
        """Frames that could not be taken are added too, so that no partner waits for them."""

    def due(self, now: float) -> list[WholePart]:
        """The parts that are complete, or out of time. `math.inf` gives all that are left."""

    def worth_an_early_look(self) -> list[WholePart]:
        """Incomplete parts whose images so far may already show trouble. Each is given once."""

    def new_build(self, name: str | None) -> None:
        """The printer starts another job. FlawboxError where there are no builds."""


def input_name(source: str, phase: str) -> str:
    return f"{source}/{phase}" if source else phase
