"""What travels from a trigger to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from edge.base.errors import FlawboxError
from edge.base.result import Result
from edge.imaging.inspection import Frame, Inspection
from edge.sources.folder_files import Arrival
from edge.store.tickets import Ticket
from edge.tasks.assembling import Piece


@dataclass(eq=False, kw_only=True)
class Capture(Piece):
    """A camera's frame. One that could not be taken has neither frame nor ticket."""

    ticket: Ticket | None = None
    frame: Frame | None = None
    taken_at: datetime | None = None


@dataclass(frozen=True)
class Job:
    """A whole part with its pixels, ready for the inspector."""

    tickets: list[Ticket]  # several if a layer's images have their own triggers
    frames: dict[str, Frame] = field(default_factory=dict)  # by input name
    files: Sequence[Arrival] = ()
    error: FlawboxError | None = None
    captured_at: datetime | None = None
    adopts: Sequence[str] = ()  # earlier results that have turned out to be of this print
    written_at: datetime | None = None
    early: bool = False  # a check of an incomplete part, which can raise alarms but gives no result


@dataclass(frozen=True)
class Outcome:
    """A stored result, with the pixels behind it."""

    result: Result
    inspection: Inspection
    classes: list[str]  # by mask value
