"""What a bundle says about itself."""

import math
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from edge.base.classes import PART, POWDER
from edge.base.messages import TaskName
from edge.base.records import Record
from edge.imaging.bit_depth import Bits
from edge.imaging.frame_checks import ImageLimits
from edge.imaging.ignore_regions import Polygon
from edge.imaging.tiling import Tiling

FORMAT, OLDEST_FORMAT = 3, 1
BACKBONES = "backbones/"  # members that are the same for every product
LEAST_TOLERANCE, MOST_TOLERANCE = 0.001, 0.4  # from 0.5 on, a constant output would pass
DEMO_NOTICE = (
    "This is a demo model, trained on simulated images. Its findings say nothing about real parts."
)

Preset = Literal["edge", "paper"]
Runtime = Literal["onnxruntime", "tensorrt"]
Precision = Literal["float32", "fp16", "int8"]
BackbonePrecision = Literal["float32", "int8"]
# Class names become topic levels and tag names, so they hold no separator or wildcard.
ClassName = Annotated[str, Field(pattern=r"^\w{1,64}$")]


class Input(Record):
    """One of the images that the model takes."""

    name: str
    """`image` for boards; `fusion` or `spread` for layers, or `<camera>/fusion` and so on."""
    channels: Literal[1, 3]
    bits: Bits | None = None
    """How many bits the 16-bit training files used. Absent if they had 8."""
    limits: ImageLimits | None = None
    """What a usable frame looks like, from the training frames."""

    @property
    def camera(self) -> str:
        """Empty on a machine with one camera."""
        return self.name.rpartition("/")[0]

    @property
    def shows_parts(self) -> bool:
        """Layers: false for an image taken after spreading, when powder covers the parts."""
        return self.name.rpartition("/")[2] != "spread"


class Threshold(Record):
    """The score above which a board fails, and the evidence for it."""

    level: float
    false_reject_rate: float = Field(gt=0, lt=1)
    rate_is_stated: bool = True
    """False for the default, which a clear gap to the known defects may lower."""
    doubt_margin: float | None = None
    """How much higher the level for 1 % is. A fail below that is doubtful."""
    frames: int
    """Good frames, held out from training, that it was set on."""
    parts: int | None = None
    """The different parts that they show. Without it, the rate holds per side, not per part."""
    method: Literal["observed", "tail fit", "gap"]
    frame_pixels: PositiveInt
    """The usual size of those frames."""
    tail_scale: float = Field(ge=0)
    """The rise in level that makes a false reject e times rarer."""
    typical_score: float
    """The median score of those frames."""
    score_spread: float
    """Their median absolute deviation, scaled to a standard deviation."""

    def for_pixels(self, pixels: int, sides: int = 1) -> float:
        """A larger frame or a further side is one more chance to show a rare good feature."""
        chances = max(pixels / self.frame_pixels, 1) * (sides if self.parts else 1)
        return self.level + self.tail_scale * math.log(chances)


class OutputSteps(Record):
    """What the bytes of a uint8 output stand for: `size` x (byte - `zero`)."""

    size: float = Field(gt=0)
    zero: int = Field(ge=0, le=255)


class Variant(Record):
    """One ONNX graph of the network."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")
    runtime: Runtime = "onnxruntime"
    precision: Precision = "float32"
    tolerance: float = Field(LEAST_TOLERANCE, gt=0, le=MOST_TOLERANCE)
    """How far the worst pixel may be from the reference, as a share of the reference's range."""
    threshold: Threshold | None = None
    """Boards only."""
    backbone: BackbonePrecision | None = None
    """Which graph of the second look's backbone runs with it."""
    output_steps: OutputSteps | None = None
    """Layers only, where the graph gives uint8 instead of float32."""
    metrics: dict[str, float] = {}
    """The figures on which it passed the export gate."""

    @property
    def file(self) -> str:
        return f"graphs/{self.name}.onnx"


def backbone_member(precision: BackbonePrecision) -> str:
    return f"{BACKBONES}{precision}.onnx"


