"""Runs a graph with onnxruntime on the CPU."""

from collections.abc import Iterable, Iterator

import numpy as np
import onnxruntime

from edge.errors import FlawboxError
from edge.parallel import Workers
from edge.tiling import Feed


class CpuBackend:
    """One tile per core: for layers this thin, that scales better than splitting each layer."""

    name = "onnxruntime"

    def __init__(self, graph: bytes, origin: str, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would hold a second copy of each buffer
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            cause = " ".join(str(error).split())
            raise FlawboxError(f"{origin}: onnxruntime cannot load the graph: {cause}") from error
        self._workers = Workers(threads)

    def run(self, feeds: Iterable[Feed]) -> Iterator[np.ndarray]:
        return self._workers.map(lambda feed: self._session.run(None, feed)[0][0], feeds)

    def close(self) -> None:
        self._workers.close()
