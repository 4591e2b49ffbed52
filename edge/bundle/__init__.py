"""The .flawbox file: a manifest, ONNX graphs, weights and reference tiles in one zip."""
