"""The board network's search for the nearest prototype, on integers.

In float32 it takes a fifth of the time of an int8 graph.
"""

import numpy as np
from onnx import NodeProto

from export.variants.network import ONNXRUNTIME_DOMAIN, Network, attribute, rewired, step
from export.variants.observing import Patches
from export.variants.qdq import Grid, QdqWriter
from export.variants.rounding import round_kernels

_AT_ONCE = 128  # prototypes: the products with all of them would not fit in the processor's cache


def compare_as_integers(
    writer: QdqWriter, network: Network, node: NodeProto, largest_pair: int
) -> bool:
    """Writes `node` anew if it is the largest 2 c.p - |p|² for rounded cells c, and says so."""
    product = network.producer(node.input[0]) if node.op_type == "ReduceMax" else None
    if not product or (descriptors := _descriptors(network, product)) not in writer.grids:
        return False
    terms, grid = network.constants[product.input[1]], writer.grids[descriptors]
    prototypes = terms[:-1].T / 2
    if not np.allclose(terms[-1], -np.square(prototypes).sum(1), 1e-3, 1e-6):
        return False
    cells, nearest = f"{node.name}/cells", []
    writer.nodes.append(step("Transpose", [writer.integers[descriptors]], cells, perm=[0, 2, 3, 1]))
    for first in range(0, len(prototypes), _AT_ONCE):
        name = f"{node.name}/{first}"
        constants = _factors(prototypes[first : first + _AT_ONCE], grid, largest_pair)
        names = [f"{name}/{part}" for part in constants]
        writer.constants |= zip(names, constants.values(), strict=True)
        nearest.append(f"{name}/nearest")
        writer.nodes += [
            step("MatMulIntegerToFloat", [cells, *names], name, domain=ONNXRUNTIME_DOMAIN),
            rewired(node, [name, *node.input[1:]], nearest[-1]),
        ]
    writer.nodes.append(step("Max", nearest, node.name))
    return True


def _factors(prototypes: np.ndarray, cells: Grid, largest_pair: int) -> dict[str, np.ndarray]:
    """The constant inputs of MatMulIntegerToFloat, in its order."""
    count, length = prototypes.shape
    anywhere = Patches(np.zeros(length), None, 1)
    rounded = round_kernels(prototypes[..., None, None], np.zeros(count), anywhere, largest_pair)
    integers = rounded.integers[..., 0, 0]
    return {
        "prototypes": integers.T,
        "cell_scale": cells.scale,
        "scales": 2 * rounded.scales,
        "cell_zero": cells.zero,
        "zeros": np.zeros(count, np.int8),
        # Of the rounded prototypes, so that the result is still an exact distance to each of them.
        "bias": -np.square(integers * rounded.scales[:, None]).sum(1),
    }


def _descriptors(network: Network, node: NodeProto) -> str:
    """The planes that `node` multiplies with a constant, after appending a one to each cell."""
    if node.op_type != "MatMul" or node.input[1] not in network.constants:
        return ""
    pad = network.producer(node.input[0])
    if not pad or pad.op_type != "Pad":
        return ""
    settings = [network.constants.get(name, np.zeros(0)).tolist() for name in pad.input[1:]]
    turn = network.producer(pad.input[0])
    if settings != [[0] * 7 + [1], 1] or not turn or attribute(turn, "perm") != [0, 2, 3, 1]:
        return ""
    return turn.input[0]
