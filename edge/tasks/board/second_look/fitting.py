"""Fits how a spot's three signals add up. It needs only numpy, so a box can do it too.

They are the small network's score, the spot's distance from the good spots, and, once there are
labelled defects, a classifier: the head.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import safetensors.numpy

from edge.tasks.board.second_look.describing import TOKENS
from edge.tasks.board.second_look.examples import Example, examples_from_arrays, examples_to_arrays
from edge.tasks.board.second_look.head import Head, fit_head, summarize

_ODDEST_TOKENS = 3
_DISTANCE_WEIGHT, _HEAD_WEIGHT = 0.6, 1.7  # against the score's 1, each in units of its spread
_FRAMES_FOR_HALF_WEIGHT = 3  # a head from few defective frames is trusted less
# A few similar frames would give a tiny spread, and so a huge weight to that signal.
_LEAST_SPREADS = np.array([0.05, 0.02, 0.3])
_FOLDS = 4


@dataclass(frozen=True)
class Fusion:
    """A fitted second look, with the examples that it rests on."""

    examples: Sequence[Example]
    head: Head  # gives zero without labelled defects
    weights: np.ndarray  # of the score, the distance, the head and 1
    left_out: np.ndarray  # the good examples' spots in order, each fused without its own part

    def fuse(self, scores: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
        """Each spot's score, in the small network's unit."""
        distances = _distances(descriptors.reshape(-1, self._bank.shape[1]) @ self._bank.T)
        odds = self.head.log_odds(summarize(descriptors))
        return self.weights @ np.array([scores, distances, odds, np.ones(len(scores))])

    @cached_property
    def _bank(self) -> np.ndarray:
        good = np.concatenate([e.descriptors for e in self.examples if e.label.role == "good"])
        return good.reshape(-1, good.shape[2])

    def fuse_examples(self) -> Iterator[np.ndarray]:
        """Each example's spots. A good one is judged as if its part had not been among them."""
        first = 0
        for example in self.examples:
            if example.label.role == "good":
                yield self.left_out[first : (first := first + len(example.scores))]
            else:
                yield self.fuse(example.scores, example.descriptors)

    def to_bytes(self) -> bytes:
        fitted = self.head.to_arrays() | {"weights": self.weights, "left_out": self.left_out}
        return safetensors.numpy.save(examples_to_arrays(self.examples) | fitted)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Fusion":
        arrays = safetensors.numpy.load(content)
        examples = examples_from_arrays(arrays)
        fusion = cls(examples, Head.from_arrays(arrays), arrays["weights"], arrays["left_out"])
        # A box holds several products, so each good example keeps only a view into the bank.
        spots = fusion._bank.reshape(-1, *examples[0].descriptors.shape[1:])
        for index, example in enumerate(examples):
            if example.label.role == "good":
                own, spots = np.split(spots, [len(example.scores)])
                examples[index] = replace(example, descriptors=own)
        return fusion


def fit_fusion(examples: Sequence[Example]) -> Fusion:
    """Needs two good examples at least. Held-out ones are only carried along.

    Good frames keep their median score and spread, so one threshold serves the spots that get a
    second look and those that get none.
    """
    good = [example for example in examples if example.label.role == "good"]
    defective = [e for e in examples if e.label.role == "defective" and len(e.scores)]
    counts = [len(example.scores) for example in good]
    frames = np.repeat(np.arange(len(good)), counts)
    parts = np.repeat(np.unique([e.label.part for e in good], return_inverse=True)[1], counts)
    parts = parts if parts.any() else frames
    scores = np.concatenate([example.scores for example in good])
    descriptors = np.concatenate([example.descriptors for example in good])
    summaries = summarize(descriptors)
    # Each good spot is judged as a new one would be: without its own part.
    witnesses = np.array([scores, _distances_to_other_parts(descriptors, parts), 0 * scores])

    def fused(head: Head, head_weight: float) -> Fusion:
        spreads = np.maximum([_usual_and_spread(w, frames)[1] for w in witnesses], _LEAST_SPREADS)
        gains = np.array([1, _DISTANCE_WEIGHT, head_weight]) / spreads
        usual, spread = _usual_and_spread(gains @ witnesses, frames)
        scale = spreads[0] / max(spread, 1)
        offset = _usual_and_spread(scores, frames)[0] - scale * usual
        weights = np.append(scale * gains, offset)
        return Fusion(examples, head, weights, scale * gains @ witnesses + offset)

    plain = fused(Head.straight(np.zeros(summaries.shape[1] + 1)), 0)
    if not defective:
        return plain
    defects = [summarize(defect_spots(e, plain).descriptors) for e in defective]
    for fold in np.unique(parts % _FOLDS):
        aside = parts % _FOLDS == fold
        witnesses[2, aside] = fit_head(summaries[~aside], defects).log_odds(summaries[aside])
    trust = len(defective) / (len(defective) + _FRAMES_FOR_HALF_WEIGHT)
    return fused(fit_head(summaries, defects), _HEAD_WEIGHT * trust)


def defect_spots(example: Example, fusion: Fusion) -> Example:
    """The spots that show a defective frame's defect: without a mask, the highest one."""
    if example.label.marked:
        return example
    top = [fusion.fuse(example.scores, example.descriptors).argmax()]
    return replace(example, scores=example.scores[top], descriptors=example.descriptors[top])


def _distances(cosines: np.ndarray) -> np.ndarray:
    """From [spots x tokens, good tokens]: the mean distance of each spot's most unusual tokens
    from their nearest good token."""
    nearest = np.sort(cosines.max(1).reshape(-1, TOKENS), 1)[:, :_ODDEST_TOKENS]
    return np.sqrt(np.maximum(2 - 2 * nearest, 0)).mean(1)


def _distances_to_other_parts(descriptors: np.ndarray, parts: np.ndarray) -> np.ndarray:
    _, tokens, features = descriptors.shape
    bank, distances = descriptors.reshape(-1, features), np.empty(len(parts))
    for some in np.array_split(np.arange(len(parts)), len(parts) // 64 + 1):
        cosines = (descriptors[some].reshape(-1, features) @ bank.T).reshape(len(some), tokens, -1)
        same = np.repeat(parts[some, None] == parts, tokens, 1)[:, None]
        distances[some] = _distances(np.where(same, -1, cosines).reshape(-1, len(bank)))
    return distances


def _usual_and_spread(values: np.ndarray, frames: np.ndarray) -> tuple[float, float]:
    """Of each frame's highest value."""
    highest = np.maximum.reduceat(values, np.unique(frames, return_index=True)[1])
    low, usual, high = np.quantile(highest, [0.25, 0.5, 0.9])
    return float(usual), float(high - low)
