"""Names each defect after the labelled example that it is most like."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from edge.backends.backbone import FEATURES
from edge.base.errors import FlawboxError
from edge.base.findings import Defect
from edge.bundle.archive import FUSION, Bundle
from edge.bundle.manifest import FORMAT
from edge.imaging.spots import Spot
from edge.tasks.board.second_look.fitting import Fusion, defect_spots

KINDS = "kinds.safetensors"  # in the bundle
UNKNOWN = "unknown"
_UNKNOWN_GOOD_SHARE = 0.95
# Times the mean variance, so that directions in which good spots hardly vary do not dominate.
_DAMPING = 3
_MARGIN = 8  # pixels: a spot's centre may lie just outside its region


@dataclass(frozen=True)
class Kinds:
    """The labelled defects, in a space where what varies among good spots counts for little."""

    names: list[str]  # of each row of `examples`
    examples: np.ndarray
    centre: np.ndarray
    whitening: np.ndarray
    least_likeness: float  # most good spots are less like any example than this

    @classmethod
    def of(cls, bundle: Bundle) -> "Kinds | None":
        if KINDS not in bundle.files:
            return None
        try:
            arrays = safetensors.numpy.load(bundle.files[KINDS])
            names, least = json.loads(arrays.pop("index").tobytes())
            examples = arrays.pop("examples").reshape(len(names), FEATURES)
            kinds = cls([*map(str, names)], examples, least_likeness=float(least), **arrays)
            kinds.name_of(np.ones((1, FEATURES), np.float32))
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise FlawboxError(f"{bundle.origin}: {KINDS} is damaged") from error
        return kinds

    def to_bytes(self) -> bytes:
        index = np.frombuffer(json.dumps([self.names, self.least_likeness]).encode(), np.uint8)
        arrays = {"examples": self.examples, "centre": self.centre, "whitening": self.whitening}
        floats = {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
        return safetensors.numpy.save(floats | {"index": index})

    def name_of(self, descriptor: np.ndarray) -> str:
        likeness = self.examples @ _place(descriptor[None], self.centre, self.whitening)[0]
        return self.names[likeness.argmax()] if likeness.max() > self.least_likeness else UNKNOWN

    def named(self, defects: Sequence[Defect], spots: Sequence[Spot]) -> list[Defect]:
        """Each by its highest spot. One that got no second look is UNKNOWN."""
        highest_first = sorted(spots, key=lambda spot: -spot.score)
        return [d.model_copy(update={"kind": self._kind_at(d, highest_first)}) for d in defects]

    def _kind_at(self, defect: Defect, spots: Sequence[Spot]) -> str:
        left, top, width, height = defect.bbox
        for spot in spots:
            x, y = spot.x - left, spot.y - top
            inside = -_MARGIN <= x <= width + _MARGIN and -_MARGIN <= y <= height + _MARGIN
            if inside and spot.descriptor is not None:
                return self.name_of(spot.descriptor)
        return UNKNOWN


def with_fusion(bundle: Bundle, fusion: Fusion) -> Bundle:
    """`bundle` with this fit of its second look, and the kinds that go with it."""
    files = {name: content for name, content in bundle.files.items() if name != KINDS}
    if kinds := fit_kinds(fusion):
        files[KINDS] = kinds.to_bytes()
    manifest = bundle.manifest.model_copy(update={"format": FORMAT})
    return replace(bundle, manifest=manifest, files=files | {FUSION: fusion.to_bytes()})


def fit_kinds(fusion: Fusion) -> Kinds | None:
    """None where no defective example has a kind."""
    labelled = [
        (example.label.kind, descriptor)
        for example in fusion.examples
        if example.label.is_defective and example.label.kind and len(example.scores)
        for descriptor in defect_spots(example, fusion).descriptors
    ]
    if not labelled:
        return None
    good = np.concatenate([e.descriptors for e in fusion.examples if e.label.role == "good"])
    centre = _middle(good).mean(0)
    variances, axes = np.linalg.eigh(np.cov(_middle(good).T))
    whitening = axes / np.sqrt(np.maximum(variances + _DAMPING * variances.mean(), 1e-9))
    examples = _place(np.stack([descriptor for _, descriptor in labelled]), centre, whitening)
    least = np.quantile((_place(good, centre, whitening) @ examples.T).max(1), _UNKNOWN_GOOD_SHARE)
    return Kinds([kind for kind, _ in labelled], examples, centre, whitening, float(least))


def _middle(descriptors: np.ndarray) -> np.ndarray:
    """The token on the defect itself tells kinds apart better than those around it."""
    return descriptors[:, descriptors.shape[1] // 2]


def _place(descriptors: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    rows = (_middle(descriptors) - centre) @ whitening
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9))
