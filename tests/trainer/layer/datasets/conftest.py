import numpy as np
import pytest

from trainer.layer.datasets import open_layer_dataset


@pytest.fixture
def areas():
    """The pixels of each class in a data set's first sample; None counts the unlabelled ones."""

    def count(path, split="train"):
        dataset = open_layer_dataset(path, split)
        values, counts = np.unique(dataset.samples[0].labels(), return_counts=True)
        names = [None if value == 255 else dataset.classes[value] for value in values]
        return dict(zip(names, counts.tolist(), strict=True))

    return count
