"""Exports a bundle on the frames of a data set."""

from collections.abc import Callable
from pathlib import Path

from edge.bundle.archive import Bundle
from export.exporting import export_variants
from export.gate import Ruling
from trainer.board.dataset import unpacked
from trainer.board.evidence import board_evidence
from trainer.layer.evidence import layer_evidence

_GATHER = {"board": board_evidence, "layer": layer_evidence}


def export_bundle(
    bundle: Bundle, dataset: Path, target: str = "cpu", say: Callable[[str], None] = print
) -> tuple[Bundle, list[Ruling]]:
    """The bundle with each variant that passed, and the last ruling on each. Reads only train/."""
    with unpacked(dataset) as root:
        evidence = _GATHER[bundle.manifest.task](bundle, root)
    tiles, frames = len(evidence.calibration), len(evidence.frames)
    say(f"Calibrating on {tiles} tiles, and judging on {frames} frames.")
    return export_variants(bundle, target, evidence, say)
