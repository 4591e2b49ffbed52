"""The spots that a second look is fitted on, as a bundle keeps them for fitting it again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import safetensors.numpy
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
    turned: np.ndarray  # the same from crops turned by half; of a defective frame, or else empty
    surroundings: np.ndarray  # [count, features], from anywhere in a good frame's turned crops

    @property
    def good_tokens(self) -> np.ndarray:
        return np.vstack([*self.descriptors, self.surroundings])


class StoredExamples(Sequence[Example]):
    """Unpacked when first asked for. Only a refit needs them, and a box holds several products."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __getitem__(self, index: Any) -> Any:
        return self._examples[index]

    def __len__(self) -> int:
        return len(self._examples)

    @cached_property
    def _examples(self) -> list[Example]:
        return list(examples_from_arrays(safetensors.numpy.load(self._content)))


_INDEX = TypeAdapter(list[tuple[Label, int]])
_EXTRAS = "turned", "surroundings"  # which format 2 lacks


def examples_to_arrays(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    index = _INDEX.dump_json([(example.label, len(example.scores)) for example in examples])
    arrays: dict[str, np.ndarray] = {
        "index": np.frombuffer(index, np.uint8),
        "scores": np.concatenate([example.scores for example in examples]).astype(np.float32),
        "extra_counts": np.array([[len(getattr(e, name)) for e in examples] for name in _EXTRAS]),
    }
    for name in ("descriptors", *_EXTRAS):
        arrays[name] = np.concatenate([getattr(e, name) for e in examples]).astype(np.float16)
    return arrays


def examples_from_arrays(arrays: dict[str, np.ndarray]) -> Iterator[Example]:
    """One at a time, since in float32 they take twice the memory."""
    labels, counts = zip(*_INDEX.validate_json(arrays["index"].tobytes()), strict=True)
    none = arrays["descriptors"][:0]
    empty = {"turned": none, "surroundings": none[:, 0], "extra_counts": np.zeros((2, len(labels)))}
    arrays = empty | arrays
    lengths = [counts, counts, *arrays["extra_counts"]]
    columns = (
        np.split(arrays[name], np.cumsum(own, dtype=int)[:-1])
        for name, own in zip(("scores", "descriptors", *_EXTRAS), lengths, strict=True)
    )
    for label, *parts in zip(labels, *columns, strict=True):
        yield Example(label, *(part.astype(np.float32) for part in parts))
