"""Runtimes for a bundle's graphs."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from edge.imaging.tiling import Feed


class Backend(Protocol):
    """May be called from any thread. Whatever goes wrong is a FlawboxError."""

    name: str

    def run(self, feeds: Iterable[Feed]) -> Iterator[np.ndarray]:
        """The graph's output [C, h, w] for each feed, in order. Feeds share one size.

        It is float32, unless the variant has `output_steps`.
        """

    def close(self) -> None: ...
