import cv2
import numpy as np
import pytest

from trainer.layer.batches import LayerBatches, Sampling, TrainingLayer
from trainer.layer.edge_network import EdgeDscnn
from trainer.layer.label_offsets import find_label_offsets

SIDE = 576


def distortion(places):
    """Up to three pixels, outwards."""
    return 3 * (np.asarray(places) * 2 / SIDE - 1)


def bed(offset_at, metal=220):
    """Discs on a grid, and labels that miss each by `offset_at` its row and column."""
    image, labels = np.full((SIDE, SIDE), 110, np.uint8), np.zeros((SIDE, SIDE), np.uint8)
    for place in 48 * np.argwhere(np.ones((11, 11))) + 37:
        for canvas, at, value in (image, place, metal), (labels, place + offset_at(place), 1):
            cv2.circle(canvas, (16 * at[::-1]).round().astype(int), 160, value, -1, shift=4)
    noise = np.random.default_rng(0).integers(0, 12, image.shape, np.uint8)
    return (image + noise)[..., None], labels


@pytest.mark.parametrize("metal", [220, 40])
def test_offsets_that_follow_a_pattern_are_found(metal):
    stack, labels = bed(distortion, metal)
    places = np.array([[60, 60], [288, 288], [100, 480], [500, 200]])
    found = find_label_offsets([stack], [labels], 1).at(labels.shape, places)
    assert found == pytest.approx(distortion(places), abs=0.35)


def test_exact_careless_or_absent_labels_have_no_pattern():
    rng = np.random.default_rng(0)
    for stack, labels in bed(np.zeros_like), bed(lambda _: rng.uniform(-2, 2, 2)):
        assert find_label_offsets([stack], [labels], 1) is None
    assert find_label_offsets([stack], [labels * 0], 1) is None
    assert find_label_offsets([stack[:40, :40]], [labels[:40, :40]], 1) is None


def middle_nearest(mask, point):
    middles = cv2.connectedComponentsWithStats(mask)[3][1:]
    return middles[np.hypot(*(middles - point).T).argmin()]


def test_a_tile_has_the_offsets_of_the_place_that_it_claims():
    stack, labels = bed(distortion)
    layers = [TrainingLayer.of(stack, labels, EdgeDscnn.tiling)]
    sampling = Sampling(tiles=24, side=128, by_class=0, zoom=0.3, flip=True, misplaced=1)
    offsets = find_label_offsets([stack], [labels], 1)
    batch = LayerBatches(layers, EdgeDscnn.tiling, sampling, offsets)(np.random.default_rng(0))
    for tile, marked, places in zip(
        batch["tile"], batch["labels"], batch["coordinates"], strict=True
    ):
        label = middle_nearest(marked, (64, 64))
        disc = middle_nearest((tile[..., 0] > 170).view(np.uint8), label)
        expected = 3 * (places.mean((1, 2)) + (disc - 64) * 2 / SIDE)
        assert label - disc == pytest.approx(expected, abs=0.8)
