"""Writes simulated data sets in the layouts that training reads."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4

import numpy as np
from rich.console import Console
from rich.progress import track

from edge.errors import FlawboxError
from edge.images import write_image
from edge.parallel import map_ahead
from edge.simulator.board import render_board
from edge.simulator.board_defects import DEFECT_KINDS

DEFECT_LIST_FORMAT = 1


def write_boards(out: Path, count: int, size: tuple[int, int], seed: int) -> int:
    """`count` good boards to train on, and a test set to match. Returns how many in all."""
    groups = {"train/good": count, "test/good": max(count // 2, 2)}
    groups |= {f"test/{kind}": max(count // 4, 2) for kind in DEFECT_KINDS}
    boards = [(g, group, n) for g, group in enumerate(groups) for n in range(groups[group])]

    with _new_folder(out) as folder:

        def write(job: tuple[int, str, int]) -> list[dict[str, object]]:
            stream, group, number = job
            kind, name = Path(group).name, f"{number:03}"
            rng = np.random.default_rng([seed, stream, number])
            board = render_board(rng, size, None if kind == "good" else [kind])
            write_image(folder / group / f"{name}.png", board.image)
            if board.defects:
                write_image(folder / "ground_truth" / kind / f"{name}_mask.png", board.mask)
            return [{"image": f"{group}/{name}.png", **asdict(d)} for d in board.defects]

        defects = [d for found in _shown(map_ahead(write, boards), len(boards)) for d in found]
        listing = {"format": DEFECT_LIST_FORMAT, "defects": defects}
        (folder / "defects.json").write_text(json.dumps(listing, indent=1))
    return len(boards)


def _shown(steps: Iterator[list], total: int) -> Iterator[list]:
    console = Console(stderr=True)
    yield from track(
        steps, "Rendering", total, console=console, transient=True, disable=not console.is_terminal
    )


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """Yields a hidden folder whose content moves into `out` once it is whole."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FlawboxError(f"{out}: exists and is not an empty folder; choose a new one")
    draft = out / f".{uuid4().hex}.part"
    draft.mkdir(parents=True)
    try:
        yield draft
        for entry in list(draft.iterdir()):
            entry.rename(out / entry.name)
    finally:
        shutil.rmtree(draft)
