"""Fits how a spot's signals add up. It needs only numpy, so a box can do it too.

They are the small network's score and the spot's distance from good surface. Labelled defects add
two more: a classifier, called the head, and the contrast, which says how much nearer the spot lies
to them than to good surface.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy

from edge.backends.backbone import FEATURES
from edge.tasks.board.second_look.bank import NEIGHBOURS, Bank, principal_axes
from edge.tasks.board.second_look.examples import (
    Example,
    StoredExamples,
    examples_from_arrays,
    examples_to_arrays,
)
from edge.tasks.board.second_look.head import Head, fit_head, summarize

_ODDEST_TOKENS = 3
# Against the score's 1, each in units of its spread.
_DISTANCE_WEIGHT, _HEAD_WEIGHT, _CONTRAST_WEIGHT = 0.6, 1.4, 0.7
_FRAMES_FOR_HALF_WEIGHT = 3  # what few defective frames teach is trusted less
# A few similar frames would give a tiny spread, and so a huge weight to that signal.
_LEAST_SPREADS = np.array([0.05, 0.02, 0.3, 0.02])
_FOLDS = 4


@dataclass(frozen=True)
class Fusion:
    """A fitted second look, with the examples that it rests on."""

    examples: Sequence[Example]
    good: Bank
    defects: Bank | None
    head: Head  # gives zero without labelled defects
    weights: np.ndarray  # of the score, the distance, the head, the contrast and 1
    left_out: np.ndarray  # the good examples' spots in order, each fused without its own part

    def fuse(self, scores: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
        """Each spot's score, in the small network's unit."""
        distances = self.good.distances(descriptors)
        odds = self.head.log_odds(summarize(descriptors))
        strangeness = _strangeness(descriptors, distances, self.good)
        contrast = _contrast(descriptors, distances, self.defects)
        return self.weights @ np.array([scores, strangeness, odds, contrast, np.ones(len(scores))])

    def fuse_examples(self) -> Iterator[np.ndarray]:
        """Each example's spots. A good one is judged as if its part had not been among them."""
        first = 0
        for example in self.examples:
            if example.label.role == "good":
                yield self.left_out[first : (first := first + len(example.scores))]
            else:
                yield self.fuse(example.scores, example.descriptors)

    def to_bytes(self) -> bytes:
        fitted = {"weights": self.weights, "left_out": self.left_out, "axes": self.good.axes}
        if self.defects:
            fitted["defect_tokens"] = self.defects.columns
        arrays = examples_to_arrays(self.examples) | self.head.to_arrays() | fitted
        # safetensors writes an array's memory as it lies.
        return safetensors.numpy.save({k: np.ascontiguousarray(a) for k, a in arrays.items()})

    @classmethod
    def from_bytes(cls, content: bytes) -> "Fusion":
        arrays = safetensors.numpy.load(content)
        weights, neighbours = arrays["weights"], NEIGHBOURS
        if (axes := arrays.get("axes")) is None:  # format 2: the nearest token, and no contrast
            axes, neighbours = np.eye(FEATURES, dtype=np.float32), 1
            weights = np.insert(weights, -1, 0)
        good = (e.good_tokens for e in examples_from_arrays(arrays) if e.label.role == "good")
        defects = arrays.get("defect_tokens")
        return cls(
            StoredExamples(content),
            Bank.of(good, axes, neighbours),
            None if defects is None else Bank(axes, defects, neighbours),
            Head.from_arrays(arrays),
            weights,
            arrays["left_out"],
        )


