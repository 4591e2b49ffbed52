"""Leaves a quantized layer graph's output as bytes: its decoder only compares values.

As floats they would be four times the size, and moving them would take a tenth of a layer's time.
"""

import onnx
from onnx import TensorProto, numpy_helper

from edge.bundle.manifest import OutputSteps


def with_integer_output(graph: bytes) -> tuple[bytes, OutputSteps | None]:
    """The same graph and None, unless its last node turns uint8 into the output."""
    model = onnx.load_from_string(graph)
    output, nodes = model.graph.output[0], model.graph.node
    last = next(node for node in nodes if output.name in node.output)
    if last.op_type != "DequantizeLinear":
        return graph, None
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    scale, zero = (numpy_helper.to_array(constants[name]) for name in last.input[1:])
    rounding = next(node for node in nodes if last.input[0] in node.output)
    rounding.output[0], output.type.tensor_type.elem_type = output.name, TensorProto.UINT8
    nodes.remove(last)
    return model.SerializeToString(), OutputSteps(size=float(scale), zero=int(zero))
