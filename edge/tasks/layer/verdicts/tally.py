"""Adds up one print's results, in any order, to a verdict for each part."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from edge.base.classes import by_severity
from edge.base.findings import Verdict
from edge.base.printed_parts import BuildVerdict, LayerGeometry, LayerSpan, PartVerdict
from edge.base.reasons import Reason
from edge.base.result import Result
from edge.imaging.images import natural_order
from edge.tasks.layer.verdicts.earlier_print import Sighting, maybe_of_another_print
from edge.tasks.layer.verdicts.limits import counts, describe, limit_for
from edge.tasks.layer.verdicts.stretches import Stretches, common, gaps, holds, put

MOST_SPANS = 20


class _PartRecord(BaseModel):
    """The places of one part's layers, counted from 0."""

    present: Stretches = []
    out_of_view: Stretches = []
    counted: dict[str, Stretches] = {}  # by class


class PartTally(BaseModel):
    """Keeps a few numbers for each layer, however many parts it holds."""

    build: str | None = None
    print_number: int | None = None
    geometry: LayerGeometry | None = None  # the latest, without its parts
    highest: int | None = None  # the highest layer with any result
    inspected: Stretches = []
    refused: Stretches = []  # numbers of layers whose files were at fault, or that the CAD lacks
    parts: dict[str, _PartRecord] = {}
    sightings: list[Sighting] = []
    ended_at: Sequence[int] = ()  # each `seq` after which the print was declared over

    @classmethod
    def of(cls, results: Iterable[Result], ended_at: Sequence[int] = ()) -> "PartTally":
        tally = cls(ended_at=ended_at)
        for result in results:
            tally.add(result)
        return tally

    def add(self, result: Result) -> None:
        """A layer counts by its last result, but a defect that was seen in it stays.

        The later image may be of another print. A layer that never comes is not inspected.
        """
        if result.layer is None:
            return
        self.build, self.print_number = result.build, result.print_number
        self.highest = max(result.layer, self.highest or 0)
        put(self.refused, result.layer, result.reason_code == Reason.OTHER)
        cad = result.cad if result.verdict != "error" else None
        if cad:
            self.geometry = cad.model_copy(
                update={"parts": {}, "other_parts": [], "out_of_view": []}
            )
            for name in {*cad.parts, *cad.other_parts, *cad.out_of_view} - self.parts.keys():
                self.parts[name] = _PartRecord()
        if not self.geometry:
            return
        place, off_grid = divmod(result.layer - self.geometry.first_layer, self.geometry.layer_step)
        if off_grid:
            return
        put(self.inspected, place, cad is not None)
        self.sightings.append(
            Sighting(
                order=result.seq or len(self.sightings),
                place=place,
                seen_at=result.captured_at.timestamp(),
                written_at=result.written_at.timestamp() if result.written_at else None,
                inspected=cad is not None,
                lacks_partner=result.reason_code == Reason.MISSING_IMAGE,
            )
        )
        if not cad:
            return
        for name, record in self.parts.items():
            for class_name in self._counted(result, name):
                put(record.counted.setdefault(class_name, []), place, True)
            put(record.present, place, name in cad.parts or name in cad.out_of_view)
            put(record.out_of_view, place, name in cad.out_of_view)

    @property
    def reached_last_layer(self) -> bool:
        """The CAD's last layer, or a higher one, has a result."""
        return bool(self.geometry and (self.highest or 0) >= self.geometry.last_layer)

    def verdict(self) -> BuildVerdict | None:
        """As if the build ended now. None until a layer has been inspected with CAD."""
        if not (cad := self.geometry):
            return None
        missed = gaps(self.inspected, *self._ends(cad))
        # A name that no layer of a whole build holds is no part.
        names = [name for name, one in self.parts.items() if missed or one.present or one.counted]
        earlier: Stretches = []
        for place in maybe_of_another_print(self.sightings, self.ended_at):
            put(earlier, place, holds(self.inspected, place))
        names.sort(key=natural_order)
        parts = [self._judge(name, missed, earlier, cad) for name in names]
        unseen = sum(last - first + 1 for first, last in missed + earlier)
        verdicts = {part.verdict for part in parts}
        return BuildVerdict(
            build=self.build,
            print_number=self.print_number,
            verdict=_verdict("fail" in verdicts, "error" in verdicts or bool(unseen) or not parts),
            uninspected_layers=unseen,
            limits=describe(cad.limits),
            parts=parts,
        )

    def _ends(self, cad: LayerGeometry) -> tuple[int, int]:
        """The print's lowest and highest place. The CAD may be shorter than what was printed."""
        layers = [cad.first_layer, cad.last_layer, *(end for ends in self.refused for end in ends)]
        places = [(layer - cad.first_layer) // cad.layer_step for layer in layers]
        return max(min(places), -round(cad.base_mm / cad.layer_mm)), max(places)

    def _counted(self, result: Result, part: str) -> set[str]:
        limits = result.cad.limits if result.cad else []
        return {
            name
            for name, total in result.totals.items()
            if part in total.parts and counts(limit_for(name, limits), total, part)
        }

    def _judge(
        self, name: str, missed: Stretches, earlier: Stretches, cad: LayerGeometry
    ) -> PartVerdict:
        record = self.parts[name]
        defects = [
            _span(cad, first, last, class_name)
            for class_name in by_severity(sorted(record.counted))[::-1]
            for first, last in record.counted[class_name]
            if last - first + 1 >= limit_for(class_name, cad.limits).layers
        ]
        # Nobody saw what a gap holds, so it counts for every part that borders on it.
        unseen = [
            (first, last)
            for first, last in missed
            if not record.present
            or any(low <= last + 1 and high >= first - 1 for low, high in record.present)
        ]
        doubted = common(earlier, record.present)
        uninspected = [_span(cad, *ends) for ends in sorted(unseen + doubted + record.out_of_view)]
        reason = None
        if defects:
            reason = f"{defects[0].class_name} in {_words(defects)}"
        elif doubted:
            spans = [_span(cad, *ends) for ends in doubted]
            reason = f"the images may be of another print in {_words(spans)}"
        elif uninspected:
            cause = "outside the frame or ignored" if record.out_of_view else "not inspected"
            reason = f"{cause} in {_words(uninspected)}"
        return PartVerdict(
            part=name,
            verdict=_verdict(bool(defects), bool(uninspected)),
            reason=reason,
            defects=sorted(defects, key=lambda span: span.first_layer)[:MOST_SPANS],
            uninspected=uninspected[:MOST_SPANS],
        )


def _verdict(failed: bool, unseen: bool) -> Verdict:
    return "fail" if failed else "error" if unseen else "pass"


def _span(cad: LayerGeometry, first: int, last: int, class_name: str | None = None) -> LayerSpan:
    return LayerSpan(
        class_name=class_name,
        first_layer=cad.first_layer + first * cad.layer_step,
        last_layer=cad.first_layer + last * cad.layer_step,
        from_mm=round(cad.base_mm + first * cad.layer_mm, 6),
        to_mm=round(cad.base_mm + (last + 1) * cad.layer_mm, 6),
    )


def _words(spans: list[LayerSpan]) -> str:
    first, last = spans[0].first_layer, spans[0].last_layer
    layers = f"layer {first}" if first == last else f"layers {first} to {last}"
    more = f", and {len(spans) - 1} more" if len(spans) > 1 else ""
    return f"{layers} ({spans[0].from_mm:g} to {spans[0].to_mm:g} mm){more}"
