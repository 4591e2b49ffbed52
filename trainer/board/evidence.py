"""Board frames for the export: held-out good ones, and the same with defects."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from edge.base.errors import FlawboxError
from edge.base.parallel import map_ahead
from edge.bundle.archive import Bundle
from edge.imaging.frame_checks import measure
from edge.inspector.limits import frame_depths
from edge.inspector.preparing import choose_calibrations
from export.evidence import Evidence, KnownFrame, tile_at
from trainer.board.dataset import BoardSample, board_samples
from trainer.board.defects import DefectPainter
from trainer.board.holding_out import held_out_defects
from trainer.board.survey import INPUT, READ_THREADS, BoardReader, read_frames
from trainer.board.textures import load_textures
from trainer.fingerprint import digest

CALIBRATION_TILES = 128
CALIBRATION_PIXELS = 400e6  # of the frames that are read for them
GATE_FRAMES = {"edge": 400, "paper": 200}  # so that one verdict is well under 1 %
GOOD_PIXELS, DEFECTIVE_PIXELS = 100e6, 50e6  # held in memory
FEWEST_FRAMES = 2
PAINTED_SIDE = 512


def board_evidence(bundle: Bundle, root: Path) -> Evidence:
    manifest, rng = bundle.manifest, np.random.default_rng(0)
    reader = BoardReader.of(bundle, choose_calibrations(bundle, {}))
    samples = board_samples(root, "train")
    held_out = _held_out([s for s in samples if not s.is_defective], bundle)
    if not held_out:
        raise FlawboxError(f"{root}: holds no good image that {manifest.name} was not trained on")
    good = list(_within(GOOD_PIXELS, _known(held_out, reader)))
    marked = [sample for sample in samples if sample.mask_path]
    checked = [sample for sample in held_out_defects(samples) if sample.mask_path]
    real = list(_within(DEFECTIVE_PIXELS, _known(checked, reader)))

    painter = DefectPainter(rng, load_textures(None, rng), [frame.stack for frame in good])
    missing = max(GATE_FRAMES[manifest.preset] - len(good), len(good))
    painted = [
        KnownFrame(*painter.paint(_crop(frame.stack, rng), 1))
        for frame in islice(cycle(good), missing)
    ]

    judged = {*held_out, *checked}
    spare = [sample for sample in samples if sample not in judged] or held_out
    count = int(np.clip(CALIBRATION_PIXELS / good[0].truth.size, 8, CALIBRATION_TILES))
    chosen = [sample for sample in marked if sample not in judged][: count // 4]
    chosen += [spare[index] for index in rng.permutation(len(spare))[: count - len(chosen)]]
    tiles: list[dict[str, np.ndarray]] = []
    for frame in _known(chosen, reader):
        for _ in range(max(CALIBRATION_TILES // len(chosen), 1)):
            defects = np.argwhere(frame.truth)
            spot = rng.choice(defects) if len(defects) else rng.integers(frame.truth.shape)
            tile = tile_at(frame.stack, int(spot[0]), int(spot[1]), manifest.tiling)["tile"][0]
            tiles.append({"tile": (painter.paint(tile, 3)[0] if len(tiles) % 2 else tile)[None]})
    return Evidence(tiles, [*good, *real, *(frame for frame in painted if frame.truth.any())])


def _held_out(good: Sequence[BoardSample], bundle: Bundle) -> list[BoardSample]:
    """Those that training set aside; in another data set, any that it has not seen."""
    names, seen = (bundle.manifest.training.get(key) for key in ("held_out", "trained_on"))
    if isinstance(names, list) and names:
        named = [sample for sample in good if sample.name in names]
        if len(named) == len(names):
            return named
    bits = frame_depths(bundle)[INPUT]
    digests = map_ahead(
        lambda s: digest([measure(read_frames(s)[INPUT].at_depth(bits).pixels)]), good, READ_THREADS
    )
    trained_on = set(map(str, seen)) if isinstance(seen, list) else set()
    return [sample for sample, key in zip(good, digests, strict=True) if key not in trained_on]


def _known(samples: Sequence[BoardSample], reader: BoardReader) -> Iterator[KnownFrame]:
    for image, mask in map_ahead(reader.image_and_mask, samples, READ_THREADS):
        yield KnownFrame(image, np.zeros(image.shape[:2], bool) if mask is None else mask)


def _within(pixels: float, frames: Iterator[KnownFrame]) -> Iterator[KnownFrame]:
    for count, frame in enumerate(frames):
        pixels -= frame.truth.size
        if pixels < 0 and count >= FEWEST_FRAMES:
            return
        yield frame


def _crop(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    top, left = (rng.integers(max(side - PAINTED_SIDE, 0) + 1) for side in image.shape[:2])
    return image[top : top + PAINTED_SIDE, left : left + PAINTED_SIDE]
