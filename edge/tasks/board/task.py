"""Furniture boards: each camera sees one side of a part."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.printed_parts import BuildVerdict
from edge.base.result import Result
from edge.bundle.archive import Bundle
from edge.bundle.manifest import Manifest, Variant
from edge.tasks.assembling import Assembler, Memory, SourceMap, WholePart
from edge.tasks.board.assembler import BoardAssembler
from edge.tasks.board.grading import Grader
from edge.tasks.board.judge import BoardJudge
from edge.tasks.board.layout.book import read_layouts
from edge.tasks.board.layout.check import LayoutCheck
from edge.tasks.board.layout.sketch import sketch_board
from edge.tasks.board.monitor import BoardMonitor
from edge.tasks.board.stored_files import find_boards
from edge.tasks.judging import Adjustments, Judge, Review
from edge.tasks.monitoring import AlarmRule, Monitor
from edge.tasks.pairing import PairingSettings


class BoardTask:
    """The `Task` for boards."""

    usual_size, usual_ending = (4912, 3684), ".jpg"

    def views(self, bundle: Bundle, sources: SourceMap) -> dict[str, dict[str, str]]:
        return {name: {"": name} for name in sources.names}

    def sort_named(self, bundle: Bundle, names: Sequence[str]) -> dict[str, dict[str, str]]:
        return {name: {bundle.manifest.inputs[0].name: name} for name in names}

    def assembler(
        self, manifest: Manifest, settings: PairingSettings, sources: SourceMap, memory: Memory
    ) -> Assembler:
        return BoardAssembler(settings, sources)

    def find_parts(
        self,
        bundle: Bundle,
        paths: Sequence[Path],
        sides: Mapping[str, Path],
        settings: PairingSettings,
        adjustments: Adjustments,
    ) -> list[WholePart]:
        if adjustments.cad or settings.pattern != PairingSettings().pattern:
            raise FlawboxError(
                f"{bundle.origin}: --cad and --pattern are for layers, not for boards"
            )
        return find_boards(paths, sides, settings)

    def monitor(self, rules: Sequence[AlarmRule] | None, memory: Memory) -> Monitor:
        return BoardMonitor(rules, memory)

    def judge(self, bundle: Bundle, variant: Variant, adjustments: Adjustments) -> Judge:
        manifest = bundle.manifest
        assert manifest.board and variant.threshold
        return BoardJudge(manifest.board, variant.threshold, manifest.tiling.stride, adjustments)

    def build_verdict(
        self, results: Iterable[Result], ended_at: Sequence[int]
    ) -> BuildVerdict | None:
        return None

    def made_up_frame(self, bundle: Bundle, material: np.ndarray) -> np.ndarray:
        book = read_layouts(bundle)
        return sketch_board(book, material) if book else material

    def reviews(self, bundle: Bundle, adjustments: Adjustments) -> list[Review]:
        assert bundle.manifest.board
        book, scale = read_layouts(bundle), adjustments.mm_per_pixel
        steps: list[Review] = []
        if book:
            ignore = [*bundle.manifest.board.ignore, *adjustments.ignore]
            steps.append(LayoutCheck(book, adjustments.tolerances, scale, ignore))
        if adjustments.grading:
            layouts = [layout.name for layout in book.layouts] if book else []
            steps.append(Grader(adjustments.grading, adjustments.zones, layouts, scale))
        return steps
