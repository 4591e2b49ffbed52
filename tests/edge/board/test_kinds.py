from dataclasses import replace

import pytest

from edge.base.errors import FlawboxError
from edge.bundle.archive import load_bundle, save_bundle
from edge.inspector.inspector import Inspector
from edge.tasks.board.kinds import KINDS, with_fusion
from edge.tasks.board.second_look.examples import Label
from edge.tasks.board.second_look.looking import SecondLook
from edge.tasks.judging import Adjustments
from tests.toy_bundles import board_image
from tests.toy_second_look import SCRATCH, SPECK, marked_board, second_look_bundle

DRIP = SCRATCH[::-1]


def with_examples(*examples):
    labelled = [
        (board := marked_board(shape, 20 + n), Label(role=role, kind=kind), board[..., 0] < 150)
        for n, (shape, role, kind) in enumerate(examples)
    ]
    bundle = second_look_bundle(labelled, level=0.6)
    return with_fusion(bundle, SecondLook.of(bundle).fusion)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    taught = with_examples((SCRATCH, "defective", "scratch"), (DRIP, "checked", "Läufer"))
    save_bundle(taught, path := tmp_path_factory.mktemp("m") / "m.flawbox")
    return load_bundle(path)


def kinds(bundle, frame):
    return [defect.kind for defect in Inspector(bundle).inspect_stack(frame).defects]


def test_each_defect_of_a_frame_gets_its_own_kind_and_keeps_its_class(bundle):
    frame = marked_board(SCRATCH, 99)
    frame[108:178, 80:88] = 80
    found = Inspector(bundle).inspect_stack(frame).result().defects
    assert sorted((d.bbox[1], d.kind, d.class_name) for d in found) == [
        (100, "scratch", "anomaly"),
        (108, "Läufer", "anomaly"),
    ]


def test_what_is_like_no_example_or_got_no_second_look_is_unknown(bundle):
    assert kinds(bundle, marked_board(SPECK, 99, grey=78)) == ["unknown"]
    many = board_image(2000, 64, [(20 + 200 * n, 20, 40, 8) for n in range(9)])[..., None]
    assert kinds(bundle, many)[6:] == ["unknown"] * 3


def test_without_examples_of_a_kind_there_are_no_kinds():
    unsorted = with_examples((SCRATCH, "defective", None))
    assert kinds(unsorted, marked_board(SCRATCH, 99)) == [None]


def test_damaged_kinds_do_not_load(bundle):
    with pytest.raises(FlawboxError, match=f"{KINDS} is damaged"):
        Inspector(replace(bundle, files={**bundle.files, KINDS: b"x"}))


def test_a_spot_that_steadies_below_the_floor_is_described_only_to_name_a_defect(bundle):
    frame = marked_board((70, 4), 99, grey=10)  # on one row of cells, and lower on any other grid
    usual = Inspector(bundle).inspect_stack(frame)
    floor = max(spot.score for spot in usual.spots) + 0.01
    rules = bundle.manifest.second_look.model_copy(update={"floor": floor})
    raised = replace(bundle, manifest=bundle.manifest.model_copy(update={"second_look": rules}))
    failed = Inspector(raised).inspect_stack(frame)
    assert [defect.kind for defect in failed.defects] == [usual.defects[0].kind] != ["unknown"]
    passed = Inspector(raised, Adjustments(sensitivity=0.25)).inspect_stack(frame)
    assert passed.verdict == "pass" and passed.spots
    assert all(spot.descriptor is None for spot in passed.spots)
