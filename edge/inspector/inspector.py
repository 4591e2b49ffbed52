"""Frames in, Inspection out: the one path of `inspect`, `evaluate`, the export gate and the box."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from edge.backends import Backend
from edge.backends.choice import open_on_cpu
from edge.base.classes import UNLABELLED
from edge.base.errors import FlawboxError
from edge.base.reasons import NotInspectedError, Reason
from edge.bundle.archive import Bundle
from edge.bundle.manifest import Variant
from edge.imaging.calibration.calibration import Calibration
from edge.imaging.frame_checks import FrameFindings, check_frame
from edge.imaging.inspection import Frame, Inspection
from edge.imaging.spots import Spot
from edge.imaging.stacking import stack_images
from edge.imaging.tiling import feeds, plan_tiles, stitch
from edge.imaging.windows import Box, spread_out, window_around
from edge.inspector.limits import frame_depths, frame_limits
from edge.inspector.preparing import (
    Calibrations,
    choose_calibrations,
    prepare_images,
    stacked_scale,
)
from edge.tasks.board.kinds import Kinds
from edge.tasks.board.second_look.looking import SecondLook
from edge.tasks.judging import Adjustments, EarlyJudge
from edge.tasks.registry import TASKS

_BLOTCH_STEPS = 64  # to the limit, when blotches are carried through a calibration as bytes


class Inspector:
    """Runs one variant of a bundle: float32 on the CPU, unless told otherwise."""

    def __init__(
        self,
        bundle: Bundle,
        adjustments: Adjustments | None = None,
        variant: Variant | None = None,
        backend: Backend | None = None,
        calibrations: Calibrations | None = None,
        second_look: SecondLook | None = None,  # the bundle's, if it has been read already
    ) -> None:
        self.bundle, self.manifest = bundle, bundle.manifest
        self.task = TASKS[self.manifest.task]
        self.variant = variant or self.manifest.variants[0]
        self.calibrations = choose_calibrations(bundle, calibrations or {})
        self.limits, self._depths = frame_limits(bundle), frame_depths(bundle)
        self.second_look, self.kinds = second_look or SecondLook.of(bundle), Kinds.of(bundle)
        self.adjust(adjustments or Adjustments())
        self.backend = backend or open_on_cpu(bundle, self.variant)

    def adjust(self, adjustments: Adjustments) -> None:
        """Takes effect from the next inspection."""
        self.adjustments = adjustments
        self.mm_per_pixel = (
            stacked_scale(self.manifest.inputs, self.calibrations)
            or adjustments.mm_per_pixel
            or self.manifest.mm_per_pixel
        )
        scaled = adjustments.model_copy(update={"mm_per_pixel": self.mm_per_pixel})
        reviews = self.task.reviews(self.bundle, scaled)
        self.judge, self._reviews = self.task.judge(self.bundle, self.variant, scaled), reviews

    def inspect(self, frames: Mapping[str, Frame], layer: int | None = None) -> Inspection:
        """Judges one part from its frames, keyed by input name. Bad frames give `error`."""
        picture = next((frame.pixels for frame in frames.values()), None)
        try:
            frames = self._at_depth(frames)
            images = self.prepare(frames)
            findings = self._check_frames(frames)
            stack = stack_images(images)
            picture = stack[..., : self.manifest.inputs[0].channels].squeeze()
            reviews = [step.begin(stack) for step in self._reviews]
            occupied = next((review.occupied for review in reviews if review.occupied), None)
            inspection = self.inspect_stack(stack, layer, findings.blotches, occupied)
            for review in reviews:
                inspection = review.finish(inspection)
            if findings.unseen and inspection.verdict == "pass":
                raise findings.unseen
            return replace(inspection, picture=picture)
        except FlawboxError as error:
            return Inspection.error(error, picture)

    def inspect_early(self, frames: Mapping[str, Frame]) -> Inspection | None:
        """What some of a part's frames already show. Bad frames raise FlawboxError."""
        if not isinstance(self.judge, EarlyJudge):
            return None
        frames = self._at_depth(frames)
        inputs = [spec for spec in self.manifest.inputs if spec.name in frames]
        images = prepare_images(inputs, frames, self.calibrations)
        self._check_frames(frames)
        return self.judge.judge_early({s.name: i for s, i in zip(inputs, images, strict=True)})

    def prepare(self, frames: Mapping[str, Frame]) -> list[np.ndarray]:
        """Each of the model's inputs, calibrated, as [H, W, C]."""
        return prepare_images(self.manifest.inputs, self._at_depth(frames), self.calibrations)

    def inspect_stack(
        self,
        stack: np.ndarray,
        layer: int | None = None,
        blotches: np.ndarray | None = None,
        occupied: Box | None = None,
    ) -> Inspection:
        """Tiles, infers and judges prepared pixels [H, W, C], whatever their quality."""
        judge, ignore, stitched = (
            self.judge,
            self.adjustments.ignore,
            self.network_map(stack, occupied),
        )
        spots: list[Spot] = []
        pixels, threshold = stack.shape[0] * stack.shape[1], self.variant.threshold
        if self.second_look and threshold:
            look = self.second_look.for_pixels(pixels, threshold)
            stitched, spots = look.correct(stack, stitched, self.backend, ignore)
        if blotches is not None and threshold:
            # As scores, so that sensitivity, ignore regions and the least size apply to them too.
            level = threshold.for_pixels(pixels)
            stitched = np.maximum(stitched, cv2.resize(blotches, stitched.shape[::-1]) * level)
        found = judge.judge(stitched, stack, layer)
        if self.kinds and self.second_look and found.defects:
            spots = self.second_look.described(stack, spots, self.backend)
            found = replace(found, defects=self.kinds.named(found.defects, spots))
        return replace(found, spots=spots)

    def network_map(self, stack: np.ndarray, occupied: Box | None = None) -> np.ndarray:
        """The network's answer for each cell of prepared pixels, before any second look."""
        judge, tiling = self.judge, self.manifest.tiling
        window = window_around(occupied, stack.shape, tiling)
        height, width = stack[window].shape[:2]
        tiles = plan_tiles(height, width, tiling)
        outputs = self.backend.run(feeds(stack[window], tiles, tiling))
        maps = (judge.decode(_finite(output)) for output in outputs)
        stitched = stitch(tiles, maps, height, width, judge.stride)
        return spread_out(stitched, window, stack.shape, judge.stride)

    def close(self) -> None:
        self.backend.close()

    def _at_depth(self, frames: Mapping[str, Frame]) -> dict[str, Frame]:
        return {n: frames[n].at_depth(bits) for n, bits in self._depths.items() if n in frames}

    def _check_frames(self, frames: Mapping[str, Frame]) -> FrameFindings:
        """On raw frames: the sharp, black rim of a calibrated one would hide blur and blanks."""
        unseen = blotches = None
        for spec in (spec for spec in self.manifest.inputs if spec.name in frames):
            frame, calibration = frames[spec.name], self.calibrations.get(spec.camera)
            found = check_frame(frame.pixels, self.limits[spec.name], calibration is not None)
            if found.fault:
                raise _naming(found.fault, frame)
            unseen = unseen or (found.unseen and _naming(found.unseen, frame))
            blotches = found.blotches
            if blotches is not None and calibration:
                blotches = _calibrated(blotches, calibration)
        return FrameFindings(None, unseen, blotches)


def _naming(fault: NotInspectedError, frame: Frame) -> NotInspectedError:
    return fault.reason.because(f"{fault.detail} ({frame.origin})")


def _calibrated(blotches: np.ndarray, calibration: Calibration) -> np.ndarray:
    steps = np.clip(blotches * _BLOTCH_STEPS, 0, UNLABELLED - 1).astype(np.uint8)
    moved = calibration.apply_labels(cv2.resize(steps, calibration.raw_size), "blotches")
    return np.where(moved == UNLABELLED, 0, moved).astype(np.float32) / _BLOTCH_STEPS


def _finite(output: np.ndarray) -> np.ndarray:
    if output.dtype != np.uint8 and not np.isfinite(output).all():
        raise Reason.INVALID_OUTPUT.because("the network gave NaN or infinity")
    return output
