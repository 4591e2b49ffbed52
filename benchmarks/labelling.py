"""What models learn from the layers that `flawbox label` picks, and from evenly spaced ones.

python -m benchmarks.labelling BUNDLE WORK [STEPS]

BUNDLE is one trained without labels on simulated layers, as by benchmarks.day_one.
The simulator's labels stand in for a person's corrections.
"""

import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import cv2
import numpy as np

from benchmarks.dscnn_claims import TILING, score, train
from benchmarks.running import run_flawbox
from edge.imaging.images import write_image
from edge.simulator.layer import CYCLE, SimulatedBuild, SimulatedLayer
from trainer.layer.batches import TrainingLayer
from trainer.layer.recipes import EdgeLayerRecipe
from trainer.machine import open_machine

BUILDS, LAYERS = 3, 100
PICKED, EVENLY_SPACED = (4, 8, 16), (4, 8, 16, 32, 64, 128)
STARTS = (0.25, 0.75)  # of the evenly spaced layers, as shares of their spacing
SAMPLING = replace(EdgeLayerRecipe.sampling, side=128)


def labelled(layer: SimulatedLayer) -> TrainingLayer:
    return TrainingLayer.of(cv2.merge([layer.fusion, layer.spread]), layer.labels, TILING)


def write_builds(folder: Path) -> dict[tuple[str, int], TrainingLayer]:
    """Builds that are clean but for one cycle of faults."""
    rng, held = np.random.default_rng(0), {}
    for seed in range(101, 101 + BUILDS):
        build, troubled, written = SimulatedBuild(seed), rng.integers(1, 7), 0
        for number in count(1):
            layer = build.layer(number)
            if layer.labels.max() < 2 or (number - 1) // CYCLE == troubled:
                written += 1
                for phase in ("fusion", "spread"):
                    write_image(
                        folder / f"b{seed}" / phase / f"{written}.png", getattr(layer, phase)
                    )
                held[f"b{seed}", written] = labelled(layer)
            if written == LAYERS:
                break
    return held


def main(bundle: str, work: Path, steps: int = 500) -> None:
    held = write_builds(work / "builds")
    layers = list(held.values())
    print(f"{len(layers)} layers, of which {sum(x.labels.max() > 1 for x in layers)} are faulty")
    options = ("--out", work / "labels", "--count", max(PICKED))
    paths = map(Path, run_flawbox("label", bundle, work / "builds", *options).lines)
    picked = [held[path.parents[1].name, int(path.stem)] for path in paths]
    builds = map(SimulatedBuild, (201, 202))
    unseen = [labelled(build.layer(n)) for build in builds for n in range(1, CYCLE + 1)]

    with open_machine() as machine:

        def mean_iou(chosen: list[TrainingLayer]) -> str:
            network, _ = train(machine, chosen, steps, sampling=SAMPLING, dice_weight=1)
            return f"{score(network, unseen).mean_iou_without_powder():.3f}"

        for number in PICKED:
            print(f"{number} picked: mean IoU {mean_iou(picked[:number])}", flush=True)
        for number in EVENLY_SPACED:
            places = np.add.outer(STARTS, range(number)) * len(layers) / number
            figures = (mean_iou([layers[k] for k in row]) for row in places.astype(int))
            print(f"{number} evenly spaced: mean IoU {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
