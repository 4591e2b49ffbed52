import numpy as np
import pytest

from export.threshold import explain_threshold, fit_threshold


def frames(rng, count, side=16):
    return [(rng.exponential(size=(side, side)), side * side) for _ in range(count)]


def false_reject_rate(level, cells):
    return 1 - (1 - np.exp(-level)) ** cells


@pytest.mark.parametrize(("count", "rate"), [(3, 0.01), (20, 0.01), (40, 0.01), (40, 0.1)])
def test_new_good_frames_fail_at_about_the_stated_rate(count, rate):
    rng = np.random.default_rng(0)
    levels = np.array([fit_threshold(frames(rng, count), rate).level for _ in range(150)])
    assert false_reject_rate(levels, 256).mean() == pytest.approx(rate, rel=0.5)


def test_larger_frames_keep_the_rate():
    rng = np.random.default_rng(0)
    levels = [fit_threshold(frames(rng, 100), 0.01).for_pixels(256 * 50) for _ in range(30)]
    assert 0.002 < np.median(false_reject_rate(np.array(levels), 256 * 50)) < 0.02


def test_it_says_what_the_frames_prove():
    rng = np.random.default_rng(0)
    few, many = (fit_threshold(frames(rng, count), 0.01) for count in (40, 99))
    assert (few.method, many.method) == ("tail fit", "observed")
    assert "fitted to the tail" in explain_threshold(few)
    assert "40 frames prove a rate below 7.2 %" in explain_threshold(few)


def test_known_defects_pull_a_fitted_level_down_but_not_into_the_good_frames():
    good = frames(np.random.default_rng(1), 20)
    highest, fitted = max(scores.max() for scores, _ in good), fit_threshold(good, 0.01).level
    defect = (highest + fitted) / 2
    assert highest < fit_threshold(good, 0.01, [highest - 1, defect]).level < defect
