"""The result that `inspect --json` prints and the box publishes."""

from datetime import datetime, timezone
from typing import Literal
from uuid import uuid4

from pydantic import AwareDatetime, Field

from edge.base.findings import ClassTotal, Defect, LocatedBoard, Verdict
from edge.base.printed_parts import LayerGeometry
from edge.base.reasons import Reason
from edge.base.records import Record


class SideResult(Record):
    """One side of a board that several cameras see."""

    verdict: Verdict
    score: float | None
    threshold: float | None
    size: tuple[int, int] | None
    """Width and height of this side's frame and mask."""
    board: LocatedBoard | None = None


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
    """From the trigger, or the file's name without its extension."""
    request_id: str | None = None
    """From the trigger."""
    partner_request_id: str | None = None
    """Where a layer's two images had a trigger each: from the earlier one."""
    build: str | None = None
    print_number: int | None = None
    """Layers on a box: 1, or 2 and so on for a build that is printed again under its name."""
    layer: int | None = None
    source: str | None = None
    """On a box with several board cameras: the worst side, which `score` and the mask are from."""
    height_mm: float | None = None
    """Layers with CAD: the top of the layer above the build plate."""
    cad: LayerGeometry | None = None
    """Layers with CAD: the parts in this layer, and where it lies in the build."""
    captured_at: AwareDatetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    """UTC."""
    written_at: AwareDatetime | None = None
    """Layers from files: the newest file's own time, which helps to tell two prints apart."""
    verdict: Verdict
    reason: str | None = None
    """Why it failed, or could not be inspected."""
    reason_code: Reason | None = None
    """For an `error`: its cause, for programs."""
    doubtful: bool = False
    """A `fail` so near the threshold that a person should check the part."""
    grade: str | None = None
    """Where the product has grading rules."""
    board: LocatedBoard | None = None
    """Where the product has a layout."""
    score: float | None = None
    """Boards: the highest anomaly score. Layers: the highest ratio of class area to limit."""
    threshold: float | None = None
    """A score above this fails."""
    product: str | None = None
    """The name under which the model is installed."""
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
    sides: dict[str, SideResult] = {}
    """On a box with several board cameras: each side by its source."""
    sample: Literal["good", "bad"] | None = None
    """A run of a known part, which is left out of counts."""

    @property
    def build_title(self) -> str | None:
        """Tells the prints of one build apart, in history, alarms and reports."""
        return None if self.build is None else build_title(self.build, self.print_number)

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)


def build_title(build: str, print_number: int | None) -> str:
    return build if (print_number or 1) == 1 else f"{build} (print {print_number})".lstrip()
