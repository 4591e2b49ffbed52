"""Sets a board's threshold from the scores of good frames that the model never learned from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edge.bundle.manifest import Threshold

DEFAULT_RATE = 0.05
DOUBT_RATE = 0.01  # a fail below the level for this rate is doubtful
TAIL_SHARE = 0.3
FEWEST_MAXIMA = 30
CONFIDENCE = 0.95
FEWEST_TO_POOL, MOST_TO_POOL = 10, 150  # held-out parts
_CAUTION = 0.7  # of the rate, since a correction for having been trained on may fall short
FEWEST_FOR_GAP = 5  # held-out defective parts; a new defect undercuts all of three too often
BLOCKS = 4  # a side
_STRAY_RATE, _MOST_STRAY_SHARE = 0.005, 0.1


@dataclass(frozen=True)
class GoodFrame:
    """What the threshold needs to know of one held-out good frame."""

    maxima: np.ndarray  # the highest score in each of BLOCKS x BLOCKS blocks, or in the whole
    pixels: int
    part: int  # frames of one part share it
    refused: bool = False  # by a check other than the score

    @classmethod
    def of(cls, scores: np.ndarray, pixels: int, part: int, refused: bool = False) -> "GoodFrame":
        strips = np.array_split(scores, BLOCKS)
        blocks = (block for strip in strips for block in np.array_split(strip, BLOCKS, axis=1))
        return cls(np.array([block.max() for block in blocks], float), pixels, part, refused)

    @property
    def score(self) -> float:
        return float(self.maxima.max())


def fit_threshold(
    frames: Sequence[GoodFrame],
    rate: float | None = None,
    held_out_defects: Sequence[float] = (),
    taught_defects: Sequence[float] = (),
    learned: Sequence[GoodFrame] = (),
) -> Threshold:
    """The level at which a new good part is rejected with probability `rate`, by any check.

    Without a `rate` it is DEFAULT_RATE, unless the scores of defective frames leave a clear gap.
    `frames` were held out. Those that the model has `learned` from only steady the estimate.
    """
    wanted, tail = rate or DEFAULT_RATE, _Tail(frames)
    scores = np.array([frame.score for frame in frames])
    highest = float(scores.max())
    # Frames that other checks reject use up part of the allowed rate, but at most half of it.
    spent = float(np.average([frame.refused for frame in frames], weights=_part_weights(frames)))
    pools = []
    if FEWEST_TO_POOL <= tail.parts <= min(MOST_TO_POOL, len(learned)):
        pools = [[*frames, *raised] for raised in _as_if_held_out(learned, scores)]

    def level_for(share: float) -> float:
        """A quantile of few frames is unbiased but noisy, so bounds from all frames limit it."""
        left = max(share - spent, share / 2)
        least = min((_level(pool, left) for pool in pools), default=-math.inf)
        most = max((_level(pool, _CAUTION * left) for pool in pools), default=math.inf)
        return min(max(_level(frames, left), least), most)

    level, sure = level_for(wanted), level_for(DOUBT_RATE)
    observed = tail.parts >= parts_to_observe(max(wanted - spent, wanted / 2))
    method: Literal["observed", "tail fit", "gap"] = "observed" if observed else "tail fit"
    lowest = min([*held_out_defects, *taught_defects], default=-math.inf)
    if not rate and len(held_out_defects) >= FEWEST_FOR_GAP and lowest > sure > level:
        level, method = min((level + lowest) / 2, sure), "gap"
    elif missed := [score for score in held_out_defects if highest < score <= level]:
        level = (highest + min(missed)) / 2
    typical = float(np.median(scores))
    return Threshold(
        level=level,
        false_reject_rate=wanted,
        rate_is_stated=rate is not None,
        doubt_margin=sure - level,
        frames=len(frames),
        parts=tail.parts,
        method=method,
        frame_pixels=int(np.median([frame.pixels for frame in frames])),
        tail_scale=tail.excess / tail.count,
        typical_score=typical,
        score_spread=1.4826 * float(np.median(np.abs(scores - typical))),
    )


def find_strays(frames: Sequence[GoodFrame]) -> list[int]:
    """The frames, a tenth of the parts at most, that score too far above the rest to be good."""
    worst = sorted(_worst_of_parts(frames), key=lambda frame: -frame.score)
    for count in range(min(math.ceil(_MOST_STRAY_SHARE * len(worst)), len(worst) - 2), 0, -1):
        rest = worst[count:]
        fence = rest[0].score + _Tail(rest).rise(1 / _STRAY_RATE)
        if worst[count - 1].score > fence:
            return [index for index, frame in enumerate(frames) if frame.score > fence]
    return []


def explain_threshold(threshold: Threshold) -> str:
    """The rejects to expect, and what the held-out frames do and do not prove, in words."""
    count, rate = threshold.parts or threshold.frames, threshold.false_reject_rate
    source = f"{threshold.frames} held-out good frames"
    if count < threshold.frames:
        source += f" of {count} part{'s' * (count > 1)}"
    margin, rejects = threshold.doubt_margin or 0, f"about {100 * rate:g}"
    rejected = max(math.floor((count + 1) * rate + 1e-9) - 1, 0)
    how = f"fitted to the tail of their scores ({parts_to_observe(rate)} parts would measure it)"
    if threshold.method == "observed":
        how = "a quantile of their scores"
    elif threshold.method == "gap":
        how = "raised into the clear gap between them and your defects"
        rejects = f"fewer than {100 * rate:g}" if margin > 0 else f"about {100 * DOUBT_RATE:g}"
    guess = " So few parts make that a guess: add more." if count < FEWEST_TO_POOL else ""
    doubt = (
        f" A fail below {threshold.level + margin:.3f} is marked doubtful; "
        f"about {100 * DOUBT_RATE:g} in 100 good parts scores higher."
    )
    return (
        f"Threshold {threshold.level:.3f}, from {source}: {how}. "
        f"Expect {rejects} of 100 good parts to be rejected.{guess}"
        f"{doubt if margin > 0 else ''} "
        f"At {CONFIDENCE:.0%} confidence, {count} part{'s prove' if count > 1 else ' proves'} "
        f"a rate below {100 * _upper_rate(count, rejected):.1f} %."
    )


def parts_to_observe(rate: float) -> int:
    """The fewest held-out parts among which one in `1 / rate` can be counted directly."""
    return math.ceil(1 / rate - 1e-9) - 1


def _level(frames: Sequence[GoodFrame], rate: float) -> float:
    """A quantile of the scores if there are enough parts, or else from the fitted tail."""
    scores, weights = np.array([frame.score for frame in frames]), _part_weights(frames)
    parts, order = round(weights.sum()), np.argsort(scores)
    if parts < parts_to_observe(rate):
        return max(_Tail(frames).level(rate), float(scores.max()))
    return float(np.interp(1 - rate, np.cumsum(weights[order]) / (parts + 1), scores[order]))


def _as_if_held_out(learned: Sequence[GoodFrame], held_out: np.ndarray) -> list[list[GoodFrame]]:
    """Raises the training frames' scores to what held-out frames would get.

    It gives two versions, since training may have lowered all their scores, or only the high
    ones.
    """
    scores = np.array([frame.score for frame in learned])
    middle, upper = float(np.median(scores)), np.linspace(0.5, 0.9, 5)
    held, own = (np.quantile(x, upper, method="weibull") for x in (held_out, scores))
    shift = max(float(np.mean(held - own)), 0)
    held, own = (np.clip(x - middle, 0, np.quantile(x - middle, 0.95)) for x in (held_out, scores))
    stretch = max(float(held.mean() / max(own.mean(), 1e-9)) - 1, 0)
    return [
        [replace(f, maxima=f.maxima + shift) for f in learned],
        [replace(f, maxima=f.maxima + stretch * np.maximum(f.maxima - middle, 0)) for f in learned],
    ]


class _Tail:
    """An exponential tail, fitted to the highest scores of the parts."""

    def __init__(self, frames: Sequence[GoodFrame]) -> None:
        worst = _worst_of_parts(frames)
        whole = any(frame.maxima.size == 1 for frame in worst)
        blocks = np.array([[frame.score] if whole else frame.maxima for frame in worst])
        self.parts = len(blocks)
        # With few parts, pieces of their frames stand in as smaller frames.
        enough = (n for n in (1, 2, 4, 8) if n * self.parts >= FEWEST_MAXIMA)
        self._pieces = min(next(enough, BLOCKS**2), blocks.shape[1])
        if blocks.size == 1:  # one score shows no tail
            blocks, self._pieces = np.repeat(blocks, 2, 1), 2
        maxima = np.sort(blocks.reshape(self.parts, self._pieces, -1).max(2), axis=None)
        self.count = max(round(TAIL_SHARE * len(maxima)), 1)
        self._start, self._share = maxima[-self.count - 1], (self.count + 1) / (len(maxima) + 1)
        self.excess = float((maxima[-self.count :] - self._start).sum())

    def level(self, rate: float) -> float:
        return float(self._start + self.rise(self._share / (rate / self._pieces)))

    def rise(self, rarity: float) -> float:
        """What makes a score `rarity` times rarer; exact although the scale is only estimated."""
        return float(self.excess * (rarity ** (1 / self.count) - 1))


def _worst_of_parts(frames: Sequence[GoodFrame]) -> list[GoodFrame]:
    return list({frame.part: frame for frame in sorted(frames, key=lambda f: f.score)}.values())


def _part_weights(frames: Sequence[GoodFrame]) -> np.ndarray:
    """The frames of a part weigh 1 together."""
    _, part, shots = np.unique([f.part for f in frames], return_inverse=True, return_counts=True)
    return 1 / shots[part]


def _upper_rate(count: int, rejected: int) -> float:
    """The Clopper-Pearson upper bound."""
    rates = np.geomspace(1e-5, 1, 20_000)
    at_most = sum(
        float(math.comb(count, k)) * rates**k * (1 - rates) ** (count - k)
        for k in range(rejected + 1)
    )
    return float(rates[np.argmax(at_most <= 1 - CONFIDENCE)])
