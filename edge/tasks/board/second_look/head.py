"""Tells the spots of labelled defects from good spots, by kernel logistic regression.

Defects come in several kinds, which no single direction separates from the good spots. So a spot's
likeness to each example counts too.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_LINEAR_SHARE = 0.1  # of the kernel; it still ranks a spot that is unlike every example
_NEWTON_STEPS, _PENALTY = 7, 0.05


@dataclass(frozen=True)
class Head:
    """The log-odds that a spot shows a defect."""

    linear: np.ndarray  # on a summary, the offset last
    points: np.ndarray  # the examples' summaries, times `scale`
    gains: np.ndarray  # of the likeness to each point
    scale: np.ndarray  # one value, which gives the good summaries a total variance of 1

    @classmethod
    def straight(cls, linear: np.ndarray) -> "Head":
        return cls(linear, np.zeros((0, len(linear) - 1), np.float32), np.zeros(0), np.ones(1))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        if "head_points" not in arrays:
            return cls.straight(arrays["head"])
        points = arrays["head_points"].astype(np.float32)
        return cls(arrays["head"], points, arrays["head_gains"], arrays["head_scale"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        if not len(self.points):
            return {"head": self.linear}
        curved = {"head_gains": self.gains, "head_scale": self.scale}
        return {"head": self.linear, "head_points": self.points.astype(np.float16)} | curved

    def log_odds(self, summaries: np.ndarray) -> np.ndarray:
        likeness = _likeness((summaries * self.scale).astype(np.float32), self.points)
        return np.asarray(summaries @ self.linear[:-1] + self.linear[-1] + likeness @ self.gains)


def summarize(descriptors: np.ndarray) -> np.ndarray:
    """[spots, tokens, features] to one row a spot: its middle token and its mean token."""
    return np.hstack([descriptors[:, descriptors.shape[1] // 2], descriptors.mean(1)])


def fit_head(good: np.ndarray, defective_frames: list[np.ndarray]) -> Head:
    """From summaries, by Newton's method. Both classes weigh the same, and so does each defective
    frame, however many spots its defect covers."""
    scale = 1 / np.sqrt(good.var(0).sum(keepdims=True, dtype=float) + 1e-4)
    # Rounded as they will be stored.
    points = (np.vstack([good, *defective_frames]) * scale).astype(np.float16).astype(np.float32)
    centre = points[: len(good)].mean(0)
    centred = points - centre
    kernel = _likeness(points, points) + _LINEAR_SHARE * (centred @ centred.T).astype(float) + 1
    truth = np.arange(len(points)) >= len(good)
    shares = [np.full(len(f), 1 / len(f) / len(defective_frames)) for f in defective_frames]
    weights = len(points) / 2 * np.concatenate([np.full(len(good), 1 / len(good)), *shares])
    gains = np.zeros(len(points))
    for _ in range(_NEWTON_STEPS):
        odds = kernel @ gains
        chance = (1 + np.tanh(odds / 2)) / 2
        curvature = weights * chance * (1 - chance) + 1e-6
        wanted = odds + weights * (truth - chance) / curvature
        gains = np.linalg.solve(kernel + np.diag(_PENALTY / curvature), wanted)
    direction = _LINEAR_SHARE * gains @ centred
    linear = np.append(direction * scale, gains.sum() - direction @ centre)
    return Head(linear, points, gains, scale)


def _likeness(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    lengths = [np.einsum("ij,ij->i", side, side) for side in (rows, points)]
    return np.asarray(np.exp(2 * rows @ points.T - lengths[0][:, None] - lengths[1]))
