"""Fits a bundle's second look and threshold again, with what an operator has corrected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

import numpy as np

from edge.base.records import Record
from edge.bundle.archive import Bundle
from edge.bundle.manifest import Threshold
from edge.tasks.board.kinds import with_fusion
from edge.tasks.board.second_look.bank import thin_surroundings
from edge.tasks.board.second_look.examples import Example
from edge.tasks.board.second_look.fitting import fit_fusion
from edge.tasks.board.second_look.looking import SecondLook
from edge.tasks.board.stored_scores import ordinary_frames
from edge.tasks.board.threshold import FEWEST_FOR_GAP, GoodFrame, find_strays, fit_threshold

ON_THE_BOX = "box:"  # begins the origin of an example that refitting has added
_AS_TRAINED = "as_trained"  # among the manifest's facts of training
MOST_FALSE_REJECTS = 0.1  # the level alone goes no lower than for this rate
_FOLDS, _MISS_COST, _CLEARANCE = 3, 2, 0.02


@dataclass(frozen=True)
class Witness:
    """One corrected frame, as the present model sees it."""

    defective: bool
    excess: float  # of its score over the level
    example: Example | None  # where the model has a backbone


class _AsTrained(Record):
    """What a refined bundle keeps of the trained one, so that refits never build on each other."""

    threshold: Threshold
    stored: Threshold | None  # as the trained second look's examples gave it


def refit(bundle: Bundle, look: SecondLook | None, witnesses: Sequence[Witness]) -> Bundle | None:
    """None if they change nothing. They replace those of an earlier refit, so one can be undone."""
    present = bundle.manifest.variants[0].threshold
    assert present
    trained = _as_trained(bundle, look, present)
    if look and look.fusion:
        kept = [e for e in look.fusion.examples if not e.label.origin.startswith(ON_THE_BOX)]
        added = thin_surroundings([witness.example for witness in witnesses if witness.example])
        if _keys([*kept, *added]) == _keys(look.fusion.examples):
            return None
        fusion = fit_fusion([*kept, *added])
        refitted = with_fusion(bundle, fusion)
        moved = _follow(trained, replace(look, fusion=fusion))
    else:
        earlier_rise = present.level - trained.threshold.level
        witnesses = [replace(w, excess=w.excess + earlier_rise) for w in witnesses]
        refitted, moved = bundle, _nudged(trained.threshold, witnesses)
        if math.isclose(moved.level, present.level, abs_tol=1e-4):
            return None
    # Each variant keeps its own distance from the float32 level.
    rise, variants = moved.level - present.level, []
    for variant in bundle.manifest.variants:
        assert variant.threshold
        own = {"level": variant.threshold.level + rise}
        own["typical_score"] = variant.threshold.typical_score
        variants.append(variant.model_copy(update={"threshold": moved.model_copy(update=own)}))
    record = {
        "refined": {"from": bundle.id, "corrections": len(witnesses)},
        _AS_TRAINED: trained.model_dump(mode="json"),
    }
    update = {
        "variants": variants,
        "created_at": datetime.now(timezone.utc),
        "training": bundle.manifest.training | record,
    }
    return replace(refitted, manifest=refitted.manifest.model_copy(update=update))


def _as_trained(bundle: Bundle, look: SecondLook | None, present: Threshold) -> _AsTrained:
    if record := bundle.manifest.training.get(_AS_TRAINED):
        return _AsTrained.model_validate(record)
    stored = _stored_threshold(look, present) if look and look.fusion else None
    return _AsTrained(threshold=present, stored=stored)


def _keys(examples: Sequence[Example]) -> set[tuple[str, str, str | None]]:
    return {(e.label.origin, e.label.role, e.label.kind) for e in examples}


def _follow(start: _AsTrained, new: SecondLook) -> Threshold:
    """Shifts the trained threshold by as much as the refit shifts the stored frames' threshold.

    Training had more evidence, so it is not fitted anew.
    """
    trained, before = start.threshold, start.stored
    after = _stored_threshold(new, trained)
    if not (before and after):
        return trained
    update = {"level": shifted(trained.level, before.level, after.level)}
    if trained.doubt_margin is not None:
        margins = (before.doubt_margin or 0, after.doubt_margin or 0)
        update["doubt_margin"] = shifted(trained.doubt_margin, *margins)
    gap_changed = (before.method == "gap") != (after.method == "gap")
    return trained.model_copy(update=update | ({"method": after.method} if gap_changed else {}))


def shifted(trained: float, before: float, after: float) -> float:
    """Never past `after`: one stray frame can put `before` far from what training found."""
    return float(np.clip(trained + after - before, min(trained, after), max(trained, after)))


def _stored_threshold(look: SecondLook, trained: Threshold) -> Threshold | None:
    assert look.fusion
    frames, learned = (list(ordinary_frames(look, role).values()) for role in ("held_out", "good"))
    if not frames:
        return None
    strays = find_strays(frames)
    frames = [frame for index, frame in enumerate(frames) if index not in strays]
    rate = trained.false_reject_rate if trained.rate_is_stated else None
    scored = list(zip(look.fusion.examples, look.example_scores(), strict=True))
    checked, taught = (
        [s for e, s in scored if e.label.role == r] for r in ("checked", "defective")
    )
    # A defect that the head was fitted on scores too high to be evidence of a gap between good and
    # defective scores. If it scores low, though, there is no gap.
    if fit_threshold(frames, rate, checked + taught, (), learned).method == "gap":
        checked += _scores_as_if_unseen(look)
    threshold = fit_threshold(frames, rate, checked, taught, learned)
    corrected = [s for e, s in scored if e.label.is_defective and e.label.is_correction]
    return threshold if rate else lowered_for(corrected, threshold, frames)


def lowered_for(
    defects: Sequence[float], threshold: Threshold, held_out: Sequence[GoodFrame]
) -> Threshold:
    """Down to the defects that would still pass, as far as no further held-out part fails."""
    level = threshold.level
    least = max((frame.score for frame in held_out if frame.score <= level), default=level)
    if not (missed := [score for score in defects if least < score <= level]):
        return threshold
    lowered = (least + min(missed)) / 2
    margin = (threshold.doubt_margin or 0) + level - lowered
    return threshold.model_copy(update={"level": lowered, "doubt_margin": margin})


def _scores_as_if_unseen(look: SecondLook) -> list[float]:
    """Of the defects that were added on the box, each by a fit without it."""
    assert look.fusion
    examples = look.fusion.examples
    added = [
        index
        for index, example in enumerate(examples)
        if example.label.is_defective and example.label.origin.startswith(ON_THE_BOX)
    ]
    scores = []
    for fold in range(_FOLDS if len(added) >= FEWEST_FOR_GAP else 0):
        aside = added[fold::_FOLDS]
        hidden = [
            replace(e, label=e.label.model_copy(update={"role": "checked"})) if i in aside else e
            for i, e in enumerate(examples)
        ]
        unseen = replace(look, fusion=fit_fusion(hidden)).example_scores()
        scores += [unseen[index] for index in aside]
    return scores


def _nudged(trained: Threshold, witnesses: Sequence[Witness]) -> Threshold:
    """Without a backbone only the level can move: to where it gets most corrections right."""
    defects, good = (
        np.array([w.excess for w in witnesses if w.defective == side]) for side in (True, False)
    )
    room = max(math.log(MOST_FALSE_REJECTS / trained.false_reject_rate), 0)
    lowest, highest = -trained.tail_scale * room, max(trained.doubt_margin or 0, 0)
    clearance = _CLEARANCE * abs(trained.level)
    highest = min(highest, max(defects[defects > 0].min(initial=np.inf) - clearance, 0))
    steps = np.clip([0, *(defects - clearance), *(good + clearance)], lowest, highest)
    rise = float(
        min(steps, key=lambda s: (_MISS_COST * (defects <= s).sum() + (good > s).sum(), abs(s)))
    )
    if not rise:
        return trained
    rate = trained.false_reject_rate * math.exp(-rise / max(trained.tail_scale, abs(rise) / 5))
    margin = None if trained.doubt_margin is None else trained.doubt_margin - rise
    update = {"level": trained.level + rise, "false_reject_rate": rate, "doubt_margin": margin}
    return trained.model_copy(update=update)
