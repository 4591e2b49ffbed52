"""Makes inspectors that have learned from a person's corrections, and checks what they learned."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from edge.base.errors import FlawboxError
from edge.bundle.archive import Bundle
from edge.imaging.inspection import Frame, Inspection
from edge.imaging.stacking import stack_images
from edge.inspector.inspector import Inspector
from edge.tasks.board.refitting import ON_THE_BOX, Witness, refit
from edge.tasks.board.second_look.examples import Label

MOST_GOOD, MOST_DEFECTIVE = 40, 60  # frames to learn from, so that it ends within a minute
_FINGER_SHARE, _LEAST_REACH = 0.02, 16  # of the frame's longer side; pixels


class Correction(Protocol):
    """An operator's verdict on one side of an inspected part."""

    @property
    def path(self) -> Path: ...
    @property
    def result_id(self) -> str: ...
    @property
    def side(self) -> str: ...
    @property
    def is_defective(self) -> bool: ...
    @property
    def point(self) -> tuple[float, float] | None: ...
    @property
    def kind(self) -> str | None: ...


@dataclass(frozen=True)
class Refined:
    """The outcome of learning. Its inspectors run on the backends of the old ones."""

    bundles: dict[str, Bundle]  # by the digest of the bundle that each replaces
    inspectors: dict[str, Inspector]  # by side
    corrections: int
    right_before: int
    right_after: int
    lost: list[Correction]  # confirmed defects that fail now, and would pass


def refine(inspectors: Mapping[str, Inspector], corrections: Sequence[Correction]) -> Refined:
    """`corrections` come with the most informative first. Every defect among them is checked."""
    for inspector in inspectors.values():
        if not inspector.variant.threshold:
            raise FlawboxError(f"{inspector.manifest.name}: only a board model learns on the box")
    known = [one for one in corrections if one.side in inspectors]
    defects = [one for one in known if one.is_defective]
    chosen = [one for one in known if not one.is_defective][:MOST_GOOD] + defects[:MOST_DEFECTIVE]
    witnesses, right_before = defaultdict(list), 0
    for number, one in enumerate(chosen):
        inspector = inspectors[one.side]
        frames = _frames(inspector, one)
        found = inspector.inspect(frames)
        right_before += _is_right(found, one)
        if witness := _witness(inspector, frames, found, one, number):
            witnesses[inspector.bundle.digest].append(witness)

    bundles = {}
    for digest, old in {one.bundle.digest: one for one in inspectors.values()}.items():
        if bundle := refit(old.bundle, old.second_look, witnesses[digest]):
            bundles[digest] = bundle
    new = {side: _with(old, bundles.get(old.bundle.digest)) for side, old in inspectors.items()}

    right_after, lost = 0, []
    for number, one in enumerate([*chosen, *defects[MOST_DEFECTIVE:]] if bundles else []):
        frames = _frames(new[one.side], one)
        found = new[one.side].inspect(frames)
        right_after += number < len(chosen) and _is_right(found, one)
        passes = one.is_defective and found.verdict == "pass"
        if passes and inspectors[one.side].inspect(frames).verdict != "pass":
            lost.append(one)
    return Refined(bundles, new, len(chosen), right_before, right_after, lost)


def _frames(inspector: Inspector, correction: Correction) -> dict[str, Frame]:
    return {inspector.manifest.inputs[0].name: Frame.read(correction.path)}


def _is_right(found: Inspection, correction: Correction) -> bool:
    return (found.verdict != "pass") == correction.is_defective


def _witness(
    inspector: Inspector,
    frames: Mapping[str, Frame],
    found: Inspection,
    correction: Correction,
    number: int,
) -> Witness | None:
    if found.verdict == "error" or found.score is None or found.threshold is None:
        return None
    defective, excess = correction.is_defective, found.score - found.threshold
    if defective and found.verdict == "fail" and excess <= 0 and not correction.point:
        return None  # it fails for something other than its surface, such as a missing hole
    look, example = inspector.second_look, None
    if look and look.fusion:
        stack = stack_images(inspector.prepare(frames))
        label = Label(
            role="defective" if defective else "good",
            part=-1 - number,
            kind=correction.kind.casefold() if defective and correction.kind else None,
            origin=f"{ON_THE_BOX}{correction.result_id}/{correction.side}/{correction.point}",
            is_correction=True,
        )
        mask = _pointed_at(stack.shape, correction.point) if defective else None
        scores, ignore = inspector.network_map(stack), inspector.adjustments.ignore
        example = look.example(stack, scores, inspector.backend, label, ignore, mask)
    return Witness(defective, excess * inspector.adjustments.sensitivity, example)


def _pointed_at(shape: tuple[int, ...], point: tuple[float, float] | None) -> np.ndarray | None:
    if point is None:
        return None
    centre = round(point[0] * (shape[1] - 1)), round(point[1] * (shape[0] - 1))
    reach = max(round(_FINGER_SHARE * max(shape[:2])), _LEAST_REACH)
    return cv2.circle(np.zeros(shape[:2], np.uint8), centre, reach, (1,), -1).view(bool)


def _with(old: Inspector, bundle: Bundle | None) -> Inspector:
    """The graphs are the same, so nothing is loaded or built again."""
    if bundle is None:
        return old
    (variant,) = (v for v in bundle.manifest.variants if v.name == old.variant.name)
    return Inspector(bundle, old.adjustments, variant, old.backend, old.calibrations)
