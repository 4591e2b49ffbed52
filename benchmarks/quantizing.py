"""Measures the int8 graph against onnxruntime's quantizer, and with each of its steps left out.

python -m benchmarks.quantizing BUNDLE DATASET

Every graph is calibrated on the same tiles, and judged on the gate's frames; test/ is not read.
The graphs for TensorRT run on onnxruntime here, so their times say nothing.
"""

import logging
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from onnxruntime import quantization

from edge.backends.choice import blank_feed
from edge.backends.cpu import CpuBackend
from edge.bundle.archive import Bundle, load_bundle
from edge.bundle.manifest import Variant
from edge.imaging.tiling import Feed
from export.evidence import tile_at
from export.exporting import RECIPES
from export.gate import Gate
from export.variants import int8, rounding
from export.variants.network import Network
from trainer.board.evidence import board_evidence
from trainer.layer.evidence import layer_evidence

GATHER = {"board": board_evidence, "layer": layer_evidence}
MOST_FRAMES, ROUNDS = 130, 15
FOR_CPU = {
    "activation_type": quantization.QuantType.QUInt8,
    "op_types_to_quantize": ["Conv", "Relu", "Add", "Concat", "MaxPool", "Resize"],
    "reduce_range": True,  # its remedy for x86 without VNNI
}
FOR_TENSORRT = {
    "op_types_to_quantize": ["Conv"],
    "extra_options": {
        "ActivationSymmetric": True,
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantization": ["Conv"],
    },
}


def _nearest(kernels, bias, patches, pair):
    return rounding.round_kernels(kernels, bias, replace(patches, covariance=None), pair)


def _same_bias(kernels, bias, patches, pair):
    return replace(rounding.round_kernels(kernels, bias, patches, pair), bias=np.float32(bias))


WITHOUT = {
    "grouped pixels": patch.object(int8, "with_grouped_pixels", lambda network: network),
    "balancing": patch.object(int8, "balanced", lambda network, _: network),
    "error feedback": patch.object(int8, "round_kernels", _nearest),
    "bias correction": patch.object(int8, "round_kernels", _same_bias),
    "the pair limit": patch.object(int8.CpuInt8, "largest_pair", 2 * rounding.LARGEST_WEIGHT),
    "the half step": patch("export.exporting._losing_ties", lambda _: []),
    "block copies": patch.object(int8, "repeat_pixels", lambda *_: False),
    "integer prototypes": patch.object(int8, "compare_as_integers", lambda *_: False),
}


class TileReader(quantization.CalibrationDataReader):
    """Hands onnxruntime's quantizer the calibration tiles."""

    def __init__(self, tiles: Sequence[Feed]) -> None:
        self._tiles = iter(tiles)

    def get_next(self) -> Feed | None:
        return next(self._tiles, None)


def by_onnxruntime(
    network: Network, tiles: Sequence[Feed], float_stem: bool = False, **options
) -> bytes:
    """Q/DQ with weights per channel, on the layers that ours takes: the scoring stays float."""
    convolutions = network.convolutions()
    region = network.region([node.name for node in convolutions])
    spared = {node.name for node in network.nodes} - {*region, *region.values()}
    spared |= {n.name for n in convolutions if float_stem and network.pixel_source(n.input[0])}
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            onnx.load_from_string(network.to_bytes()),
            path := Path(folder, "int8.onnx"),
            TileReader(tiles),
            per_channel=True,
            nodes_to_exclude=list(spared),
            **options,
        )
        return path.read_bytes()


def graphs(bundle: Bundle, tiles: Sequence[Feed]) -> Iterator[tuple[str, bytes]]:
    yield "float32", (exact := bundle.files[bundle.manifest.variants[0].file])
    network = Network.simplified(exact)

    def ours(target: str) -> bytes:
        lowering = RECIPES[target][-1].lowering(network, tiles, bundle.manifest)
        return lowering.graph(lowering.work)

    yield "int8", ours("cpu")
    for step, removed in WITHOUT.items():
        with removed:
            graph = ours("cpu")
        yield f"without {step}", graph
    yield "onnxruntime", by_onnxruntime(network, tiles, **FOR_CPU)
    yield "onnxruntime, float stem", by_onnxruntime(network, tiles, True, **FOR_CPU)
    yield "tensorrt-int8", ours("jetson")
    yield "onnxruntime for TensorRT", by_onnxruntime(network, tiles, True, **FOR_TENSORRT)


def least_seconds(made: dict[str, bytes], feed: Feed) -> dict[str, float]:
    """CPU time for one tile. The graphs take turns, so that all meet the same load."""
    backends = {name: CpuBackend(graph, name, threads=1) for name, graph in made.items()}
    seconds = dict.fromkeys(made, np.inf)
    for _ in range(ROUNDS):
        for name, backend in backends.items():
            began = time.process_time()
            list(backend.run([feed]))
            seconds[name] = min(seconds[name], time.process_time() - began)
    return seconds


def outputs(graph: bytes, tiles: Sequence[Feed]) -> np.ndarray:
    with closing(CpuBackend(graph, "a graph")) as backend:
        return np.concatenate([output.ravel() for output in backend.run(tiles)])


def main(reference: str, dataset: str) -> None:
    logging.disable(logging.WARNING)
    bundle = load_bundle(reference)
    manifest = bundle.manifest
    evidence = GATHER[manifest.task](bundle, Path(dataset))
    frames = evidence.frames[:: -(-len(evidence.frames) // MOST_FRAMES)]
    made, gate = dict(graphs(bundle, evidence.calibration)), Gate(bundle, frames)
    seconds = least_seconds(made, blank_feed(manifest, min(manifest.tiling.size, 1024)))
    tiles = [tile_at(f.stack, *np.array(f.truth.shape) // 2, manifest.tiling) for f in frames]
    exact = outputs(made["float32"], tiles)
    accuracy = [name for name in gate.baseline.metrics if name != "frames"]
    print(f"{bundle.id}, {len(frames)} frames\n")
    print("| Graph | Time, of float32's | RMS error, of the spread | Worst loss | Gate |")
    print("|---|---|---|---|---|")
    for name, graph in made.items():
        error = np.sqrt(np.square(outputs(graph, tiles) - exact).mean()) / exact.std()
        ruling = gate.rule(Variant(name="int8", precision="int8"), graph)
        figures = ruling.variant.metrics
        lost = [gate.baseline.metrics[key] - figures[key] for key in accuracy if key in figures]
        cells = [
            name,
            f"{seconds[name] / seconds['float32']:.2f}",
            f"{error:.2%}",
            f"{max(lost):.4f}" if lost else "-",
            "; ".join(ruling.faults) or f"passes, {figures['changed_verdicts']:g} changed",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
