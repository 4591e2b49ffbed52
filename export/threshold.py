"""Sets a board's threshold from the scores of good frames that training never saw."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from edge.bundle.manifest import Threshold

TAIL_SHARE = 0.3
FEWEST_MAXIMA = 30
CONFIDENCE = 0.95
_BLOCKS = 4  # a side


def fit_threshold(
    frames: Iterable[tuple[np.ndarray, int]], rate: float, defect_scores: Sequence[float] = ()
) -> Threshold:
    """The level that a new good frame exceeds with probability `rate`.

    `frames` gives each good frame's score map and pixel count. `defect_scores` are of held-out
    defective frames: they can pull a fitted level down, but never below a good frame's score.
    """
    summaries = [(_block_maxima(scores), pixels) for scores, pixels in frames]
    blocks = np.stack([maxima for maxima, _ in summaries])
    scores, count = np.sort(blocks.max(1)), len(blocks)

    # With few frames, their parts stand in as smaller frames.
    parts = next((n for n in (1, 2, 4, 8) if n * count >= FEWEST_MAXIMA), _BLOCKS**2)
    maxima = np.sort(blocks.reshape(count, parts, -1).max(2), axis=None)
    tail = max(round(TAIL_SHARE * len(maxima)), 1)
    start = maxima[-tail - 1]
    excess = float((maxima[-tail:] - start).sum())

    rank = math.ceil((count + 1) * (1 - rate) - 1e-9)
    if rank <= count:
        level = float(scores[rank - 1])
    else:
        # Exact for an exponential tail whose scale is estimated from these excesses.
        rarity = (tail + 1) / (len(maxima) + 1) / (rate / parts)
        level = float(max(start + excess * (rarity ** (1 / tail) - 1), scores[-1]))
        if missed := [score for score in defect_scores if scores[-1] < score <= level]:
            level = float(scores[-1] + min(missed)) / 2
    typical = float(np.median(scores))
    return Threshold(
        level=level,
        false_reject_rate=rate,
        frames=count,
        method="observed" if rank <= count else "tail fit",
        frame_pixels=int(np.median([pixels for _, pixels in summaries])),
        tail_scale=excess / tail,
        typical_score=typical,
        score_spread=1.4826 * float(np.median(np.abs(scores - typical))),
    )


def explain_threshold(threshold: Threshold) -> str:
    """What the held-out frames do and do not prove, in words."""
    count, rate = threshold.frames, threshold.false_reject_rate
    needed = math.ceil(1 / rate) - 1
    how = (
        "observed on them"
        if threshold.method == "observed"
        else f"fitted to the tail of their scores, since observing it takes {needed}"
    )
    rejected = max(math.floor((count + 1) * rate + 1e-9) - 1, 0)
    return (
        f"Threshold {threshold.level:.3f} for {100 * rate:g} % false rejects, "
        f"from {count} held-out good frames: {how}. At {CONFIDENCE:.0%} confidence, "
        f"{count} frames prove a rate below {100 * _upper_rate(count, rejected):.1f} %."
    )


def _upper_rate(count: int, rejected: int) -> float:
    """The Clopper-Pearson upper bound."""
    rates = np.geomspace(1e-5, 1, 20_000)
    at_most = sum(
        float(math.comb(count, k)) * rates**k * (1 - rates) ** (count - k)
        for k in range(rejected + 1)
    )
    return float(rates[np.argmax(at_most <= 1 - CONFIDENCE)])


def _block_maxima(scores: np.ndarray) -> np.ndarray:
    strips = np.array_split(scores, _BLOCKS)
    return np.array([b.max() for strip in strips for b in np.array_split(strip, _BLOCKS, axis=1)])
