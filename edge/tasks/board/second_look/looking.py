"""The second look at a frame: finds its spots, weighs them, and writes the outcome into the map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import cv2
import numpy as np
from safetensors import SafetensorError

from edge.backends import Backend
from edge.backends.backbone import FEATURES
from edge.base.errors import FlawboxError
from edge.base.reasons import Reason
from edge.bundle.archive import FUSION, Bundle
from edge.bundle.manifest import SecondLookRules, Threshold
from edge.imaging.ignore_regions import Polygon, ignored_cells
from edge.imaging.spots import Peak, Spot, find_peaks
from edge.imaging.tiling import Tiling
from edge.tasks.board.second_look.bridging import bridge
from edge.tasks.board.second_look.describing import TOKENS, describe, describe_turned
from edge.tasks.board.second_look.examples import Example, Label
from edge.tasks.board.second_look.fitting import Fusion
from edge.tasks.board.second_look.steadying import steady

EXAMPLE_SPOTS = 4
_FADE = 0.06  # in score: a correction grows to its full size this far above the floor
_FAR_LARGER = 4
_MASK_MARGIN = 5  # cells: a spot this wide that touches a mask is on it


@dataclass(frozen=True)
class SecondLook:
    """A bundle's second look, ready to run. Without a `fusion` it only steadies the scores."""

    rules: SecondLookRules
    tiling: Tiling
    ignore: Sequence[Polygon] = ()  # the bundle's own; a call may add the box's
    fusion: Fusion | None = None

    @classmethod
    def of(cls, bundle: Bundle) -> "SecondLook | None":
        manifest = bundle.manifest
        if not (manifest.board and (rules := manifest.second_look)):
            return None
        fusion = _read_fusion(bundle) if rules.backbone else None
        return cls(rules, manifest.tiling, manifest.board.ignore, fusion)

    def for_pixels(self, pixels: int, threshold: Threshold) -> "SecondLook":
        """For a frame far larger than the trained ones, the floor rises as the threshold does.
        Otherwise every clean board would use up all its looks."""
        if pixels <= _FAR_LARGER * threshold.frame_pixels:
            return self
        floor = self.rules.floor + threshold.for_pixels(pixels) - threshold.level
        return replace(self, rules=self.rules.model_copy(update={"floor": floor}))

    def correct(
        self, frame: np.ndarray, scores: np.ndarray, backend: Backend, ignore: Sequence[Polygon]
    ) -> tuple[np.ndarray, list[Spot]]:
        """The map with each spot's cells scaled to its new score, and those spots."""
        rules, judged = self.rules, _without([*self.ignore, *ignore], scores)
        peaks = find_peaks(judged, self.tiling.stride, rules.floor, rules.most_spots)
        if not peaks:
            return scores, []
        spots = steady(frame, peaks, self.tiling, backend)
        tops = np.array([spot.score for spot in spots])
        # At the floor and below, the fusion has no weight, so the backbone need not run.
        if self.fusion and np.isfinite(tops).all() and (high := tops > rules.floor).any():
            spots = self.described(frame, spots, backend, above=rules.floor)
            fused = self.fusion.fuse(tops[high], _descriptors([*compress(spots, high)]))
            tops[high] = self._faded(tops[high], fused)
        if not np.isfinite(tops).all():
            raise Reason.INVALID_OUTPUT.because("the second look gave NaN or infinity")
        corrected = scores.copy()
        for peak, top in zip(peaks, tops, strict=True):
            self._scale(corrected, peak, top)
        if gap := rules.bridged_gap // self.tiling.stride:
            bridge(corrected, judged, peaks, gap, ceiling=rules.floor)
        return corrected, spots

    def described(
        self, frame: np.ndarray, spots: Sequence[Spot], backend: Backend, above: float = -np.inf
    ) -> list[Spot]:
        """The spots, with a descriptor for each that scores higher than `above`."""
        wanted = [spot.descriptor is None and spot.score > above for spot in spots]
        new = iter(describe(frame, [*compress(spots, wanted)], self.rules, backend))
        return [next(new) if lacks else spot for spot, lacks in zip(spots, wanted, strict=True)]

    def example(
        self,
        frame: np.ndarray,
        scores: np.ndarray,
        backend: Backend,
        label: Label,
        ignore: Sequence[Polygon] = (),
        mask: np.ndarray | None = None,
    ) -> Example:
        """A frame's spots, for `fit_fusion`. `scores` is the map before any second look.

        A held-out frame gives just the spots that an inspection would look at.
        """
        judged, stride = _without([*self.ignore, *ignore], scores), self.tiling.stride
        floor, most = -np.inf, EXAMPLE_SPOTS
        if label.role == "held_out":
            floor, most = self.rules.floor, self.rules.most_spots
        if mask is not None and mask.any():
            shrunk = cv2.resize(
                mask.astype(np.float32), scores.shape[::-1], interpolation=cv2.INTER_AREA
            )
            near = cv2.dilate(shrunk, np.ones((_MASK_MARGIN, _MASK_MARGIN))) > 0
            judged, label = (
                np.where(near, judged, -np.inf),
                label.model_copy(update={"marked": True}),
            )
            floor = min(self.rules.floor, np.nextafter(judged.max(), np.float32(-np.inf)))
        peaks = find_peaks(judged, stride, floor, most)
        spots = self.described(frame, steady(frame, peaks, self.tiling, backend), backend)
        outside = judged.copy()
        for peak in peaks:
            outside[peak.window] = -np.inf
        highest = {"top": float(judged.max(initial=0)), "rest": float(outside.max(initial=0))}
        label = label.model_copy(update=highest)
        taught = spots if label.role in ("good", "defective") else []
        turned = list(describe_turned(frame, taught, self.rules, backend))
        around = [descriptor for descriptor, _ in turned if label.is_defective]
        whole = [tokens for _, tokens in turned if not label.is_defective]
        return Example(
            label,
            np.array([spot.score for spot in spots], np.float32),
            _descriptors(spots),
            np.array(around, np.float32).reshape(-1, TOKENS, FEATURES),
            np.array(whole, np.float32).reshape(-1, FEATURES),
        )

    def example_scores(self) -> list[float]:
        """What an inspection gives each example's frame; a good one's, were its part a new one."""
        assert self.fusion
        return [
            float(self._faded(example.scores, fused).max(initial=example.label.rest))
            for example, fused in zip(
                self.fusion.examples, self.fusion.fuse_examples(), strict=True
            )
        ]

    def _faded(self, scores: np.ndarray, fused: np.ndarray) -> np.ndarray:
        """So that a score does not jump where its spot begins to be looked at."""
        return scores + np.clip((scores - self.rules.floor) / _FADE, 0, 1) * (fused - scores)

    def _scale(self, scores: np.ndarray, peak: Peak, top: float) -> None:
        """Ordinary surface around the peak stays as it is."""
        ground = self.rules.floor - abs(self.rules.floor) / 2
        gain = max(top - ground, 0) / (scores[peak.row, peak.column] - ground)
        window = scores[peak.window]
        raised = peak.own & (window > ground)
        window[raised] = ground + gain * (window[raised] - ground)


def _without(ignore: Sequence[Polygon], scores: np.ndarray) -> np.ndarray:
    return np.where(ignored_cells(ignore, scores.shape), -np.inf, scores) if ignore else scores


def _descriptors(spots: Sequence[Spot]) -> np.ndarray:
    return np.array([spot.descriptor for spot in spots], np.float32).reshape(-1, TOKENS, FEATURES)


def _read_fusion(bundle: Bundle) -> Fusion:
    try:
        fusion = Fusion.from_bytes(bundle.files[FUSION])
        fusion.fuse(np.zeros(1), np.zeros((1, TOKENS, FEATURES), np.float32))
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise FlawboxError(f"{bundle.origin}: {FUSION} is missing or damaged") from error
    return fusion