class SecondLookRules(Record):
    """Which spots of a board are looked at again."""

    floor: float
    """Those that score above this, as half of the good frames do."""
    most_spots: int = Field(6, ge=1, le=64)
    backbone: str | None = None
    """The pretrained network that describes them. Without one, their scores are only averaged
    over shifted views."""
    context: int = Field(154, ge=16, le=1024)
    """The side, in pixels, of the window around a spot that the backbone sees."""
    blur: float = Field(0, ge=0, le=8)
    """In pixels, before that window is shrunk. Without it, fine texture would change the
    backbone's answer whenever the part moves by a pixel."""
    bridged_gap: int = Field(0, ge=0, le=256)
    """Around a spot, dips in the score map up to this many pixels wide are filled by half."""


class BoardRules(Record):
    """What counts as a defect on a board."""

    min_defect_mm: float = Field(0, ge=0)
    """Regions whose longer side is below this do not count."""
    ignore: list[Polygon] = Field([], max_length=100)
    """Regions that are not judged: corners as x, y in shares of the frame's width and height."""


class BedRules(Record):
    """When a difference from the usual powder bed counts as a defect."""

    levels: dict[str, dict[str, PositiveFloat]]
    """By input and filter: the response above which a difference is marked."""
    area_limit: PositiveFloat
    """The marked pixels of one class that a layer may hold, unless `area_limits` names it."""


class LayerRules(Record):
    """What fails a layer."""

    area_limits: dict[ClassName, PositiveFloat]
    """Per defect class, the pixels that a layer may hold and still pass."""
    severity: list[ClassName]
    """All classes, from harmless to most severe."""
    bed: BedRules | None = None
    """The bed check, where the bundle has one."""


class Manifest(Record):
    """The content of a bundle's manifest.json."""

    format: int = FORMAT
    name: str = Field(min_length=1, max_length=128)
    task: TaskName
    preset: Preset
    demo: bool = False
    """Trained on the simulator, and so refused on a real camera."""
    created_at: AwareDatetime
    inputs: list[Input] = Field(min_length=1, max_length=16)
    """In the order in which their channels are stacked."""
    classes: list[ClassName] = Field(min_length=2, max_length=250)
    """By mask value."""
    tiling: Tiling
    head: Literal["scores", "logits", "cell_pairs"]
    """What the graph's output holds."""
    mm_per_pixel: PositiveFloat | None = None
    variants: list[Variant] = Field(min_length=1, max_length=16)
    """The first is float32, as trained."""
    board: BoardRules | None = None
    second_look: SecondLookRules | None = None
    layer: LayerRules | None = None
    training: dict[str, JsonValue] = {}
    metrics: dict[str, JsonValue] = {}
    checksums: dict[str, str] = {}
    """SHA-256 of every other file in the bundle."""

    @property
    def taught_classes(self) -> list[str]:
        """The classes that had labelled pixels in training.

        The network cannot detect the others.
        """
        pixels = self.training.get("pixels")
        return [c for c in self.classes if not isinstance(pixels, dict) or pixels.get(c) != 0]

    @model_validator(mode="after")
    def _fits_its_task(self) -> "Manifest":
        if getattr(self, self.task) is None:
            raise ValueError(f"the rules for its task, {self.task}, are missing")
        if (self.head == "scores") != (self.task == "board"):
            raise ValueError(f"a {self.task} model cannot have the head {self.head}")
        if self.task == "board" and not all(variant.threshold for variant in self.variants):
            raise ValueError("a variant has no threshold")
        if (look := self.second_look) and (self.head != "scores" or self.tiling.fixed):
            raise ValueError("only a board model of the edge preset can have a second look")
        if look and look.backbone and not all(variant.backbone for variant in self.variants):
            raise ValueError("a variant has no backbone for the second look")
        if len({variant.name for variant in self.variants}) < len(self.variants):
            raise ValueError("two variants share a name")
        if self.layer:
            ruled = self.layer.area_limits.keys() & self.layer.severity
            if unruled := sorted({*self.classes} - {POWDER, PART} - ruled):
                raise ValueError(f"the class {unruled[0]} has no area limit or no severity")
        return self
