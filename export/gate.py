"""The accuracy check: a variant enters a bundle only if its results match those of float32."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from edge.backends import Backend
from edge.backends.choice import open_on_cpu
from edge.backends.proof import backbone_fault, reference_tiles, worst_error
from edge.base.findings import Verdict
from edge.bundle.archive import Bundle
from edge.bundle.manifest import MOST_TOLERANCE, Threshold, Variant
from edge.imaging.inspection import Inspection
from edge.inspector.inspector import Inspector
from export.evidence import KnownFrame
from export.metrics import Confusion, PixelCurves

MOST_ACCURACY_LOST = 0.01
MOST_VERDICTS_CHANGED = 0.01
# Another processor rounds differently, so the box allows this many times the error seen here.
TOLERANCE_MARGIN = 2
LEAST_TOLERANCE = 0.02


@dataclass(frozen=True)
class Ruling:
    """The gate's decision on one variant."""

    variant: Variant  # with its figures, threshold and tolerance
    faults: list[str]  # empty if it passed


@dataclass(frozen=True)
class _Answers:
    """What one variant made of the gate's frames."""

    accuracy: dict[str, float]
    verdicts: list[Verdict]


class Gate:
    """Compares each variant with float32."""

    def __init__(self, bundle: Bundle, frames: Sequence[KnownFrame]) -> None:
        self._bundle, self._frames = bundle, frames
        self._tiles = reference_tiles(bundle)
        trained = bundle.manifest.variants[0]
        with closing(open_on_cpu(bundle, trained)) as backend:
            self._good_peaks = self._peaks(backend) if trained.threshold else np.empty(0)
            self._float32 = self._answers(trained, backend)
        figures = self._float32.accuracy | {"frames": len(frames)}
        self.baseline = trained.model_copy(update={"metrics": figures})

    def rule(self, variant: Variant, graph: bytes) -> Ruling:
        """TensorRT graphs too run on onnxruntime here; the box proves them again on the GPU."""
        trial = replace(self._bundle, files={**self._bundle.files, variant.file: graph})
        with closing(open_on_cpu(trial, variant)) as backend:
            if fault := backbone_fault(trial, variant, backend):
                return Ruling(variant, [fault])
            error = worst_error(backend, self._tiles, variant)
            if TOLERANCE_MARGIN * error > MOST_TOLERANCE:
                return Ruling(variant, [f"a reference pixel is off by {error:.0%} of the range"])
            variant = variant.model_copy(update={"threshold": self._refitted(backend)})
            answers = self._answers(variant, backend)
        count = len(self._frames)
        changed = int(np.not_equal(answers.verdicts, self._float32.verdicts).sum())
        faults = [
            f"{name} falls from {before:.4f} to {answers.accuracy[name]:.4f}"
            for name, before in self._float32.accuracy.items()
            if before - answers.accuracy[name] > MOST_ACCURACY_LOST
        ]
        if changed > MOST_VERDICTS_CHANGED * count:
            faults.append(f"{changed} of {count} verdicts change")
        figures = {"frames": count, "changed_verdicts": changed, "worst_error": error}
        update = {
            "tolerance": max(TOLERANCE_MARGIN * error, LEAST_TOLERANCE),
            "metrics": variant.metrics | answers.accuracy | figures,
        }
        return Ruling(variant.model_copy(update=update), faults)

    def _refitted(self, backend: Backend) -> Threshold | None:
        """Moves the trained threshold as far as the good frames' scores moved.

        Each frame is compared with itself, which is far steadier than fitting a second tail.
        """
        if not (trained := self.baseline.threshold):
            return None
        before, after = self._good_peaks, self._peaks(backend)
        shift = float(np.mean(after - before))
        # No good frame that float32 passes may fail.
        level = after[before <= trained.level].max(initial=trained.level + shift)
        update = {"level": float(level), "typical_score": trained.typical_score + shift}
        return trained.model_copy(update=update)

    def _peaks(self, backend: Backend) -> np.ndarray:
        good = [frame for frame in self._frames if not frame.truth.any()]
        inspections = self._inspect(good, self._bundle.manifest.variants[0], backend)
        return np.array([i.scores.max() for i in inspections if i.scores is not None], float)

    def _answers(self, variant: Variant, backend: Backend) -> _Answers:
        manifest = self._bundle.manifest
        curves, confusion, verdicts = PixelCurves(), Confusion(manifest.classes), []
        inspections = self._inspect(self._frames, variant, backend)
        for frame, found in zip(self._frames, inspections, strict=True):
            verdicts.append(found.verdict)
            if found.scores is not None:
                curves.add(found.scores, frame.truth)
            elif found.cells is not None:
                confusion.add(frame.truth, found.cells)
        if manifest.task == "board":
            return _Answers({"aupro": curves.aupro()}, verdicts)
        return _Answers({f"iou/{n}": f["iou"] for n, f in confusion.per_class().items()}, verdicts)

    def _inspect(
        self, frames: Sequence[KnownFrame], variant: Variant, backend: Backend
    ) -> Iterator[Inspection]:
        inspector = Inspector(self._bundle, variant=variant, backend=backend)
        return (inspector.inspect_stack(frame.stack) for frame in frames)
