"""Labelled powder-bed layers, in the formats that users bring."""

from pathlib import Path
from typing import Literal

from edge.errors import FlawboxError
from edge.layer.builds import child, find_builds
from trainer.layer.datasets.class_lists import read_class_list
from trainer.layer.datasets.folders import read_folders
from trainer.layer.datasets.samples import LayerDataset, LayerSample, map_labels

__all__ = ["LayerDataset", "LayerSample", "map_labels", "open_layer_dataset"]


def open_layer_dataset(path: Path, split: Literal["train", "test"] = "train") -> LayerDataset:
    """A data set without `train/` and `test/` folders serves as either split."""
    if not path.is_dir():
        raise FlawboxError(f"{path}: no such folder")
    folder = child(path, split)
    if not folder and (child(path, "train") or child(path, "test")):
        raise FlawboxError(f"{path}: has no {split}/ folder")
    folder = folder or path
    builds = list(find_builds(folder))
    if not builds:
        raise FlawboxError(f"{folder}: holds no build folder with fusion/ and labels/")
    for place in (folder, *folder.resolve().parents[:2]):
        if class_list := child(place, "classes.txt"):
            return read_folders(builds, read_class_list(class_list))
    raise FlawboxError(f"{path}: classes.txt is missing")