def fit_fusion(examples: Sequence[Example]) -> Fusion:
    """Needs two good examples at least. Held-out ones are only carried along.

    Good frames keep their median score and spread, so one threshold serves the spots that get a
    second look and those that get none.
    """
    good = [example for example in examples if example.label.role == "good"]
    defective = [e for e in examples if e.label.role == "defective" and len(e.scores)]
    frames = np.repeat(np.arange(len(good)), [len(example.scores) for example in good])
    frame_parts = np.unique([example.label.part for example in good], return_inverse=True)[1]
    frame_parts = frame_parts if frame_parts.any() else np.arange(len(good))
    parts = frame_parts[frames]
    scores = np.concatenate([example.scores for example in good])
    descriptors = np.concatenate([example.descriptors for example in good])
    summaries = summarize(descriptors)
    tokens = [example.good_tokens for example in good]
    bank = Bank.of(tokens, principal_axes(np.concatenate(tokens)), NEIGHBOURS)
    # Each good spot is judged as a new one would be: without its own part.
    owners, distances = np.repeat(frame_parts, [*map(len, tokens)]), np.empty(descriptors.shape[:2])
    for part in np.unique(parts):
        distances[parts == part] = bank.distances(descriptors[parts == part], owners == part)
    witnesses = np.zeros((len(_LEAST_SPREADS), len(scores)))
    witnesses[:2] = scores, _strangeness(descriptors, distances, bank)

    def fused(head: Head, defects: Bank | None, trust: float) -> Fusion:
        spreads = np.maximum([_usual_and_spread(w, frames)[1] for w in witnesses], _LEAST_SPREADS)
        gains = [1, _DISTANCE_WEIGHT, trust * _HEAD_WEIGHT, trust * _CONTRAST_WEIGHT] / spreads
        usual, spread = _usual_and_spread(gains @ witnesses, frames)
        scale = spreads[0] / max(spread, 1)
        offset = _usual_and_spread(scores, frames)[0] - scale * usual
        weights = np.append(scale * gains, offset)
        return Fusion(examples, bank, defects, head, weights, scale * gains @ witnesses + offset)

    plain = fused(Head.straight(np.zeros(summaries.shape[1] + 1)), None, 0)
    if not defective:
        return plain
    shown = [defect_spots(example, plain) for example in defective]
    views = [np.concatenate([example.descriptors, example.turned]) for example in shown]
    defects, positives = Bank.of(views, bank.axes, NEIGHBOURS), [*map(summarize, views)]
    witnesses[3] = _contrast(descriptors, distances, defects)
    for fold in np.unique(parts % _FOLDS):
        aside = parts % _FOLDS == fold
        witnesses[2, aside] = fit_head(summaries[~aside], positives).log_odds(summaries[aside])
    trust = len(defective) / (len(defective) + _FRAMES_FOR_HALF_WEIGHT)
    return fused(fit_head(summaries, positives), defects, trust)


def defect_spots(example: Example, fusion: Fusion) -> Example:
    """The spots that show a defective frame's defect: without a mask, the highest one."""
    if example.label.marked:
        return example
    best = int(fusion.fuse(example.scores, example.descriptors).argmax())
    top = slice(best, best + 1)
    return replace(
        example,
        scores=example.scores[top],
        descriptors=example.descriptors[top],
        turned=example.turned[top],
    )


def _strangeness(descriptors: np.ndarray, from_good: np.ndarray, good: Bank) -> np.ndarray:
    return _oddest(np.hypot(from_good, good.remainders(descriptors)))


def _contrast(descriptors: np.ndarray, from_good: np.ndarray, defects: Bank | None) -> np.ndarray:
    if not defects:
        return np.zeros(len(descriptors))
    return _oddest(from_good - defects.distances(descriptors))


def _oddest(of_tokens: np.ndarray) -> np.ndarray:
    """From [spots, tokens]: the mean of each spot's highest values."""
    return np.sort(of_tokens, 1)[:, -_ODDEST_TOKENS:].mean(1)


def _usual_and_spread(values: np.ndarray, frames: np.ndarray) -> tuple[float, float]:
    """Of each frame's highest value."""
    highest = np.maximum.reduceat(values, np.unique(frames, return_index=True)[1])
    low, usual, high = np.quantile(highest, [0.25, 0.5, 0.9])
    return float(usual), float(high - low)
