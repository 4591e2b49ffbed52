"""What travels from a trigger to its result."""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import NamedTuple
from uuid import uuid4

from pydantic import AwareDatetime, Field

from edge.daemon.messages import TriggerCommand
from edge.inspection import Frame, Inspection
from edge.result import Result


def utc_now() -> datetime:
    return datetime.now(timezone.utc)


class Ticket(TriggerCommand):
    """A trigger that is owed a result."""

    id: str = Field(default_factory=lambda: uuid4().hex)
    at: AwareDatetime = Field(default_factory=utc_now)


class SeenFile(NamedTuple):
    path: bytes
    stamp: str  # changes whenever the content may have
    digest: str


@dataclass(frozen=True)
class Shot:
    frame: Frame
    source: str
    original: bytes | None = None  # the file as it arrived
    ending: str = ""


@dataclass(frozen=True)
class Job:
    tickets: list[Ticket]  # several if a layer's images have their own triggers
    shots: dict[str, Shot] = field(default_factory=dict)  # by input name
    files: list[SeenFile] = field(default_factory=list)
    error: str | None = None
    captured_at: datetime | None = None


@dataclass(frozen=True)
class Outcome:
    result: Result
    inspection: Inspection
    classes: list[str]  # by mask value
