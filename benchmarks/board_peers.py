"""Runs anomalib's PatchCore or PaDiM on a board data set, and saves maps as `evaluate` does.

    python benchmarks/board_peers.py patchcore|padim DATASET WxH PREDICTIONS

It needs anomalib, and nothing of Flawbox, so it can run in an environment of its own.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from anomalib.models.image.padim.torch_model import PadimModel
from anomalib.models.image.patchcore.torch_model import PatchcoreModel

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CORESET = 0.01


def read(path: Path, size: tuple[int, ...]) -> torch.Tensor:
    image = cv2.resize(cv2.imread(str(path)), size, interpolation=cv2.INTER_AREA)[..., ::-1]
    normalised = (image / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return torch.from_numpy(normalised).float()[None].permute(0, 3, 1, 2)


@torch.no_grad()
def main(peer: str, dataset: str, size_text: str, predictions: str) -> None:
    torch.manual_seed(42)
    size = tuple(map(int, size_text.split("x")))
    if peer == "patchcore":
        model = PatchcoreModel(["layer2", "layer3"], "wide_resnet50_2.racm_in1k")
    else:
        model = PadimModel("resnet18", ["layer1", "layer2", "layer3"])
    for path in sorted(Path(dataset).glob("train/good/*")):
        model.train()(read(path, size))
    if peer == "patchcore":
        model.subsample_embedding(CORESET)
    else:
        model.fit()
    for path in sorted(Path(dataset).glob("test/*/*")):
        found = model.eval()(read(path, size))
        out = Path(predictions, path.parent.name, f"{path.stem}.npy")
        out.parent.mkdir(parents=True, exist_ok=True)
        np.save(out, found.anomaly_map.squeeze().numpy())
        out.with_suffix(".json").write_text(json.dumps({"score": found.pred_score.item()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
