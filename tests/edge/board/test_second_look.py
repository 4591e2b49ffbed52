from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.base.errors import FlawboxError
from edge.bundle.archive import BACKBONE_REFERENCE, FUSION, load_bundle, save_bundle
from edge.bundle.manifest import SecondLookRules
from edge.imaging.spots import find_peaks
from edge.inspector.inspector import Inspector
from edge.inspector.loading import load_model
from edge.tasks.board.second_look.examples import Label
from edge.tasks.judging import Adjustments
from tests.edge.backends.jetson import fake_jetson
from tests.toy_bundles import board_bundle, board_image
from tests.toy_second_look import SCRATCH, SPECK, marked_board, second_look_bundle, toy_backbone

LEVEL = 1.35  # above every good speck


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    save_bundle(second_look_bundle(level=LEVEL), path := tmp_path_factory.mktemp("m") / "m.flawbox")
    return load_bundle(path)


def steadied():
    return Inspector(board_bundle(second_look=SecondLookRules(floor=0.2)))


def test_it_fails_an_unfamiliar_mark_that_the_network_scores_like_a_familiar_one(bundle):
    speck, scratch = marked_board(SPECK, 99), marked_board(SCRATCH, 99)
    assert Inspector(board_bundle(LEVEL)).inspect_stack(scratch).verdict == "pass"
    inspector = load_model(bundle).inspector
    assert inspector.inspect_stack(speck).verdict == "pass"
    found = inspector.inspect_stack(scratch)
    assert (found.verdict, found.score) == ("fail", found.scores.max())
    assert all(100 <= defect.bbox[1] < 108 for defect in found.defects)
    assert found.spots[0].descriptor.shape == (9, 384)


@pytest.mark.parametrize("masks", [True, False])
def test_labelled_defects_raise_their_like(bundle, masks):
    boards = [marked_board((18, 18), 20 + n, 100) for n in range(4)]
    label = Label(role="defective", kind="blot")
    taught = second_look_bundle([(b, label, b[..., 0] < 150 if masks else None) for b in boards])

    def lead(model):
        marks = [marked_board((18, 18), 99, 100), marked_board(SPECK, 99)]
        blot, speck = map(Inspector(model).inspect_stack, marks)
        return blot.score - speck.score

    assert lead(taught) > lead(bundle) + 0.05


def test_a_stored_example_scores_as_its_frame_does():
    frames = [marked_board(SCRATCH, 50), board_image()[..., None]]
    inspector = Inspector(second_look_bundle([(f, Label(role="held_out"), None) for f in frames]))
    expected = [inspector.inspect_stack(frame).score for frame in frames]
    assert inspector.second_look.example_scores()[-2:] == pytest.approx(expected, abs=0.02)


def test_clean_and_ignored_places_get_no_look(bundle):
    assert not Inspector(bundle).inspect_stack(board_image()[..., None]).spots
    ignoring = Inspector(bundle, Adjustments(ignore=[[(0.3, 0), (1, 0), (1, 1), (0.3, 1)]]))
    found = ignoring.inspect_stack(marked_board(SCRATCH))
    assert (found.verdict, found.spots) == ("pass", [])


BROKEN_LINE = [(80, 96, 40, 12), (144, 96, 40, 12)]  # the gap's middle is cell (25, 33)


def bridging(frame, gap=60, ignore=()):
    bundle = board_bundle(level=0.6, second_look=SecondLookRules(floor=0.5, bridged_gap=gap))
    return Inspector(bundle, Adjustments(ignore=ignore)).inspect_stack(frame[..., None])


def test_a_gap_in_a_defect_shows_in_the_scores_but_changes_no_finding():
    plain, bridged = (bridging(board_image(spots=BROKEN_LINE), gap) for gap in (0, 60))
    assert plain.scores[25, 33] < 0.2 and bridged.scores[25, 33] == 0.5
    assert bridged.scores[30:].max() < 0.2
    assert (bridged.score, len(bridged.defects)) == (plain.score, 2)


