"""Adds to a bundle the variants that a target can use, as far as they pass the gate."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from edge.backends.cpu import CpuBackend
from edge.backends.proof import reference_tiles
from edge.bundle.archive import Bundle
from edge.bundle.manifest import BackbonePrecision, Manifest, Variant, backbone_member
from edge.imaging.tiling import Feed
from export.backbone import int8_backbone
from export.evidence import Evidence
from export.gate import Gate, Ruling
from export.variants.half import Half
from export.variants.int8 import CpuInt8, TensorRtInt8, fused_convolutions
from export.variants.integer_output import with_integer_output
from export.variants.network import Network
from export.variants.tensorrt_lint import tensorrt_faults

KEPT_IN_FLOAT = (1, 2, 3, 5, 8)  # convolutions, in the attempts after the first
_PROBE_TILES = 8


class Lowering(Protocol):
    """One way to turn the float32 graph into a smaller one."""

    work: dict[str, int]  # multiplications, for each convolution that it can lower

    def graph(self, convolutions: Collection[str]) -> bytes: ...


@dataclass(frozen=True)
class VariantRecipe:
    """A variant to add, and how its graph is made."""

    variant: Variant
    lowering: Callable[[Network, Sequence[Feed], Manifest], Lowering]


_INT8 = VariantRecipe(
    Variant(name="int8", precision="int8"),
    lambda network, tiles, manifest: CpuInt8(network, tiles, _losing_ties(manifest)),
)
_TENSORRT_FP16 = VariantRecipe(
    Variant(name="tensorrt-fp16", runtime="tensorrt", precision="fp16"),
    lambda network, tiles, _: Half(network, tiles),
)
_TENSORRT_INT8 = VariantRecipe(
    Variant(name="tensorrt-int8", runtime="tensorrt", precision="int8"),
    lambda network, tiles, _: TensorRtInt8(network, tiles),
)
RECIPES = {
    "cpu": [_INT8],
    "pi4": [_INT8],
    "pi5": [_INT8],
    "jetson": [_TENSORRT_FP16, _TENSORRT_INT8],
}


def export_variants(
    bundle: Bundle, target: str, evidence: Evidence, say: Callable[[str], None] = print
) -> tuple[Bundle, list[Ruling]]:
    """Variants for other targets stay. A refused one is left out, even if it was there before."""
    described = bundle.manifest.variants[0].backbone
    if described and any(r.variant.runtime == "onnxruntime" for r in RECIPES[target]):
        lowered = int8_backbone(bundle.files[backbone_member(described)])
        bundle = replace(bundle, files={**bundle.files, backbone_member("int8"): lowered})
    gate = Gate(bundle, evidence.frames)
    network = Network.simplified(bundle.files[gate.baseline.file])
    tiles = [*evidence.calibration, *(tile.feed for tile in reference_tiles(bundle))]
    variants = {variant.name: variant for variant in bundle.manifest.variants}
    variants[gate.baseline.name] = gate.baseline
    files, rulings = dict(bundle.files), []
    for recipe in RECIPES[target]:
        variants.pop(recipe.variant.name, None)
        files.pop(recipe.variant.file, None)
        with threadpool_limits(1, "blas"):  # on matrices this small, more threads only spin
            lowering = recipe.lowering(network, tiles, bundle.manifest)
        attempts: Iterator[tuple[list[str], BackbonePrecision | None]]
        attempts = ((chosen, described) for chosen in _choices(lowering, tiles))
        if described and recipe.variant.runtime == "onnxruntime":
            attempts = chain([(list(lowering.work), "int8")], attempts)
        for chosen, backbone in attempts:
            graph, steps = lowering.graph(chosen), None
            if recipe.variant.runtime == "onnxruntime" and bundle.manifest.head != "scores":
                graph, steps = with_integer_output(graph)
            update = {"backbone": backbone, "output_steps": steps}
            variant = recipe.variant.model_copy(update=update)
            ruling = _rule(gate, variant, graph, chosen, lowering)
            outcome = "; ".join(ruling.faults) or "passes"
            layers = f"{len(chosen)} of {len(lowering.work)} layers"
            layers += f", backbone in {backbone}" if backbone else ""
            say(f"{variant.name}, {layers}: {outcome}")
            if not ruling.faults:
                variants[ruling.variant.name], files[ruling.variant.file] = ruling.variant, graph
                break
        rulings.append(ruling)
    if all(variant.backbone != "int8" for variant in variants.values()):
        files.pop(backbone_member("int8"), None)
    manifest = bundle.manifest.model_copy(update={"variants": list(variants.values())})
    return replace(bundle, manifest=manifest, files=files), rulings


def _rule(
    gate: Gate, variant: Variant, graph: bytes, chosen: Collection[str], lowering: Lowering
) -> Ruling:
    if not chosen:
        faults = [f"it has no layer that can run in {variant.precision}"]
    elif variant.runtime == "tensorrt":
        faults = tensorrt_faults(graph)
    else:
        unfused = len(chosen) - fused_convolutions(graph)
        faults = [f"onnxruntime would run {unfused} of them in float"] if unfused else []
    if faults:
        return Ruling(variant, faults)
    figures = {"spared_layers": len(lowering.work) - len(chosen)}
    return gate.rule(variant.model_copy(update={"metrics": figures}), graph)


def _choices(lowering: Lowering, tiles: Sequence[Feed]) -> Iterator[list[str]]:
    """The sets of convolutions to quantize, in the order to try them.

    First all, then fewer and fewer, leaving out those that add the most error for the time they
    save.
    """
    yield list(lowering.work)
    probes = tiles[:: max(len(tiles) // _PROBE_TILES, 1)]

    def outputs(convolutions: list[str]) -> np.ndarray:
        with closing(CpuBackend(lowering.graph(convolutions), "a probe")) as backend:
            return np.concatenate([output.ravel() for output in backend.run(probes)])

    exact, usual_work = outputs([]), np.mean([*lowering.work.values(), 0])
    # A float layer among integer ones costs two conversions, however small it is.
    harm = {
        name: np.square(outputs([name]) - exact).mean() / (work + usual_work)
        for name, work in lowering.work.items()
    }
    ranked = sorted(harm, key=harm.__getitem__, reverse=True)
    yield from (ranked[kept:] for kept in KEPT_IN_FLOAT if kept < len(ranked))


def _losing_ties(manifest: Manifest) -> list[int]:
    """The output channels that lose when the layer decoder meets a tie: powder, and the gates."""
    classes = len(manifest.classes)
    gates = range(2 * classes, 2 * classes + manifest.tiling.stride**2)
    return {"scores": [], "logits": [0], "cell_pairs": [0, classes, *gates]}[manifest.head]
