"""An ONNX graph in a form that is easy to read and rewrite."""

import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

from edge.backends.cpu import session_options

FEWEST_CHANNEL_PAIRS = 4  # below this a convolution is a filter, such as a blur, and stays float
# These pass values on unchanged, so their output can share their input's scale.
COPYING = ("MaxPool", "Resize")
ONNXRUNTIME_DOMAIN = "com.microsoft"  # of the operators that only onnxruntime has


@dataclass(frozen=True)
class Network:
    """The nodes and constants of an ONNX graph."""

    nodes: list[NodeProto]  # in running order; each is named after its first output
    constants: dict[str, np.ndarray]
    inputs: list[ValueInfoProto]
    outputs: list[ValueInfoProto]
    opset: int  # that of the graph it came from, since operators change their form between opsets

    @classmethod
    def simplified(cls, graph: bytes) -> "Network":
        """With constants and batch norms folded."""
        model = optimized(graph, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC)
        body, opset = model.graph, next(o.version for o in model.opset_import if not o.domain)
        for node in body.node:
            node.name = node.output[0]
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in body.initializer}
        return cls(list(body.node), constants, list(body.input), list(body.output), opset)

    def to_bytes(self, watched: Sequence[str] = ()) -> bytes:
        """Leaves out what no output needs. `watched` tensors take the place of the outputs."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in watched] or self.outputs
        needed, nodes = {output.name for output in outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [
            numpy_helper.from_array(v, k) for k, v in self.constants.items() if k in needed
        ]
        graph = helper.make_graph(nodes[::-1], "flawbox", self.inputs, outputs, constants)
        opsets = [helper.make_opsetid("", self.opset)]
        if any(node.domain == ONNXRUNTIME_DOMAIN for node in nodes):
            opsets.append(helper.make_opsetid(ONNXRUNTIME_DOMAIN, 1))
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def producer(self, tensor: str) -> NodeProto | None:
        return next((node for node in self.nodes if tensor in node.output), None)

    def convolutions(self) -> list[NodeProto]:
        """Those worth running in low precision."""
        return [
            node
            for node in self.nodes
            if node.op_type == "Conv"
            and attribute(node, "group", 1) == 1
            and all(name in self.constants for name in node.input[1:])
            and (kernels := self.constants[node.input[1]]).ndim == 4
            and kernels.shape[0] * kernels.shape[1] >= FEWEST_CHANNEL_PAIRS
        ]

    def pixel_source(self, tensor: str) -> str | None:
        """If `tensor` holds raw pixel values: the uint8 tensor that they were cast from."""
        pixel_inputs = {i.name for i in self.inputs if is_uint8(i)}
        source = None
        while node := self.producer(tensor):
            if node.op_type not in ("Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Pad"):
                return None
            tensor = node.input[0]
            source = tensor if node.op_type == "Cast" else source
        return source if tensor in pixel_inputs else None

    def region(self, convolutions: Collection[str]) -> dict[str, str]:
        """These convolutions and the steps between them that need not return to float32.

        Maps each node's name to its result: its output, or that of the ReLU after it.
        """
        results: dict[str, str] = {}
        for node in self.nodes:
            joins = node.op_type in ("Add", "Concat", *COPYING) and _keeps_values(node)
            if node.name in convolutions or (joins and {*operands(node)} <= {*results.values()}):
                readers = [other for other in self.nodes if node.name in other.input]
                rectified = [r.op_type for r in readers] == ["Relu"] and node.op_type not in COPYING
                results[node.name] = readers[0].name if rectified else node.name
        return results


def optimized(graph: bytes, level: onnxruntime.GraphOptimizationLevel) -> onnx.ModelProto:
    """The graph as onnxruntime would run it."""
    options = session_options()
    options.graph_optimization_level = level
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def step(kind: str, inputs: Iterable[str], output: str, **attributes: Any) -> NodeProto:
    return helper.make_node(kind, list(inputs), [output], name=output, **attributes)


def rewired(node: NodeProto, inputs: Iterable[str], output: str | None = None) -> NodeProto:
    copy = NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = list(inputs)
    copy.name = copy.output[0] = output or node.output[0]
    return copy


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    found = (helper.get_attribute_value(a) for a in node.attribute if a.name == name)
    return next(found, default)


def operands(node: NodeProto) -> list[str]:
    """The inputs that are feature maps."""
    return list(node.input if node.op_type in ("Add", "Concat") else node.input[:1])


def is_uint8(tensor: ValueInfoProto) -> bool:
    return tensor.type.tensor_type.elem_type == onnx.TensorProto.UINT8


def _keeps_values(node: NodeProto) -> bool:
    return node.op_type != "Resize" or attribute(node, "mode", b"nearest") == b"nearest"
