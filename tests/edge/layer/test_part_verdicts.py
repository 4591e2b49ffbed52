import random
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.base.findings import ClassTotal
from edge.base.printed_parts import LayerGeometry, PartLimit
from edge.base.result import Result
from edge.tasks.layer.verdicts.stretches import gaps, holds, put
from edge.tasks.layer.verdicts.tally import PartTally
from edge.tools.report.summary import BuildSummary

BOX = (0, 0, 9, 9)


def layer(number, on_gear=0, last=10, **geometry):
    """The gear is 10 layers high, the nut 4. An area of 100 pixels is 1 mm², and over the limit."""
    parts = {"gear": BOX} | ({"nut": BOX} if number <= 4 else {})
    fixed = {"first_layer": 1, "last_layer": last, "layer_mm": 0.05, "to_machine": [0] * 6}
    cad = LayerGeometry(parts=parts, **fixed | geometry)
    pores = ClassTotal(
        count=1,
        area=on_gear,
        area_mm2=on_gear / 100,
        over_limit=on_gear >= 100,
        parts={"gear": on_gear} if on_gear else {},
    )
    verdict = "fail" if pores.over_limit else "pass"
    return Result(verdict=verdict, build="b", layer=number, cad=cad, totals={"porosity": pores})


def verdicts(results):
    return {part.part: part.verdict for part in PartTally.of(results).verdict().parts}


CLEAN = [layer(number) for number in range(1, 11)]


def test_clean_parts_pass():
    tally = PartTally.of(CLEAN)
    assert (tally.verdict().verdict, tally.reached_last_layer) == ("pass", True)
    assert verdicts(CLEAN) == {"gear": "pass", "nut": "pass"}


def test_a_defect_fails_its_part_only_and_says_where():
    gear, nut = PartTally.of([*CLEAN, layer(3, 100), layer(4, 200), layer(6, 99)]).verdict().parts
    assert (gear.verdict, nut.verdict) == ("fail", "pass")
    assert gear.reason == "porosity in layers 3 to 4 (0.1 to 0.2 mm)"


def test_a_part_with_a_layer_that_was_not_inspected_never_passes():
    error = Result(verdict="error", layer=7)
    for results in (CLEAN[:6] + CLEAN[7:], [*CLEAN, error], CLEAN[:8]):
        assert verdicts(results) == {"gear": "error", "nut": "pass"}
    assert verdicts(CLEAN[1:]) == {"gear": "error", "nut": "error"}
    assert verdicts([*CLEAN, layer(2, out_of_view=["nut"])]) == {"gear": "pass", "nut": "error"}
    assert not PartTally.of(CLEAN[:8]).reached_last_layer
    assert PartTally.of([error]).verdict() is None


def test_a_late_layer_fills_its_gap():
    results = [Result(verdict="error", layer=2), *CLEAN[::-1]]
    assert verdicts(results) == {"gear": "pass", "nut": "pass"}


def test_a_clean_image_of_the_same_layer_does_not_undo_a_defect():
    results = [*CLEAN[:4], layer(5, 500), *CLEAN[5:], layer(5)]
    assert verdicts(results) == {"gear": "fail", "nut": "pass"}
    report = BuildSummary("b", results)
    assert report.part_verdicts == PartTally.of(results).verdict()
    assert report.layers[5].verdict == "fail"


def seen(numbers, start=0, pace=0, copied=False, last=10):
    """Clean layers, one every `pace` seconds. Copied ones are all seen at once."""
    times = [datetime.fromtimestamp(start + pace * k, timezone.utc) for k in range(len(numbers))]
    return [
        layer(n, last=last).model_copy(
            update={"written_at": at} | ({} if copied else {"captured_at": at})
        )
        for n, at in zip(numbers, times, strict=True)
    ]


def broken(number, at, code):
    at = datetime.fromtimestamp(at, timezone.utc)
    return [Result(verdict="error", layer=number, reason_code=code, captured_at=at, written_at=at)]


def as_stored(results):
    numbered = [one.model_copy(update={"seq": seq}) for seq, one in enumerate(results, 1)]
    return sorted(numbered, key=lambda one: one.layer)


@pytest.mark.parametrize(
    "results",
    [
        seen([*range(1, 9), 8, 9, 10]),
        seen([*range(1, 9), 7, 8, 9, 10]),
        seen([*range(1, 9), 1, 9, 10]),
        seen([*range(1, 9), 2, 7, 9, 10]),
        seen([1, 2, 3, 4, 5, 6, 8, 9, 10, 7, 8]),
        seen(range(1, 9), pace=30) + seen([9, 10], 5000, 30),
        seen(range(1, 9), pace=30) + seen([10], 5000),
        seen([1, 2, 3, 4, 5, 6, 8, 9, 10], pace=30) + seen([7], 900),
        seen(range(1, 9)) + broken(8, 1, "other") + seen([9, 10], 2),
        seen(range(1, 9)) + seen([9, 10], 2) + broken(8, 1, "missing_image"),
        seen(range(1, 8), 0, 30) + broken(8, 210, "missing_image") + seen([8, 9, 10], 2000, 30),
        seen(range(1, 8), 0, 30) + broken(8, 2000, "missing_image") + seen([9, 10], 2030, 30),
        seen(range(1, 9), 90000, 30, copied=True) + seen([9, 10], 0, 30, copied=True),
        seen([1]) + seen(range(2, 9), 200, 200, True) + seen([8, 9, 10], 4000, 200, True),
        seen([1, 2], 900, 30, copied=True) + seen(range(3, 11), 0, 30, copied=True),
    ],
)
def test_no_part_passes_on_layers_that_may_be_of_an_earlier_print(results):
    verdict = PartTally.of(as_stored(results)).verdict()
    assert verdict.verdict == "error" and verdict.uninspected_layers
    assert {part.verdict for part in verdict.parts} == {"error"}
    assert "may be of another print" in verdict.parts[1].reason


