"""int8 graphs in Q/DQ form. No one form suits both runtimes, so each has its own."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np
import onnxruntime
from onnx import NodeProto

from edge.imaging.tiling import Feed
from export.variants.balancing import balanced
from export.variants.network import COPYING, Network, optimized
from export.variants.observing import observe
from export.variants.prototypes import compare_as_integers
from export.variants.qdq import Grid, QdqWriter
from export.variants.rounding import LARGEST_WEIGHT, round_kernels
from export.variants.stems import with_casts_first, with_grouped_pixels
from export.variants.upsampling import repeat_pixels

_LEAST_RANGE = 1e-6


class Int8(ABC):
    """Calibrates once; then gives a graph for any choice of convolutions."""

    largest_pair: int

    def __init__(self, network: Network, tiles: Sequence[Feed]) -> None:
        network = self._prepared(network)
        self.network = network = balanced(network, observe(network, tiles, patches=False).peaks)
        self._seen = observe(network, tiles)
        self._kernels, self.work = {}, {}  # work: multiplications per tile, by convolution
        for node in filter(self._takes, network.convolutions()):
            kernels, *bias = (network.constants[name] for name in node.input[1:])
            patches = self._seen.patches[node.name]
            self._kernels[node.name] = round_kernels(
                kernels, bias[0] if bias else np.zeros(len(kernels)), patches, self.largest_pair
            )
            self.work[node.name] = kernels.size * patches.positions

    @abstractmethod
    def graph(self, convolutions: Collection[str]) -> bytes:
        """With these convolutions in int8, and the others in float32."""

    @abstractmethod
    def _prepared(self, network: Network) -> Network: ...

    def _takes(self, convolution: NodeProto) -> bool:
        return True

    def _range(self, tensor: str) -> tuple[float, float]:
        low, high = self._seen.extremes[tensor]
        return min(float(low.min()), 0), max(float(high.max()), _LEAST_RANGE)


class CpuInt8(Int8):
    """For onnxruntime: unsigned activations with a zero point, so that each ReLU folds away."""

    # Without VNNI, x86 adds two neighbouring products in 16 bits, and 255 x 128 just fits.
    largest_pair = 128

    def __init__(self, network: Network, tiles: Sequence[Feed], lose_ties: Sequence[int] = ()):
        """A quantized output often has equal values.

        Half a quantization step is added to the channels in `lose_ties`, so that the decoder
        does not always decide against them.
        """
        super().__init__(network, tiles)
        if head := self._kernels.get(name := network.outputs[0].name):
            head.bias[list(lose_ties)] += self._grid(name).scale / 2

    def graph(self, convolutions: Collection[str]) -> bytes:
        writer, region = QdqWriter(self.network), self.network.region(convolutions)
        for node in self.network.nodes:
            if node.name in convolutions:
                source = self._rounded_input(writer, node.input[0])
                node = writer.lowered(node, source, self._kernels[node.name], integer_bias=True)
            if node.name not in region.values():
                if not compare_as_integers(writer, self.network, node, self.largest_pair):
                    writer.add(node, None)
            elif node.op_type not in COPYING:
                writer.add(node, self._grid(node.name))
            elif not repeat_pixels(writer, node, self._seen.extremes[node.name].shape[1]):
                writer.add(node, writer.grids[node.input[0]])
        return writer.to_bytes()

    def _prepared(self, network: Network) -> Network:
        return with_grouped_pixels(network)

    def _rounded_input(self, writer: QdqWriter, tensor: str) -> str:
        name, cast = f"{tensor}/rounded", self.network.producer(tensor)
        if done := {tensor, name} & writer.grids.keys():
            return done.pop()
        if cast and self.network.pixel_source(tensor) == cast.input[0]:
            return writer.restore(cast.input[0], self._grid(tensor), name)  # integers already
        return writer.round(tensor, self._grid(tensor), name)

    def _grid(self, tensor: str) -> Grid:
        low, high = (0, 255) if self.network.pixel_source(tensor) else self._range(tensor)
        scale = (high - low) / 255
        return Grid(np.array(scale, np.float32), np.array(round(-low / scale), np.uint8))


class TensorRtInt8(Int8):
    """For TensorRT: signed, symmetric, and only the inputs of convolutions, with a float bias."""

    largest_pair = 2 * LARGEST_WEIGHT

    def graph(self, convolutions: Collection[str]) -> bytes:
        writer = QdqWriter(self.network)
        inputs = {node.input[0] for node in self.network.nodes if node.name in convolutions}
        # A skip connection that reads the rounded tensor too lets the whole block fuse.
        shared = inputs & {*self.network.region(convolutions).values()}
        for node in self.network.nodes:
            if node.name in convolutions:
                tensor = node.input[0]
                source = tensor if tensor in shared else f"{tensor}/rounded"
                if source not in writer.grids:
                    writer.round(tensor, self._grid(tensor), source)
                node = writer.lowered(node, source, self._kernels[node.name], integer_bias=False)
            writer.add(node, self._grid(node.name) if node.name in shared else None)
        return writer.to_bytes()

    def _prepared(self, network: Network) -> Network:
        return with_casts_first(network)

    def _takes(self, convolution: NodeProto) -> bool:
        """Symmetric int8 would drop the pixels' lowest bit."""
        return not self.network.pixel_source(convolution.input[0])

    def _grid(self, tensor: str) -> Grid:
        scale = np.abs(self._range(tensor)).max() / 127
        return Grid(np.array(scale, np.float32), np.array(0, np.int8))


def fused_convolutions(graph: bytes) -> int:
    """How many convolutions onnxruntime really runs on integers."""
    model = optimized(graph, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    return sum(node.op_type == "QLinearConv" for node in model.graph.node)
