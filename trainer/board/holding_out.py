"""Splits the good frames into those to train on and those that set the threshold."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.parallel import map_ahead
from edge.tasks.board.threshold import parts_to_observe
from trainer.board.dataset import GOOD, BoardSample
from trainer.board.near_copies import grain_of, group_near_copies
from trainer.board.survey import READ_THREADS, BoardReader, SurveyedFrame
from trainer.fingerprint import digest

FEWEST_IMAGES = 5
HELD_OUT_SHARE, MOST_HELD_OUT_SHARE = 0.2, 1 / 3
FEWEST_CHECKED = 5
FEWEST_HELD_OUT, MOST_HELD_OUT = 2, 300


def require_enough(frames: Sequence[SurveyedFrame], origin: str) -> None:
    if len(frames) < FEWEST_IMAGES:
        raise FlawboxError(
            f"{origin}: too few good images: found {len(frames)} different, usable ones, need at "
            f"least {FEWEST_IMAGES}, and 100 or more give a threshold to rely on"
        )


def held_out_defects(samples: Sequence[BoardSample]) -> list[BoardSample]:
    """Every third defective frame, or fewer once that makes a handful."""
    defective = [sample for sample in samples if sample.is_defective]
    step = int(np.clip(len(defective) // FEWEST_CHECKED, 3, 5))
    return defective[step - 1 :: step]


def split_defects(
    defective: Sequence[BoardSample], reader: BoardReader
) -> tuple[list[BoardSample], list[BoardSample]]:
    """Frames to learn from, and frames that check the threshold: one of each held-out part.

    Another shot of a defect that was learned would prove nothing.
    """
    grains = list(map_ahead(lambda s: grain_of(reader.image(s)), defective, READ_THREADS))
    parts = dict(zip(defective, group_near_copies(grains) if grains else [], strict=True))
    one_of_each = {part: sample for sample, part in parts.items()}
    checked = held_out_defects(list(one_of_each.values()))
    held = {parts[sample] for sample in checked}
    return [sample for sample in defective if parts[sample] not in held], checked


def hold_out(
    frames: Sequence[SurveyedFrame], seen_before: frozenset[str], rate: float, seed: int
) -> tuple[list[SurveyedFrame], list[SurveyedFrame]]:
    """Frames to train on, and frames for the threshold. All shots of a part go the same way.

    The latter avoid corrected false alarms, and what the model we start from was trained on.
    """
    by_group = defaultdict(list)
    for frame in frames:
        by_group[frame.group].append(frame)
    # A single part leaves no choice but to split its shots.
    parts = list(by_group.values()) if len(by_group) > 1 else [[frame] for frame in frames]
    parts = [parts[index] for index in np.random.default_rng(seed).permutation(len(parts))]
    parts.sort(
        key=lambda part: (
            2 * len(part) > len(frames),
            any(frame.sample.kind != GOOD for frame in part),
            any(digest([frame.stats]) in seen_before for frame in part),
        )
    )
    count = max(round(HELD_OUT_SHARE * len(parts)), FEWEST_HELD_OUT)
    if count < parts_to_observe(rate) <= MOST_HELD_OUT_SHARE * len(parts):
        count = parts_to_observe(rate)
    count = min(count, len(parts) // 2, MOST_HELD_OUT)
    fitted = {frame.sample for part in parts[count:] for frame in part}
    held = {frame.sample for part in parts[:count] for frame in part[: MOST_HELD_OUT // count]}
    return (
        [frame for frame in frames if frame.sample in fitted],
        [frame for frame in frames if frame.sample in held],
    )
