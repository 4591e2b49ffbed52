"""The result that `inspect --json` prints and the box publishes."""

from datetime import datetime, timezone
from typing import Any, Literal
from uuid import uuid4

from pydantic import AwareDatetime, Field

from edge.inspection import ClassTotal, Defect, Inspection, Verdict
from edge.records import Record


class Result(Record):
    """The outcome of one trigger."""

    schema_version: Literal[1] = Field(1, alias="schema")
    id: str = Field(default_factory=lambda: uuid4().hex)
    """Unique, and the same when sent again."""
    epoch: str | None = None
    """Names the box's store. A new store starts a new epoch."""
    seq: int | None = None
    """Counts from 1, without gaps, within an epoch."""
    part_id: str | None = None
    """From the trigger, or the file's name without its ending."""
    request_id: str | None = None
    """From the trigger."""
    partner_request_id: str | None = None
    """Where a layer's two images had a trigger each: from the earlier one."""
    build: str | None = None
    layer: int | None = None
    source: str | None = None
    """On a box with several board cameras: the one that the mask and defects are from."""
    height_mm: float | None = None
    """Layers with CAD: the top of the layer above the build plate."""
    captured_at: AwareDatetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    """UTC."""
    verdict: Verdict
    reason: str | None = None
    """Why it failed, or could not be inspected."""
    score: float | None = None
    """Boards: the highest anomaly score. Layers: the highest ratio of class area to limit."""
    threshold: float | None = None
    """A score above this fails."""
    model: str | None = None
    """The bundle's name and a digest of its content."""
    replayed: bool = False
    """Sent late, or asked for again."""
    size: tuple[int, int] | None = None
    """Width and height of the inspected frame and its mask."""
    defects: list[Defect] = []
    """The worst 200 regions at most."""
    totals: dict[str, ClassTotal] = {}
    """Count and area of every defect class."""

    @classmethod
    def of(cls, inspection: Inspection, **identity: Any) -> "Result":
        return cls(
            verdict=inspection.verdict,
            reason=inspection.reason,
            score=inspection.score,
            threshold=inspection.threshold,
            size=inspection.size,
            height_mm=inspection.height_mm,
            defects=inspection.defects,
            totals=dict(inspection.totals),
            **identity,
        )

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)
