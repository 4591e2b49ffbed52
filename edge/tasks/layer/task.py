"""Powder beds: all the images of a layer feed one network."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.printed_parts import BuildVerdict
from edge.base.result import Result
from edge.bundle.archive import Bundle
from edge.bundle.manifest import Manifest, Variant
from edge.tasks.assembling import Assembler, Memory, SourceMap, WholePart
from edge.tasks.judging import Adjustments, Judge, Review
from edge.tasks.layer.assembler import LayerAssembler
from edge.tasks.layer.bed_check.check import BedCheck
from edge.tasks.layer.builds import PHASES
from edge.tasks.layer.judge import LayerJudge
from edge.tasks.layer.monitor import LayerMonitor
from edge.tasks.layer.stored_files import find_layers
from edge.tasks.layer.verdicts.tally import PartTally
from edge.tasks.monitoring import AlarmRule, Monitor
from edge.tasks.pairing import PairingSettings


class LayerTask:
    """The `Task` for powder-bed layers."""

    usual_size, usual_ending = (2325, 2325), ".png"

    def views(self, bundle: Bundle, sources: SourceMap) -> dict[str, dict[str, str]]:
        cameras, names = {spec.camera for spec in bundle.manifest.inputs}, sources.names
        if sources.cameras and cameras != set(names) and (cameras != {""} or len(names) > 1):
            wanted = ", ".join(f"[sources.{n}]" if n else "[source]" for n in sorted(cameras))
            raise FlawboxError(f"{bundle.origin}: the model needs exactly these sources: {wanted}")
        return {"": {name if name in cameras else "": name for name in names}}

    def sort_named(self, bundle: Bundle, names: Sequence[str]) -> dict[str, dict[str, str]]:
        """A phase that the model was not trained on is left out, as on a box."""
        inputs = [spec.name for spec in bundle.manifest.inputs]
        if unknown := ", ".join(sorted({*names} - {"", *inputs, *PHASES})):
            raise FlawboxError(f"{bundle.id}: has no input {unknown}; it takes {', '.join(inputs)}")
        return {"": {name or inputs[0]: name for name in names if name in ("", *inputs)}}

    def assembler(
        self, manifest: Manifest, settings: PairingSettings, sources: SourceMap, memory: Memory
    ) -> Assembler:
        return LayerAssembler([spec.name for spec in manifest.inputs], settings, sources, memory)

    def find_parts(
        self,
        bundle: Bundle,
        paths: Sequence[Path],
        sides: Mapping[str, Path],
        settings: PairingSettings,
        adjustments: Adjustments,
    ) -> list[WholePart]:
        if sides or adjustments.min_defect_mm is not None:
            option = "--side" if sides else "--min-defect-mm"
            raise FlawboxError(f"{bundle.origin}: {option} is for boards, not for layers")
        return find_layers(paths, [spec.name for spec in bundle.manifest.inputs], settings)

    def monitor(self, rules: Sequence[AlarmRule] | None, memory: Memory) -> Monitor:
        return LayerMonitor(rules, memory)

    def build_verdict(
        self, results: Iterable[Result], ended_at: Sequence[int]
    ) -> BuildVerdict | None:
        return PartTally.of(results, ended_at).verdict()

    def made_up_frame(self, bundle: Bundle, material: np.ndarray) -> np.ndarray:
        return material

    def reviews(self, bundle: Bundle, adjustments: Adjustments) -> list[Review]:
        return []

    def judge(self, bundle: Bundle, variant: Variant, adjustments: Adjustments) -> Judge:
        assert bundle.manifest.layer
        bed, steps = BedCheck.of(bundle), variant.output_steps
        return LayerJudge(bundle.manifest.layer, bundle.manifest, adjustments, bed, steps)
