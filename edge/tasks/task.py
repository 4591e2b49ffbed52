"""What a kind of inspection supplies. Nothing outside this package asks which kind it is."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from edge.base.printed_parts import BuildVerdict
from edge.base.result import Result
from edge.bundle.archive import Bundle
from edge.bundle.manifest import Manifest, Variant
from edge.tasks.assembling import Assembler, Memory, SourceMap, WholePart
from edge.tasks.judging import Adjustments, Judge, Review
from edge.tasks.monitoring import AlarmRule, Monitor
from edge.tasks.pairing import PairingSettings


class Task(Protocol):
    """Boards, or powder-bed layers."""

    usual_size: tuple[int, int]  # of its frames, for timing
    usual_ending: str  # of its files, for timing

    def views(self, bundle: Bundle, sources: SourceMap) -> dict[str, dict[str, str]]:
        """Each side that is judged on its own: its sources, by the model's name for the camera.

        FlawboxError if the model cannot work with these sources.
        """

    def sort_named(self, bundle: Bundle, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """The same for the images that a program has named: each side's, by input name."""

    def assembler(
        self, manifest: Manifest, settings: PairingSettings, sources: SourceMap, memory: Memory
    ) -> Assembler:
        """Gathers a box's images into whole parts."""

    def find_parts(
        self,
        bundle: Bundle,
        paths: Sequence[Path],
        sides: Mapping[str, Path],
        settings: PairingSettings,
        adjustments: Adjustments,
    ) -> list[WholePart]:
        """The same for a command's files. It refuses the options that are another task's."""

    def judge(self, bundle: Bundle, variant: Variant, adjustments: Adjustments) -> Judge:
        """Turns the network's output into a verdict."""

    def reviews(self, bundle: Bundle, adjustments: Adjustments) -> list[Review]:
        """The steps that follow the judge, in order."""

    def made_up_frame(self, bundle: Bundle, material: np.ndarray) -> np.ndarray:
        """For timing: a frame of this material [H, W, C] that the reviews will not refuse."""

    def monitor(self, rules: Sequence[AlarmRule] | None, memory: Memory) -> Monitor:
        """Raises alarms over a run of results. With no `rules`, it has its own."""

    def build_verdict(
        self, results: Iterable[Result], ended_at: Sequence[int]
    ) -> BuildVerdict | None:
        """What the results of one build add up to. None if this task makes nothing of them.

        `ended_at` holds each `seq` after which the build was declared over.
        """
