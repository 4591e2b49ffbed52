"""Rewrites how pixels enter a graph, since each runtime has its own needs. Both are exact."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto

from export.variants.network import Network, attribute, is_uint8, rewired, step

_DOT_PRODUCT_WIDTH = 4  # channels that one VNNI or Arm dot instruction takes


def with_grouped_pixels(network: Network) -> Network:
    """For onnxruntime, whose int8 kernels are quick only on channels in fours.

    A strided convolution over one plane becomes one whose channels are the values within a
    stride. In memory, that is the same bytes.
    """
    constants, nodes = dict(network.constants), []
    convolutions = network.convolutions()
    for node in network.nodes:
        grouped = _grouped(node, network, constants) if node in convolutions else None
        nodes += grouped or [node]
    return replace(network, nodes=nodes, constants=constants)


def with_casts_first(network: Network) -> Network:
    """For TensorRT, which can do nothing with uint8 but cast it."""
    floats = {i.name: f"{i.name}/float" for i in network.inputs if is_uint8(i)}
    casts = [step("Cast", [name], cast, to=TensorProto.FLOAT) for name, cast in floats.items()]
    nodes = [rewired(node, (floats.get(i, i) for i in node.input)) for node in network.nodes]
    return replace(network, nodes=casts + nodes)


def _grouped(
    node: NodeProto, network: Network, constants: dict[str, np.ndarray]
) -> list[NodeProto] | None:
    cast, kernels = network.producer(node.input[0]), constants[node.input[1]]
    if not (cast and cast.op_type == "Cast" and network.pixel_source(cast.name) == cast.input[0]):
        return None
    filters, planes, height, width = kernels.shape
    down, across = attribute(node, "strides", [1, 1])
    top, left, bottom, right = attribute(node, "pads", [0] * 4)
    one_output_per_stride = width - across <= left + right < width
    dense = attribute(node, "dilations", [1, 1]) == [1, 1]
    if planes != 1 or across % _DOT_PRODUCT_WIDTH or not (dense and one_output_per_stride):
        return None
    groups = math.ceil(width / across)
    if (spare := (groups - 1) * across - left) < 0:
        return None

    def name(part: str) -> str:
        return f"{node.name}/{part}"

    padded = np.pad(kernels[:, 0], [(0, 0), (0, 0), (0, groups * across - width)])
    constants |= {
        name("kernels"): padded.reshape(filters, height, groups, across).transpose(0, 3, 1, 2),
        name("pads"): np.array([0, 0, 0, left, 0, 0, 0, spare], np.int64),
        name("shape"): np.array([0, 0, 0, -1, across], np.int64),
        name("axis"): np.array([1], np.int64),
    }
    inputs = [name("float"), name("kernels"), *node.input[2:]]
    return [
        step("Pad", [cast.input[0], name("pads")], name("padded")),
        step("Reshape", [name("padded"), name("shape")], name("split")),
        step("Squeeze", [name("split"), name("axis")], name("grouped")),
        step("Transpose", [name("grouped")], name("planes"), perm=[0, 3, 1, 2]),
        step("Cast", [name("planes")], name("float"), to=TensorProto.FLOAT),
        step("Conv", inputs, node.name, strides=[down, 1], pads=[top, 0, bottom, 0]),
    ]
