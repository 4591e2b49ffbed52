"""The spots that a second look is fitted on, as a bundle keeps them for fitting it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import TypeAdapter

from edge.base.records import Record


class Label(Record):
    """What is known of an example's frame."""

    role: Literal["good", "held_out", "defective", "checked"]
    """Held-out frames are good, and checked ones defective, but the fit does not see them."""
    origin: str = ""
    """The frame's name in its data set, or its key among a box's corrections."""
    is_correction: bool = False
    """A person picked it out, most likely since a model was wrong or in doubt."""
    part: int = 0
    """Good frames of one part share it."""
    kind: str | None = None
    """A defective frame's sort of defect."""
    marked: bool = False
    """All its spots lie on a mask. Otherwise a defect is only known to be among them."""
    top: float = 0
    """The small network's highest score, before any averaging."""
    rest: float = 0
    """The highest score outside its spots."""

    @property
    def is_defective(self) -> bool:
        return self.role in ("defective", "checked")


@dataclass(frozen=True)
class Example:
    """The spots of one frame."""

    label: Label
    scores: np.ndarray  # [spots], the small network's
    descriptors: np.ndarray  # [spots, tokens, features]


_INDEX = TypeAdapter(list[tuple[Label, int]])


def examples_to_arrays(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    index = _INDEX.dump_json([(example.label, len(example.scores)) for example in examples])
    return {
        "index": np.frombuffer(index, np.uint8),
        "scores": np.concatenate([example.scores for example in examples]).astype(np.float32),
        "descriptors": np.concatenate([e.descriptors for e in examples]).astype(np.float16),
    }


def examples_from_arrays(arrays: dict[str, np.ndarray]) -> list[Example]:
    labels, counts = zip(*_INDEX.validate_json(arrays["index"].tobytes()), strict=True)
    scores, descriptors = (
        [own.astype(np.float32) for own in np.split(arrays[name], np.cumsum(counts)[:-1])]
        for name in ("scores", "descriptors")
    )
    return [Example(*parts) for parts in zip(labels, scores, descriptors, strict=True)]
