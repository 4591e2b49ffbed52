from dataclasses import replace

import numpy as np
import pytest

from trainer.board.defects import DefectPainter
from trainer.board.lessons import Lesson
from trainer.board.real_defects import lift_defects
from trainer.board.textures import load_textures


def surface(colour, seed=0):
    grain = np.random.default_rng(seed).normal(0, 2, (128, 128, len(colour)))
    return (np.array(colour) + grain).astype(np.uint8)


def lesson(colour, factor):
    patch, mask = surface(colour), np.zeros((128, 128), np.uint8)
    mask[50:70, 40:80] = 1
    patch[mask > 0] = patch[mask > 0] * factor
    return Lesson(patch, mask, np.array([60, 60]))


@pytest.mark.parametrize(("old", "new"), [([200], [90]), ([200, 150, 90], [90, 120, 160])])
def test_a_defect_takes_its_contrast_along_but_not_its_surface(old, new):
    (cutout,) = lift_defects([lesson(old, 0.5)])
    height, width = cutout.mask.shape
    ground = surface(new, 1)[:height, :width].astype(np.float32)
    laid = cutout.laid_on(ground, np.random.default_rng(0))
    assert laid[cutout.mask].mean(0) == pytest.approx(np.array(new) / 2, abs=4)
    assert laid[~cutout.mask].mean(0) == pytest.approx(new, abs=2)


def test_only_what_a_person_drew_and_what_can_be_seen_is_lifted():
    drawn = lesson([200], 0.5)
    guessed, whole = replace(drawn, is_drawn=False), replace(drawn, mask=np.ones_like(drawn.mask))
    false_alarm, missing_hole = replace(drawn, mask=0 * drawn.mask), lesson([200], 1)
    assert not lift_defects([guessed, whole, false_alarm, missing_hole])


def test_pasted_defects_lie_under_their_masks_even_at_the_rim():
    rng, good = np.random.default_rng(0), surface([150], 2)
    cutouts = lift_defects([lesson([200], 0.1)] * 6)
    painter = DefectPainter(rng, load_textures(None, rng), [good], (), cutouts)
    pasted = at_rim = 0
    for _ in range(60):
        image, mask = good.copy(), np.zeros(good.shape[:2], bool)
        if painter._try_real(image, mask):
            assert np.median(image[mask]) < 70
            assert (image[~mask] < 70).sum() <= 0.1 * mask.sum() + 12
            pasted, at_rim = pasted + 1, at_rim + (mask.sum() > mask[1:-1, 1:-1].sum())
    assert pasted > 50 and at_rim > 5