def test_marks_in_ignored_regions_do_not_lift_what_lies_between_them():
    frame = board_image(spots=[*BROKEN_LINE, (126, 150, 12, 12)])
    ignore = [[(a, 0), (b, 0), (b, 0.5), (a, 0.5)] for a, b in ((0.2, 0.39), (0.44, 0.6))]
    assert bridging(frame, ignore=ignore).scores[25, 33] < 0.2


def test_spots_beyond_the_last_look_keep_the_networks_score():
    frame = board_image(900, 64, [(20 + 100 * n, 20, 12, 12) for n in range(9)])[..., None]
    found = steadied().inspect_stack(frame)
    assert (len(found.spots), len(found.defects)) == (6, 9)


def test_the_floor_rises_with_the_threshold_on_a_far_larger_frame():
    inspector = steadied()
    rising = inspector.variant.threshold.model_copy(update={"tail_scale": 0.5})
    inspector.variant = inspector.variant.model_copy(update={"threshold": rising})
    usual = marked_board(SPECK, grey=130)
    assert len(inspector.inspect_stack(usual).spots) == 1
    assert not inspector.inspect_stack(np.tile(usual, (3, 3, 1))).spots


@pytest.mark.parametrize(("x", "y"), [(140, 100), (16, 100), (140, 12), (12, 20)])
def test_a_score_does_not_depend_on_where_the_grid_falls_even_near_the_rim(x, y):
    frames = [marked_board((4, 4), grey=10, x=x + n, y=y + n) for n in range(4)]
    plain, steady = (
        [inspector.inspect_stack(frame).score for frame in frames]
        for inspector in (Inspector(board_bundle()), steadied())
    )
    assert np.ptp(plain) > 1 and np.ptp(steady) < 0.1


@pytest.mark.parametrize("size", [(32, 32), (33, 200), (157, 45)])
def test_a_mark_in_the_corner_of_a_small_frame_is_found(bundle, size):
    frame = board_image(*size, [(size[0] - 14, size[1] - 14, 14, 14)])[..., None]
    (defect,) = Inspector(bundle).inspect_stack(frame).defects
    assert np.add(defect.bbox[:2], defect.bbox[2:]).tolist() == list(size)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_peaks_come_best_first_and_share_no_cell(seed, most):
    scores = np.random.default_rng(seed).random((30, 40))
    peaks, owners = find_peaks(scores, 4, 0.9, most), np.zeros(scores.shape, int)
    for peak in peaks:
        owners[peak.window] += peak.own
    heights = [scores[peak.row, peak.column] for peak in peaks]
    assert heights == sorted(heights, reverse=True) and heights[0] == scores.max()
    assert owners.max() == 1 and scores[owners == 0].max(initial=0) <= heights[-1]


@pytest.mark.parametrize(
    ("member", "content", "message"),
    [
        (
            "backbones/float32.onnx",
            toy_backbone(1)["backbones/float32.onnx"],
            "descriptors are off",
        ),
        (BACKBONE_REFERENCE, b"", "missing or damaged"),
        (FUSION, b"", "missing or damaged"),
    ],
    ids=["backbone", "reference", "fusion"],
)
def test_a_wrong_second_look_does_not_load(bundle, member, content, message):
    with pytest.raises(FlawboxError, match=message):
        load_model(replace(bundle, files={**bundle.files, member: content}))


def test_on_a_jetson_the_backbone_runs_on_tensorrt_too(bundle, monkeypatch, tmp_path):
    gpu, (trained,) = fake_jetson(monkeypatch), bundle.manifest.variants
    on_gpu = trained.model_copy(update={"name": "gpu", "runtime": "tensorrt"})
    both = replace(
        bundle,
        manifest=bundle.manifest.model_copy(update={"variants": [trained, on_gpu]}),
        files={**bundle.files, on_gpu.file: bundle.files[trained.file]},
    )
    frame = marked_board(SCRATCH)
    with closing(load_model(both, backend="tensorrt", cache=tmp_path)) as model:
        assert model.fallback is None and len(list(tmp_path.glob("engines/*"))) == 2
        score = model.inspector.inspect_stack(frame).score
    assert score == pytest.approx(Inspector(bundle).inspect_stack(frame).score, abs=1e-3)
    assert not gpu.memory
