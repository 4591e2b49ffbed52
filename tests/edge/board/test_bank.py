from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from edge.tasks.board.second_look.bank import NEIGHBOURS, Bank, thin_surroundings
from edge.tasks.board.second_look.examples import Example, Label, examples_to_arrays
from edge.tasks.board.second_look.fitting import Fusion, fit_fusion

FEATURES = 384
AXES = np.eye(FEATURES, dtype=np.float32)


def tokens(*shape, kind=0, seed=0):
    """Of unit length, scattered about one direction for each `kind`."""
    found = np.random.default_rng(seed).normal(0, 0.015, (*shape, FEATURES)) + AXES[kind]
    return (found / np.linalg.norm(found, axis=-1, keepdims=True)).astype(np.float32)


def example(seed, role="good", kind=0):
    label = Label(role=role, part=seed, marked=role == "defective")
    scores = np.random.default_rng(seed).normal(1, 0.1, 2).astype(np.float32)
    return Example(label, scores, tokens(2, 9, kind=kind, seed=seed), tokens(0, 9), tokens(0))


def score(fusion, kind):
    return fusion.fuse(np.ones(1), tokens(1, 9, kind=kind, seed=99))[0]


def test_a_token_between_known_ones_is_nearer_than_one_as_far_beyond_them():
    bank = Bank.of([AXES[:4] / 2, -AXES[:4] / 2], AXES, NEIGHBOURS)
    between, beyond = bank.distances(np.array([[0 * AXES[0], AXES[0]]]))[0]
    assert between < beyond / 3


def test_hidden_tokens_are_not_found():
    bank, asked = Bank.of([tokens(20), tokens(20, kind=1)], AXES, NEIGHBOURS), tokens(1, 9, kind=1)
    assert bank.distances(asked).max() < 0.5 < bank.distances(asked, np.arange(40) >= 20).min()


def test_thinning_keeps_what_is_rare():
    frames = [replace(example(n), surroundings=tokens(196, seed=n)) for n in range(20)]
    for number, frame in enumerate(frames):
        frame.surroundings[0] = tokens(kind=1 + number)
    kept = np.concatenate([frame.surroundings for frame in thin_surroundings(frames)])
    assert len(kept) == 20 * 64 and (kept.argmax(1) > 0).sum() >= 15


def test_what_good_frames_show_beside_their_spots_is_no_longer_strange():
    good = [example(n) for n in range(12)]
    wider = [replace(e, surroundings=tokens(9, kind=1, seed=n)) for n, e in enumerate(good)]
    assert score(fit_fusion(wider), 1) < 1.3 < score(fit_fusion(good), 1)


def test_what_is_unlike_anything_in_the_good_frames_scores_highest():
    fusion = fit_fusion([example(n, kind=n % 2) for n in range(12)])
    half_new = (tokens(1, 9, seed=99) + AXES[5]) / np.sqrt(2)
    assert score(fusion, 5) > fusion.fuse(np.ones(1), half_new)[0] > score(fusion, 0) + 0.5


def test_a_defect_is_also_learned_as_it_looks_when_turned():
    good = [replace(example(n), surroundings=tokens(9, kind=2, seed=n)) for n in range(12)]
    defect = example(20, "defective", kind=1)
    turned = replace(defect, turned=tokens(2, 9, kind=2))
    assert score(fit_fusion([*good, turned]), 2) > score(fit_fusion([*good, defect]), 2) + 0.2


def test_a_fusion_is_stored_with_all_that_a_refit_needs():
    good = [replace(example(n), surroundings=tokens(n, kind=2, seed=n)) for n in range(12)]
    defect = replace(example(20, "defective", kind=1), turned=tokens(2, 9, kind=3))
    fusion = fit_fusion([*good, defect, example(21, "held_out")])
    stored = Fusion.from_bytes(fusion.to_bytes())
    for again in (stored, fit_fusion(stored.examples)):
        for kind in range(4):
            assert score(again, kind) == pytest.approx(score(fusion, kind), abs=0.02)


def test_a_fusion_of_format_2_keeps_its_scores_and_can_be_fitted_again():
    good, asked = [example(n) for n in range(12)], tokens(1, 9, seed=99)
    arrays = examples_to_arrays(good)
    arrays = {name: arrays[name] for name in ("index", "scores", "descriptors")}
    fitted = {"head": np.eye(2 * FEATURES + 1)[-1], "weights": np.array([0.5, 2, 0.25, -1])}
    fusion = Fusion.from_bytes(safetensors.numpy.save(arrays | fitted | {"left_out": np.zeros(24)}))
    known = np.concatenate([e.descriptors for e in good]).reshape(-1, FEATURES)
    nearest = np.linalg.norm(asked[0, :, None] - known, axis=2).min(1)
    expected = 0.5 + 2 * np.sort(nearest)[-3:].mean() + 0.25 - 1
    assert fusion.fuse(np.ones(1), asked) == pytest.approx([expected], abs=1e-3)
    assert score(refitted := fit_fusion(fusion.examples), 1) > score(refitted, 0) + 0.5
