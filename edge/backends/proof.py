"""The self-test, or proof: a backend must reproduce the trainer's outputs on reference tiles."""

import math
from collections.abc import Sequence

import numpy as np
from safetensors import SafetensorError

from edge.backends import Backend
from edge.backends.backbone import CROP
from edge.backends.choice import blank_feed
from edge.base.errors import FlawboxError
from edge.bundle.archive import BACKBONE_REFERENCE, REFERENCE, Bundle
from edge.bundle.manifest import Manifest, Variant
from edge.bundle.reference import ReferenceTile, unpack_reference

# The mean distance between tokens of unit length. Those of unrelated crops are about 1 apart.
BACKBONE_TOLERANCES = {"float32": 0.03, "int8": 0.25}


def reference_tiles(bundle: Bundle) -> list[ReferenceTile]:
    """Refuses reference tiles that do not fit the manifest, or that any graph would pass."""
    try:
        tiles = unpack_reference(bundle.files[REFERENCE])
        fitting = _fits(tiles[0], bundle.manifest)
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise FlawboxError(f"{bundle.origin}: {REFERENCE} is missing or damaged") from error
    if not fitting:
        raise FlawboxError(f"{bundle.origin}: its reference tiles do not fit its manifest")
    if not 0 < _output_range(tiles) < math.inf:
        raise FlawboxError(f"{bundle.origin}: its reference outputs are constant or not finite")
    return tiles


def worst_error(backend: Backend, tiles: Sequence[ReferenceTile], variant: Variant) -> float:
    """The largest difference at any pixel, as a share of the expected outputs' range."""
    worst = 0.0
    for tile, output in zip(tiles, backend.run(tile.feed for tile in tiles), strict=True):
        if output.shape != tile.expected.shape or not np.isfinite(output).all():
            return math.inf
        steps = variant.output_steps
        values = steps.size * (output.astype(np.float32) - steps.zero) if steps else output
        worst = max(worst, float(np.abs(values - tile.expected).max()))
    return worst / _output_range(tiles)


def backbone_fault(bundle: Bundle, variant: Variant, backend: Backend) -> str | None:
    """Why the variant's backbone, if it has one, cannot be trusted on this backend."""
    if not variant.backbone:
        return None
    try:
        crops = unpack_reference(bundle.files[BACKBONE_REFERENCE])
        outputs = np.stack(list(backend.run({CROP: crop.feed["tile"]} for crop in crops)))
        error = np.linalg.norm(outputs - [crop.expected for crop in crops], axis=1).mean()
    except (SafetensorError, LookupError, TypeError, ValueError):
        return f"{BACKBONE_REFERENCE} is missing or damaged, or does not fit the backbone"
    if error <= (allowed := BACKBONE_TOLERANCES[variant.backbone]):
        return None
    return f"its backbone's descriptors are off by {error:.2f}, and {allowed} is allowed"


def _output_range(tiles: Sequence[ReferenceTile]) -> float:
    # Within one channel: offsets between channels would let a constant graph through.
    return float(np.ptp(np.stack([tile.expected for tile in tiles]), axis=(0, 2, 3)).max())


def _fits(tile: ReferenceTile, manifest: Manifest) -> bool:
    tiling, classes = manifest.tiling, len(manifest.classes)
    blank = blank_feed(manifest, 1)
    *sides, channels = tile.feed["tile"].shape[1:]
    planes = {"scores": 1, "logits": classes, "cell_pairs": 2 * classes + tiling.stride**2}
    cells = [(side - 2 * tiling.halo * tiling.fixed) // tiling.stride for side in sides]
    return (
        tile.feed.keys() == blank.keys()
        and channels == blank["tile"].shape[-1]
        and tile.expected.shape == (planes[manifest.head], *cells)
    )
