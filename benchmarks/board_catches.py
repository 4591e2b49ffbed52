"""Trains on a board data set with the defaults, and prints what the shipped threshold catches.

python -m benchmarks.board_catches DATASET WORK [--minutes 5] [--seed 0] [--from BUNDLE] [--swing]

A bundle that is already in WORK is used as it is. --swing also moves defective test images by
0 to 3 pixels along the diagonal, and prints how far their scores range.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.running import run_flawbox
from edge.bundle.archive import load_bundle
from edge.inspector.loading import load_model
from trainer.board.dataset import board_samples
from trainer.board.survey import BoardReader

SHIFTS, SHIFTED_FRAMES = 4, 40


def swing(bundle: Path, dataset: Path) -> str:
    defective = [sample for sample in board_samples(dataset, "test") if sample.is_defective]
    loads = []  # scores in shares of the threshold
    with closing(load_model(load_bundle(bundle))) as model:
        inspector = model.inspector
        reader = BoardReader.of(inspector.bundle, inspector.calibrations)
        for index in np.linspace(0, len(defective) - 1, SHIFTED_FRAMES).astype(int):
            image = reader.image(defective[index])
            moved = (image[n : n - SHIFTS, n : n - SHIFTS].copy() for n in range(SHIFTS))
            loads.append([i.score / i.threshold for i in map(inspector.inspect_stack, moved)])
    lowest, highest = np.min(loads, 1), np.max(loads, 1)
    usual, rare = np.quantile(highest - lowest, [0.5, 0.9])
    changed = np.sum((lowest <= 1) & (highest > 1))
    return (
        f"swing {usual:.3f} of the threshold, {rare:.3f} at the 90th percentile; "
        f"{changed} of {SHIFTED_FRAMES} verdicts change"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--from", dest="start")
    parser.add_argument("--swing", action="store_true")
    given = parser.parse_args()
    maps = given.work / f"{given.dataset.name}-seed{given.seed}"
    if not (bundle := maps.with_suffix(".flawbox")).exists():
        options = ("--out", bundle, "--minutes", given.minutes, "--seed", given.seed)
        start = ("--from", given.start) if given.start else ()
        run_flawbox("train", "board", given.dataset, *options, *start)
    found = run_flawbox("evaluate", bundle, given.dataset, "--json", "--predictions", maps).json()
    print(
        f"{maps.name}, {found['variant']}: image AUROC {found['image_auroc']:.3f}, "
        f"AUPRO {found['aupro']:.3f}, "
        f"caught {found['defective'] - found['missed']} of {found['defective']}, "
        f"rejected {found['false_rejects']} of {found['good']} good, "
        f"{len(found['errors'])} errors in all"
    )
    if given.swing:
        print(swing(bundle, given.dataset))


if __name__ == "__main__":
    main()
