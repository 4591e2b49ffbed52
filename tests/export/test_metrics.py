import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from export.metrics import Confusion, PixelCurves, roc_curve


def test_roc_area_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    good, bad = rng.integers(0, 9, 40).tolist(), rng.integers(3, 12, 30).tolist()
    assert roc_curve(good, bad).area() == pytest.approx(
        roc_auc_score([0] * 40 + [1] * 30, good + bad)
    )


def test_pro_weighs_a_missed_speck_like_a_found_patch():
    truth = np.zeros((100, 100), bool)
    truth[10:40, 10:40] = truth[80, 80] = True
    scores = np.random.default_rng(0).random((100, 100), np.float32)
    scores[10:40, 10:40], scores[80, 80] = 5, -5
    curves = PixelCurves()
    curves.add(scores, truth)
    assert curves.aupro() == pytest.approx(0.5)
    assert curves.roc().area() == pytest.approx(900 / 901)


def test_confusion_skips_unlabelled_pixels():
    confusion = Confusion(["powder", "part", "soot"])
    confusion.add(np.uint8([[0, 0, 0, 0, 1, 1, 255]]), np.uint8([[0, 0, 0, 1, 1, 0, 2]]))
    assert confusion.per_class()["part"] == pytest.approx(
        {"iou": 1 / 3, "recall": 0.5, "false_positive_rate": 0.25, "false_discovery": 0.5}
    )
    assert confusion.mean_iou_without_powder() == pytest.approx(1 / 3)
