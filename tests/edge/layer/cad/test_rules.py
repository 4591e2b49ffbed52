import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.base.errors import FlawboxError
from edge.imaging.images import write_image
from edge.imaging.inspection import Frame
from edge.inspector.inspector import Inspector
from edge.tasks.judging import Adjustments
from edge.tasks.layer.cad.rules import CadRules
from edge.tasks.layer.cad.settings import CadSettings
from edge.tasks.layer.verdicts.tally import PartTally
from tests.layer_files import ascii_cli, square, write_registration
from tests.toy_bundles import layer_bundle, layer_image

GEAR, NUT = ("part", 20, 170, 40, 40), ("part", 200, 170, 40, 40)


@pytest.fixture
def cad(tmp_path):
    layers = {0.1: [(1, 1, square(2, 3, 4)), (2, 1, square(20, 3, 4))]}
    (tmp_path / "b.cli").write_bytes(ascii_cli(layers, labels=["gear", "nut"]))
    registration = write_registration(tmp_path / "registration.json")
    return CadSettings(geometry=tmp_path / "b.cli", registration=registration)


def inspect(cad, *patches, layer=1, width=320, **changes):
    inspector = Inspector(layer_bundle(), Adjustments(cad=cad.model_copy(update=changes)))
    frame = Frame(layer_image(width, patches=[GEAR, NUT, *patches]), "frame")
    return inspector.inspect({"fusion": frame, "spread": frame}, layer)


def found(inspection):
    return {(defect.class_name, defect.area, defect.part) for defect in inspection.defects}


def test_parts_where_they_should_be_pass(cad):
    inspection = inspect(cad)
    assert (inspection.verdict, inspection.defects, inspection.height_mm) == ("pass", [], 0.1)
    assert {"misprint", "part_damage"} < set(inspection.totals)


def test_a_part_that_reaches_into_an_ignore_region_is_not_in_view(cad):
    adjustments = Adjustments(cad=cad, ignore=[[(0, 0), (0.1, 0), (0.1, 1), (0, 1)]])
    frame = Frame(layer_image(patches=[GEAR, NUT, ("debris", 20, 170, 10, 40)]), "frame")
    seen = Inspector(layer_bundle(), adjustments).inspect({"fusion": frame, "spread": frame}, 1)
    assert (seen.verdict, seen.cad.out_of_view) == ("pass", ["gear"])


@pytest.mark.parametrize(("form", "nut"), [("b.cli", "b:2"), ("masks", "2")])
def test_an_unnamed_part_that_lies_wholly_in_uninspected_layers_is_listed(cad, form, nut):
    one, other = (1, 1, square(2, 3, 4)), (2, 1, square(20, 3, 4))
    cad.geometry.write_bytes(ascii_cli({0.1: [one], 0.2: [one, other], 0.3: [one]}))
    for layer in (1, 2, 3):
        mask = np.zeros((240, 320), np.uint8)
        mask[170:210, 20:60], mask[170:210, 200:240] = 1, 2 * (layer == 2)
        write_image(cad.geometry.parent / f"masks/{layer}.png", mask)
    seen = inspect(cad, geometry=cad.geometry.with_name(form)).result(layer=1)
    part = PartTally.of([seen]).verdict().parts[1]
    assert (part.part, part.verdict) == (nut, "error")


def test_a_part_that_was_finished_before_the_first_inspected_layer_is_listed(cad):
    gear, nut = (1, 1, square(2, 3, 4)), (2, 1, square(20, 3, 4))
    layers = {0.1: [gear, nut], 0.2: [gear]}
    cad.geometry.write_bytes(ascii_cli(layers, labels=["gear", "nut", "unused"]))
    results = [inspect(cad, layer=n).result(layer=n) for n in (1, 2)]
    whole, joined_late = (PartTally.of(seen).verdict().parts for seen in (results, results[1:]))
    assert [part.part for part in whole] == ["gear", "nut"]
    assert (joined_late[1].part, joined_late[1].verdict) == ("nut", "error")
    assert joined_late[1].reason == "not inspected in layer 1 (0 to 0.1 mm)"


def test_debris_on_a_part_is_damage_to_it(cad):
    inspection = inspect(cad, ("debris", 190, 180, 30, 10))
    assert found(inspection) == {("part_damage", 200, "nut"), ("debris", 100, "nut")}
    assert inspection.totals["part_damage"].parts == {"nut": 200}
    assert inspection.totals["part_damage"].area_mm2 == 2
    assert "part_damage" in inspection.reason


