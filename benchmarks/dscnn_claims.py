"""Tests the DSCNN paper's three claims on simulated layers, with the edge network.

python -m benchmarks.dscnn_claims [STEPS]

Tiles are drawn anywhere and the loss is cross-entropy alone, so that nothing else does the job of
the setting under test. Runs are compared after the same number of steps.
"""

import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import safetensors.torch
import torch

from edge.bundle.archive import WEIGHTS
from edge.imaging.tiling import feeds, plan_tiles
from edge.simulator.layer import SimulatedBuild
from edge.simulator.powder_bed import CLASSES
from edge.tasks.layer.decoding import decode_cell_pairs
from export.metrics import Confusion
from trainer.layer.batches import LayerBatches, Sampling, TrainingLayer
from trainer.layer.edge_network import EdgeDscnn
from trainer.layer.recipes import EdgeLayerRecipe
from trainer.layer.transfer import transfer
from trainer.machine import TrainingMachine, open_machine
from trainer.options import TrainOptions

SIZE, TILING, INPUTS = (512, 512), EdgeDscnn.tiling, ["fusion", "spread"]
SAMPLING = replace(EdgeLayerRecipe.sampling, by_class=0, side=128)
WRONG_REGIONS = 0.3
RARE_SHARE = 0.002


def simulate(look: str, seeds: range) -> list[TrainingLayer]:
    layers = (SimulatedBuild(seed, SIZE, look).layer(n) for seed in seeds for n in range(1, 21))
    return [TrainingLayer.of(cv2.merge([x.fusion, x.spread]), x.labels, TILING) for x in layers]


def mislabel(layer: TrainingLayer, rng: np.random.Generator) -> TrainingLayer:
    """Gives some of the marked regions a class at random, powder included."""
    labels = layer.labels.copy()
    for index in layer.spots.keys() - {0}:
        count, regions = cv2.connectedComponents((layer.labels == index).view(np.uint8))
        for region in 1 + np.flatnonzero(rng.random(count - 1) < WRONG_REGIONS):
            labels[regions == region] = rng.integers(len(CLASSES))
    return TrainingLayer.of(layer.stack, labels, TILING)


def count_pixels(layers: list[TrainingLayer]) -> np.ndarray:
    return sum(np.bincount(layer.labels.ravel(), minlength=len(CLASSES)) for layer in layers)


def train(
    machine: TrainingMachine,
    layers: list[TrainingLayer],
    steps: int,
    source=None,
    sampling: Sampling = SAMPLING,
    dice_weight: float = 0,
    **options: float,
) -> tuple[EdgeDscnn, np.ndarray]:
    """The network, and its training loss as a mean over 25 steps."""
    torch.manual_seed(0)
    rng, draw = np.random.default_rng(0), LayerBatches(layers, TILING, sampling)
    recipe = EdgeLayerRecipe(
        TrainOptions(Path(), Path(), **options), 2, count_pixels(layers), machine.device
    )
    recipe.dice_weight, network, losses = dice_weight, recipe.network, []
    network.adapt_to(machine.place(draw(rng))["tile"])
    if source:
        inputs = [SimpleNamespace(name=name) for name in INPUTS]
        weights = safetensors.torch.save(
            {k: v.contiguous() for k, v in source.state_dict().items()}
        )
        bundle = SimpleNamespace(files={WEIGHTS: weights}, manifest=SimpleNamespace(inputs=inputs))
        transfer(bundle, network, INPUTS)
    for step in range(steps):
        recipe.before_step(step, step / steps)
        with machine.autocast():
            loss = recipe.loss(network, machine.place(draw(rng)))
        loss.backward()
        for optimizer in recipe.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.item())
    return network.cpu().eval(), np.convolve(losses, np.ones(25) / 25, "valid")


@torch.no_grad()
def score(network: EdgeDscnn, layers: list[TrainingLayer]) -> Confusion:
    confusion = Confusion(CLASSES)
    for layer in layers:
        (feed,) = feeds(layer.stack, plan_tiles(*layer.labels.shape, TILING), TILING)
        output = network(*map(torch.from_numpy, feed.values()))[0].numpy()
        confusion.add(layer.labels, decode_cell_pairs(output, TILING.stride))
    return confusion


def report(title: str, network: EdgeDscnn, layers: list[TrainingLayer], rare: list[str]) -> None:
    confusion = score(network, layers)
    figures = confusion.per_class()
    recall, iou = (np.mean([figures[name][key] for name in rare]) for key in ("recall", "iou"))
    mean = confusion.mean_iou_without_powder()
    print(
        f"{title}: mean IoU {mean:.3f}; rare classes: recall {recall:.3f}, IoU {iou:.3f}",
        flush=True,
    )


def main(steps: int = 800) -> None:
    clean, unseen = simulate("side_lit", range(3)), simulate("side_lit", range(10, 12))
    rng = np.random.default_rng(0)
    noisy, other_machine = (
        [mislabel(layer, rng) for layer in clean],
        simulate("top_lit", range(3, 6)),
    )
    pixels = count_pixels(clean)
    rare = [name for name, n in zip(CLASSES, pixels, strict=True) if n < RARE_SHARE * pixels.sum()]
    print(f"{steps} steps each. Rare classes: {', '.join(rare)}")
    with open_machine() as machine:
        for balancing in (0, 1):
            source, _ = train(machine, clean, steps, balancing=balancing, label_trust=1)
            report(f"balancing {balancing}", source, unseen, rare)
        for trust in (1, 0.8):
            network, _ = train(machine, noisy, steps, balancing=1, label_trust=trust)
            report(
                f"{WRONG_REGIONS:.0%} of regions mislabelled, label trust {trust}",
                network,
                unseen,
                rare,
            )
        afresh, moved = (
            train(machine, other_machine, steps, start, balancing=1, label_trust=1)[1]
            for start in (None, source)
        )
    for goal in (2 * afresh.min(), afresh.min()):
        first = [25 + np.argmax(c <= goal) if c.min() <= goal else "never" for c in (afresh, moved)]
        print(f"steps to a loss of {goal:.3f}: afresh {first[0]}, with transfer {first[1]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
