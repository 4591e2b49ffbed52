"""Trains both presets on a data set and prints their accuracy, for boards beside anomalib's.

python -m benchmarks.accuracy board|layer DATASET WORK [--minutes 15] [--peer-size WxH]

Bundles and peers' maps that are already in WORK are used as they are. --peer-size is the size that
PatchCore and PaDiM see; it needs anomalib.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.running import run_flawbox
from edge.bundle.archive import load_bundle
from export.metrics import PixelCurves, roc_curve
from trainer.board.dataset import board_samples
from trainer.board.survey import INPUT, read_frames

PRESETS, PEERS = ("edge", "paper"), ("patchcore", "padim")


def evaluate(task: str, dataset: Path, work: Path, preset: str, minutes: float) -> dict:
    name = work / f"{dataset.name}-{preset}"
    bundle = name.with_suffix(".flawbox")
    if not bundle.exists():
        options = ("--out", bundle, "--preset", preset, "--minutes", minutes)
        run_flawbox("train", task, dataset, *options)
    training = load_bundle(bundle).manifest.training
    figures = run_flawbox("evaluate", bundle, dataset, "--json", "--predictions", name).json()
    label = (
        f"{preset}, {figures['variant']}, {training['minutes']:.0f} min, {training['steps']} steps"
    )
    return figures | {"label": label}


def board_row(label: str, dataset: Path, maps: Path, false_rejects: int) -> str:
    """Misses are counted at the level that rejects `false_rejects` good test images."""
    pixels, scores = PixelCurves(), {False: [], True: []}
    for sample in board_samples(dataset, "test"):
        path = maps / sample.path.parent.name / f"{sample.path.stem}.npy"
        pixels.add(np.load(path), sample.mask(read_frames(sample)[INPUT]))
        scores[sample.is_defective].append(
            json.loads(path.with_suffix(".json").read_text())["score"]
        )
    level = sorted(scores[False])[-1 - false_rejects]
    missed = sum(score <= level for score in scores[True])
    auroc = roc_curve(scores[False], scores[True]).area()
    return f"| {dataset.name} | {label} | {auroc:.3f} | {pixels.aupro():.3f} | {missed} |"


def boards(dataset: Path, work: Path, runs: dict[str, dict], peer_size: str | None) -> None:
    false_rejects = runs["edge"]["false_rejects"]
    print(f"| Set | Method | Image AUROC | AUPRO | Missed at {false_rejects} false rejects |")
    print("|---|---|---|---|---|")
    for preset, figures in runs.items():
        print(
            board_row(figures["label"], dataset, work / f"{dataset.name}-{preset}", false_rejects)
        )
    for peer in PEERS if peer_size else ():
        if not (maps := work / f"{dataset.name}-{peer}").exists():
            script = Path(__file__).with_name("board_peers.py")
            subprocess.run([sys.executable, script, peer, dataset, peer_size, maps], check=True)
        print(board_row(peer, dataset, maps, false_rejects))
    for preset, figures in runs.items():
        counts = "{false_rejects} of {good} good rejected, {missed} of {defective} defective missed"
        print(f"{preset}, at its shipped threshold: {counts.format(**figures)}")


def layers(dataset: Path, runs: dict[str, dict]) -> None:
    print("| Set | Preset | Mean IoU without powder | By class |\n|---|---|---|---|")
    for figures in runs.values():
        each = ", ".join(f"{name} {c['iou']:.2f}" for name, c in figures["classes"].items())
        mean = figures["mean_iou_without_powder"]
        print(f"| {dataset.name} | {figures['label']} | {mean:.3f} | {each} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["board", "layer"])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--peer-size")
    given = parser.parse_args()
    runs = {p: evaluate(given.task, given.dataset, given.work, p, given.minutes) for p in PRESETS}
    if given.task == "board":
        boards(given.dataset, given.work, runs, given.peer_size)
    else:
        layers(given.dataset, runs)


if __name__ == "__main__":
    main()
