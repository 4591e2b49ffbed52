"""Nearest upsampling as block copies: onnxruntime's integer Resize moves a byte at a time."""

import numpy as np
from onnx import NodeProto

from export.variants.network import attribute, step
from export.variants.qdq import QdqWriter


def repeat_pixels(writer: QdqWriter, node: NodeProto, channels: int) -> bool:
    """Writes the equal of `node` if it is a Resize that only repeats pixels, and says so."""
    modes = [attribute(node, name) for name in ("coordinate_transformation_mode", "nearest_mode")]
    if modes != [b"asymmetric", b"floor"]:
        return False
    factors = writer.constants.get(node.input[2], np.zeros(0)).tolist()
    factor = int(max(factors, default=1))
    if factors != [1, 1, factor, factor]:
        return False
    pixels, wide, tall, shape, grown, planes = (
        f"{node.name}/{part}" for part in ("pixels", "wide", "tall", "shape", "grown", "planes")
    )
    writer.constants[shape] = np.array([0, -1, 0, channels], np.int64)
    # Its integer convolutions keep channels last, so onnxruntime cancels both transposes.
    writer.nodes += [
        step("Transpose", [writer.integers[node.input[0]]], pixels, perm=[0, 2, 3, 1]),
        step("Concat", [pixels] * factor, wide, axis=3),
        step("Concat", [wide] * factor, tall, axis=2),
        step("Reshape", [tall, shape], grown),
        step("Transpose", [grown], planes, perm=[0, 3, 1, 2]),
    ]
    writer.restore(planes, writer.grids[node.input[0]], node.name)
    return True
