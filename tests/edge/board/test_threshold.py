from dataclasses import replace

import numpy as np
import pytest

from edge.bundle.manifest import Variant
from edge.inspector.inspector import Inspector
from edge.tasks.board.threshold import GoodFrame, explain_threshold, find_strays, fit_threshold
from edge.tasks.judging import Adjustments
from tests.toy_bundles import board_bundle, board_image

CELLS = 256


def frames(rng, count):
    blocks = rng.exponential(size=(count, 16, CELLS // 16)).max(2)
    return [GoodFrame(maxima, CELLS, part) for part, maxima in enumerate(blocks)]


def false_reject_rate(level, cells=CELLS):
    return 1 - (1 - np.exp(-np.asarray(level))) ** cells


@pytest.mark.parametrize(
    ("count", "rate"), [(3, 0.01), (20, 0.01), (40, 0.1), (8, None), (20, None), (50, None)]
)
def test_new_good_frames_fail_at_about_the_stated_rate_or_five_percent(count, rate):
    rng = np.random.default_rng(0)
    levels = [fit_threshold(frames(rng, count), rate).level for _ in range(200)]
    assert false_reject_rate(levels).mean() == pytest.approx(
        rate or 0.05, rel=0.2 if count * (rate or 0.05) >= 1 else 0.5
    )


@pytest.mark.parametrize(
    "flattered", [lambda x: x, lambda x: x - 1, lambda x: np.minimum(x, 3 + x / 2)]
)
def test_the_frames_trained_on_steady_the_level_however_training_flatters_them(flattered):
    rng, alone, pooled = np.random.default_rng(0), [], []
    for _ in range(150):
        good = frames(rng, 100)
        learned = [replace(frame, maxima=flattered(frame.maxima)) for frame in good[20:]]
        alone.append(fit_threshold(good[:20]).level)
        pooled.append(fit_threshold(good[:20], learned=learned).level)
    assert 0.03 < false_reject_rate(pooled).mean() < 0.07
    assert np.std(pooled) < 0.9 * np.std(alone)


def test_one_good_frame_in_a_hundred_fails_beyond_doubt():
    rng = np.random.default_rng(0)
    fits = [fit_threshold(frames(rng, 40)) for _ in range(200)]
    sure = [fit.level + fit.doubt_margin for fit in fits]
    assert false_reject_rate(sure).mean() == pytest.approx(0.01, rel=0.4)


def test_larger_frames_keep_the_rate():
    rng = np.random.default_rng(0)
    levels = [fit_threshold(frames(rng, 100), 0.01).for_pixels(CELLS * 50) for _ in range(30)]
    assert 0.002 < np.median(false_reject_rate(levels, CELLS * 50)) < 0.02


def test_the_sides_of_a_part_share_the_rate():
    rng = np.random.default_rng(0)
    levels = [fit_threshold(frames(rng, 40)).for_pixels(CELLS, sides=4) for _ in range(200)]
    assert false_reject_rate(levels, 4 * CELLS).mean() == pytest.approx(0.05, rel=0.25)


def test_what_other_checks_reject_comes_out_of_the_same_rate():
    good = frames(np.random.default_rng(0), 199)
    refused = [replace(frame, refused=frame.part < 4) for frame in good]
    assert fit_threshold(refused).level == pytest.approx(fit_threshold(good, 0.03).level, abs=0.01)


def test_it_says_what_to_expect_and_what_the_frames_prove():
    rng = np.random.default_rng(0)
    few, many = (fit_threshold(frames(rng, count), 0.01) for count in (40, 99))
    assert (few.method, many.method) == ("tail fit", "observed")
    assert "fitted to the tail" in explain_threshold(few)
    assert "40 parts prove a rate below 7.2 %" in explain_threshold(few)
    assert "Expect about 5 of 100 good parts" in explain_threshold(fit_threshold(frames(rng, 19)))


def test_many_shots_of_two_parts_prove_no_more_than_two():
    two = frames(np.random.default_rng(0), 2)
    threshold = fit_threshold(two * 50)
    assert (threshold.level, threshold.method) == (fit_threshold(two).level, "tail fit")
    assert "2 parts prove a rate below 77." in explain_threshold(threshold)


def test_known_defects_pull_a_fitted_level_down_but_not_into_the_good_frames():
    good = frames(np.random.default_rng(1), 20)
    highest, fitted = max(frame.score for frame in good), fit_threshold(good, 0.01).level
    defect = (highest + fitted) / 2
    assert highest < fit_threshold(good, 0.01, [highest - 1, defect]).level < defect


def test_only_a_clear_gap_raises_the_level_and_never_a_stated_one():
    good = frames(np.random.default_rng(1), 40)
    plain, far = fit_threshold(good), [30, 40, 50, 60, 70]
    raised = fit_threshold(good, None, far)
    assert raised.method == "gap"
    assert max(frame.score for frame in good) <= raised.level <= plain.level + plain.doubt_margin
    for unmoved in (
        fit_threshold(good, 0.05, far),
        fit_threshold(good, None, far[:4]),
        fit_threshold(good, None, far, taught_defects=[plain.level + 0.01]),
    ):
        assert unmoved.level == plain.level


@pytest.mark.parametrize("count", [4, 20, 60])
def test_a_broken_part_is_a_stray_and_good_ones_hardly_ever(count):
    rng = np.random.default_rng(0)
    assert sum(bool(find_strays(frames(rng, count))) for _ in range(100)) <= 3
    broken = GoodFrame(np.full(16, 30.0), CELLS, -1)
    assert find_strays([broken, *frames(rng, count), broken]) == [0, count + 1]


def inspect_spot(adjustments=None, **changes):
    """The spot scores 1.9."""
    threshold = board_bundle().manifest.variants[0].threshold.model_copy(update=changes)
    bundle = board_bundle(variants=[Variant(name="float32", threshold=threshold)])
    return Inspector(bundle, adjustments).inspect_stack(board_image(spots=[(8,) * 4])[..., None])


@pytest.mark.parametrize(
    ("level", "margin", "verdict", "doubtful"),
    [
        (1, 1, "fail", True),
        (1, 0.5, "fail", False),
        (2, 1, "pass", False),
        (1, None, "fail", False),
    ],
)
def test_a_fail_below_the_one_percent_level_is_doubtful(level, margin, verdict, doubtful):
    result = inspect_spot(level=level, doubt_margin=margin).result()
    assert (result.verdict, result.doubtful) == (verdict, doubtful)


def test_two_cameras_raise_a_new_level_and_leave_a_released_one():
    both = Adjustments().for_side("top", ["top", "bottom"])
    assert inspect_spot(both, tail_scale=0.5, parts=20).threshold == pytest.approx(1.3466, abs=1e-4)
    assert inspect_spot(both, tail_scale=0.5).threshold == 1
