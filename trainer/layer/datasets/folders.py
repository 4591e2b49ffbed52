"""Our own layout: build folders with `labels/<layer>.png`, and `classes.txt`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from edge.errors import FlawboxError
from edge.images import list_images
from edge.layer.builds import LABELS, child, input_folders, match_layers
from trainer.layer.datasets.label_images import LabelImages
from trainer.layer.datasets.samples import LayerDataset, sample_of_files


def read_folders(builds: Sequence[Path], classes: list[str]) -> LayerDataset:
    found, inputs = [], list[str]()
    for build in builds:
        if not (labels := child(build, LABELS)):
            continue
        files = {name: list_images(folder) for name, folder in input_folders(build).items()}
        files = {name: paths for name, paths in files.items() if paths}
        inputs += [name for name in files if name not in inputs]
        layers = match_layers(files | {LABELS: list_images(labels)})
        found += [(build.resolve().name, layer) for layer in layers if LABELS in layer.files]
    if not found or not inputs:
        raise FlawboxError(f"{builds[0]}: no layer has both images and labels")
    label_images = LabelImages([layer.file(LABELS) for _, layer in found], classes)
    samples = [
        sample_of_files(
            build,
            layer.name,
            layer.layer,
            {name: layer.file(name) for name in inputs},
            layer.file(LABELS),
            partial(label_images.read, layer.file(LABELS)),
        )
        for build, layer in found
    ]
    return LayerDataset(classes, inputs, samples)
