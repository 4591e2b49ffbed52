"""The powder-bed side of benchmarks.growth."""

from pathlib import Path

import cv2
import numpy as np

from benchmarks.running import Cost, run_flawbox, unsynced_outbox
from edge.base.findings import ClassTotal
from edge.base.printed_parts import LayerGeometry
from edge.base.result import Result
from edge.imaging.images import encode_image, write_image
from edge.simulator.layer import SimulatedBuild
from edge.simulator.powder_bed import CLASSES
from edge.store.outbox import StoredMask

SIZE = (256, 256)
DIFFERENT_LAYERS = 40


def write_layers(count: int, build: Path) -> None:
    simulated = SimulatedBuild(3, SIZE)
    for number in range(1, min(count, DIFFERENT_LAYERS) + 1):
        layer = simulated.layer(number)
        write_image(build / f"fusion/{number}.png", layer.fusion)
        write_image(build / f"spread/{number}.png", layer.spread)
    for number in range(DIFFERENT_LAYERS + 1, count + 1):
        for phase in ("fusion", "spread"):
            same = build / phase / f"{number % DIFFERENT_LAYERS + 1}.png"
            same.with_stem(str(number)).hardlink_to(same)


def day_one(count: int, folder: Path) -> Cost:
    """With the network's own training cut to a few seconds, since that is set by --minutes."""
    write_layers(count, raw := folder / "raw")
    bundle = folder / "model.flawbox"
    return run_flawbox("train", "layer", raw, "--out", bundle, "--minutes", 0.1).cost


def label(count: int, folder: Path) -> Cost:
    day_one(DIFFERENT_LAYERS, folder)
    write_layers(count, build := folder / "build")
    return run_flawbox("label", folder / "model.flawbox", build, "--out", folder / "labels").cost


def parts(count: int, folder: Path) -> Cost:
    return _report(1000, count, folder)


def volume(count: int, folder: Path) -> Cost:
    return _report(count, 20, folder)


def _report(layers: int, parts: int, folder: Path) -> Cost:
    """From a box's store. In each layer, every defect class touches a few of the parts."""
    rng, names = np.random.default_rng(0), [f"bracket {number}" for number in range(parts)]
    geometry = LayerGeometry(
        parts={name: (n % 64 * 4, n // 64 % 64 * 4, 3, 3) for n, name in enumerate(names)},
        first_layer=1,
        last_layer=layers,
        layer_mm=0.05,
        to_machine=(1, 0, 0, 0, 1, 0),
    )
    labels = SimulatedBuild(3, SIZE).layer(6).labels
    mask = StoredMask(" ".join(CLASSES), 1, encode_image(cv2.min(labels, len(CLASSES) - 1), ".png"))
    with unsynced_outbox(folder) as outbox:
        for number in range(1, layers + 1):
            totals = {
                name: ClassTotal(
                    count=3,
                    area=30,
                    area_mm2=30,
                    mask_value=value,
                    over_limit=bool(rng.random() < 0.01),
                    parts={names[part]: 10 for part in rng.integers(0, parts, 3)},
                )
                for value, name in enumerate(CLASSES[2:], 2)
            }
            verdict = "fail" if any(total.over_limit for total in totals.values()) else "pass"
            place = {"build": "job", "layer": number, "height_mm": 0.05 * number, "size": SIZE}
            result = Result(
                verdict=verdict, score=1, threshold=1, cad=geometry, totals=totals, **place
            )
            outbox.commit(result, mask=mask)
    run = run_flawbox("report", folder, "--out", folder / "job.html")
    assert (folder / "job.nrrd").exists() and (folder / "job.parts.json").exists()
    return run.cost