def test_part_beside_its_geometry_is_misprint_and_further_out_debris(cad):
    tongue = ("part", 60, 180, 20, 10)  # 3 columns within 350 µm, 11 within 1100 µm
    assert found(inspect(cad, tongue)) == {("misprint", 80, "gear"), ("debris", 90, None)}
    assert found(inspect(cad, tongue, rules=["misprint"])) == {("misprint", 170, "gear")}
    assert found(inspect(cad, tongue, rules=["debris"], debris_um=1500)) == {("debris", 50, None)}


def test_swelling_far_from_any_part_is_debris(cad):
    inspection = inspect(cad, ("swelling", 62, 180, 5, 5), ("swelling", 100, 20, 6, 6))
    assert found(inspection) == {("swelling", 25, None), ("debris", 36, None)}


def test_a_streak_counts_for_each_part_that_it_crosses(cad):
    inspection = inspect(cad, ("spatter", 40, 180, 220, 2), rules=[])
    assert inspection.totals["spatter"].parts == {"gear": 2 * 21, "nut": 2 * 42}
    assert found(inspection) == {("spatter", 440, "nut")}


def test_a_part_or_a_wide_piece_that_was_not_fused_is_missing(cad):
    gone = inspect(cad, ("powder", *NUT[1:]))
    assert (gone.verdict, found(gone)) == ("fail", {("missing_material", 1600, "nut")})
    piece = inspect(cad, ("powder", 20, 170, 20, 40))  # less the 4 columns beside what was fused
    assert found(piece) == {("missing_material", 640, "gear")}
    assert inspect(cad, ("powder", 20, 170, 10, 40)).verdict == "pass"


def test_a_layer_names_its_parts_and_places_its_defects_on_the_machine(cad):
    inspection = inspect(cad, ("debris", 100, 100, 21, 11))
    assert inspection.cad.parts.keys() == {"gear", "nut"}
    assert inspection.cad.parts["nut"] == NUT[1:]
    assert (inspection.cad.last_layer, inspection.cad.out_of_view) == (1, [])
    assert inspection.defects[0].machine_mm == pytest.approx((11, 13.5, 0.1), abs=0.06)


def test_a_part_that_reaches_outside_the_frame_is_named(cad):
    cad.geometry.write_bytes(ascii_cli({0.1: [(1, 1, square(30, 3, 4))]}, labels=["wide"]))
    assert inspect(cad).cad.out_of_view == ["wide"]


def test_layer_numbers_may_rise_in_steps(cad):
    write_registration(cad.registration, first_layer=100, layer_step=100)
    assert inspect(cad, layer=100).height_mm == 0.1
    assert "in steps of 100" in inspect(cad, layer=130).reason


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(20, 900), st.integers(900, 6000))
def test_distances_are_those_of_a_whole_frame_transform(tmp_path_factory, seed, near, far):
    folder, random = tmp_path_factory.mktemp("cad"), np.random.default_rng(seed)
    parts = cv2.dilate((random.random((240, 320)) < 2e-4).view(np.uint8), np.ones((9, 9)))
    write_image(folder / "1.png", parts)
    registration = write_registration(folder / "registration.json")
    cad = CadSettings(
        geometry=folder, registration=registration, misprint_um=near + 0.5, debris_um=far + 0.5
    )
    mask = np.ones((240, 320), np.uint8)
    manifest = layer_bundle().manifest.model_copy(update={"classes": ["powder", "part"]})
    CadRules(cad, manifest).apply(mask, 1)
    um = 100 * cv2.distanceTransform(1 - parts, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    assert np.array_equal(mask, np.select([um > far + 0.5, um > near + 0.5], [2, 3], 1))


def test_without_registration_the_rules_refuse_to_run(cad):
    cad.registration.unlink()
    with pytest.raises(FlawboxError, match="flawbox register"):
        inspect(cad)


@pytest.mark.parametrize(
    ("changes", "cause"), [({"layer": None}, "layer's number"), ({"width": 400}, "320x240")]
)
def test_a_layer_that_cannot_be_placed_is_an_error(cad, changes, cause):
    inspection = inspect(cad, **changes)
    assert inspection.verdict == "error"
    assert cause in inspection.reason


@pytest.mark.parametrize("build", ["..", "../other", "/etc"])
def test_a_build_name_stays_within_the_folder(tmp_path, build):
    cad = CadSettings(geometry=tmp_path / "{build}", registration=tmp_path / "r.json")
    assert cad.for_build(build).geometry.resolve().parent == tmp_path