@pytest.mark.parametrize(
    "results",
    [
        seen([*range(1, 11), 10, 1]),  # nothing was added to the whole print
        seen([1, 2, 4, 5, 3, *range(6, 11)], pace=90),
        seen([*range(1, 9), 8, 9, 10], pace=300),  # no time to print eight layers again
        seen(range(1, 9), pace=30) + seen([9, 10], 3000, 30),
        seen(range(1, 901), 0, 30, last=999) + seen(range(901, 1000), 36000, 30, last=999),
        seen([1, 2], 0, 30) + broken(3, 60, "other") + seen(range(3, 11), 65, 30),
        seen([*range(1, 9), 8, 9, 10], pace=300, copied=True),
        seen([1, 10, *range(2, 10)], pace=2, copied=True),
        [*seen([1, 2]), Result(verdict="error", layer=3), *seen([4, 3, *range(5, 11)])],
    ],
)
def test_late_files_pauses_and_retakes_raise_no_doubt(results):
    assert verdicts(as_stored(results)) == {"gear": "pass", "nut": "pass"}


@pytest.mark.parametrize(("between", "ended_at"), [(30, []), (0, [8])])
@pytest.mark.parametrize(("goes_on_at", "nut"), [(240, "pass"), (2000, "error")])
def test_after_an_end_or_another_job_only_files_from_before_complete_a_print(
    between, ended_at, goes_on_at, nut
):
    results = as_stored(seen(range(1, 9), 0, 30) + seen([9, 10], goes_on_at, 30))
    results[8:] = [one.model_copy(update={"seq": one.seq + between}) for one in results[8:]]
    assert PartTally.of(results, ended_at).verdict().parts[1].verdict == nut


def test_printed_layers_that_the_cad_lacks_were_not_inspected():
    def error(number, code="other"):
        return Result(verdict="error", layer=number, reason_code=code)

    assert verdicts([*CLEAN, error(11)]) == {"gear": "error", "nut": "pass"}
    from_three = [layer(n, first_layer=3, base_mm=0.1) for n in range(3, 11)]
    assert verdicts([error(2), *from_three]) == {"gear": "error", "nut": "error"}
    bare_plate, last_coat = error(0), error(11, "missing_image")
    assert PartTally.of([bare_plate, *CLEAN, last_coat]).verdict().verdict == "pass"


def test_limits_can_be_set_by_class():
    limits = [PartLimit(classes=["Porosity"], area_mm2=0.2, layers=2)]
    once = [layer(n, 30 * (n in (3, 5)), limits=limits) for n in range(1, 11)]
    assert verdicts(once)["gear"] == "pass"
    tally = PartTally.of([*once, layer(4, 30, limits=limits)])
    assert tally.verdict().verdict == "fail"
    assert (
        tally.verdict().limits[0] == "porosity: more than 0.2 mm² on the part, in 2 layers in a row"
    )


def test_layer_numbers_may_be_micrometres():
    results = [
        layer(n, 100 * (n == 100), 150, first_layer=50, layer_step=50) for n in (50, 100, 150)
    ]
    gear = PartTally.of(results).verdict().parts[0]
    assert (gear.reason, gear.uninspected) == ("porosity in layer 100 (0.05 to 0.1 mm)", [])


def test_a_tall_build_may_come_in_any_order():
    results = [layer(n, 100 * (n == 2500), 5000) for n in range(1, 5001)]
    random.Random(0).shuffle(results)
    tally = PartTally.of(results)
    assert tally.verdict().parts[0].reason == "porosity in layer 2500 (124.95 to 125 mm)"


@given(st.lists(st.tuples(st.integers(-2, 12), st.booleans())))
def test_stretches_behave_as_a_set(changes):
    stretches, numbers = [], set()
    for number, present in changes:
        put(stretches, number, present)
        (numbers.add if present else numbers.discard)(number)
    assert {n for n in range(-3, 14) if holds(stretches, n)} == numbers
    assert len(stretches) == sum(n - 1 not in numbers for n in numbers)
    absent = {n for first, last in gaps(stretches, 0, 9) for n in range(first, last + 1)}
    assert absent == set(range(10)) - numbers
