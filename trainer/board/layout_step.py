"""The layout's part of training: learns it, says what was found, and draws the check picture."""

from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from edge.base.errors import FlawboxError
from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.imaging.images import write_image
from edge.inspector.preparing import choose_calibrations
from edge.tasks.board.layout.book import LayoutBook, read_layouts, with_layouts
from edge.tasks.board.layout.gauge import Gauge
from edge.tasks.board.layout.settings import Tolerances
from trainer.board.dataset import BoardSample, board_samples, unpacked
from trainer.board.layout import LearnedLayouts, learn_layouts, share_fitting
from trainer.board.layout_picture import describe_layout, draw_layout
from trainer.board.survey import BoardReader

Say = Callable[[str], None]

_MOST_BOARDS = 1000
_MOST_TRIED = 60
_MOST_SHOTS = 4  # of one board: too few for its own marks to count as common


def teach_layouts(
    good: Sequence[BoardSample],
    reader: BoardReader,
    mm_per_pixel: float | None,
    picture: Path | None,
    say: Say,
    previous: Bundle | None = None,
    parts: Sequence[int] = (),
) -> LayoutBook | None:
    """The layouts of `previous` stay while they fit, since a few new boards may lack some part.

    `parts` numbers the board in each image, where one may have been shot several times.
    """
    chosen = np.sort(np.random.default_rng(0).permutation(len(good))[:_MOST_BOARDS])
    samples = [good[index] for index in chosen]

    def read(index: int) -> np.ndarray:
        return reader.image(samples[index])

    known = read_layouts(previous) if previous else None
    tried = np.random.default_rng(0).permutation(len(samples))[:_MOST_TRIED].tolist()
    fitting = share_fitting(known, read, tried, mm_per_pixel) if known else 0
    learned, everything = None, samples
    if fitting < 0.95:
        # Many shots of one board would make its label and knots a layout of their own.
        samples = [good[index] for index in _few_of_each(chosen.tolist(), parts)]
        learned = learn_layouts(read, len(samples), mm_per_pixel)
        if not learned.book and len(samples) < len(everything):  # plain boards all look like one
            samples = everything
            learned = learn_layouts(read, len(samples), mm_per_pixel)
    if not learned or (not learned.book and fitting >= 0.5):
        say("The layouts stay as in the model that training starts from.")
        return known
    if not learned.book:
        say(f"No common layout: {learned.why_not}. Only the surface is judged.")
        if known:
            say("The layouts of the model that training starts from do not fit, and are dropped.")
        return None

    book = _named(learned, samples)
    for layout in book.layouts:
        gauge, unit = Gauge.of(layout, 1, Tolerances(), None), "mm" if mm_per_pixel else "px"
        tolerances = (gauge.size_tolerance, gauge.place_tolerances, gauge.breadth_tolerances)
        stated = [
            f"{name} {values.max() * (mm_per_pixel or 1):.2f} {unit}"
            for name, values in zip(("size", "place", "diameter"), tolerances, strict=True)
            if len(values)
        ]
        say(f"{describe_layout(layout, mm_per_pixel)}. Widest tolerances: {', '.join(stated)}.")
    if learned.misfits:
        names = ", ".join(samples[index].name for index in learned.misfits[:5])
        say(f"{len(learned.misfits)} good image(s) fit no layout, and would not pass: {names}")
    if picture:
        panels = [
            draw_layout(layout, read(board.index), board.outline.pose, mm_per_pixel)
            for layout, board in zip(
                book.layouts, (g.boards[0] for g in learned.groups), strict=True
            )
        ]
        picture.parent.mkdir(parents=True, exist_ok=True)
        write_image(picture, np.vstack(panels))
        say(f"Check the layout in {picture}")
    return book


def _few_of_each(indices: list[int], parts: Sequence[int]) -> list[int]:
    shots: dict[int, list[int]] = {}
    for index in indices:
        shots.setdefault(parts[index] if parts else index, []).append(index)
    return sorted(index for own in shots.values() for index in own[:_MOST_SHOTS])


def picture_path(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.stem}.layout.png")


def relearn_layouts(reference: str, dataset: Path, out: Path, say: Say) -> Bundle:
    """`flawbox train layout`: the same networks and threshold, with layouts learned anew."""
    bundle = load_bundle(reference)
    manifest = bundle.manifest
    if not manifest.board:
        raise FlawboxError(f"{reference}: is a {manifest.task} model; only boards have a layout")
    reader = BoardReader.of(bundle, choose_calibrations(bundle, {}))
    with unpacked(dataset) as root:
        good = [sample for sample in board_samples(root, "train") if not sample.is_defective]
        book = teach_layouts(good, reader, manifest.mm_per_pixel, picture_path(out), say)
    if not book:
        raise FlawboxError(f"{out}: not written, since {dataset} has no common layout")
    bundle = with_layouts(bundle, book)
    save_bundle(bundle, out)
    return bundle


def _named(learned: LearnedLayouts, samples: Sequence[BoardSample]) -> LayoutBook:
    """After their folders, where each of several parts has its own; otherwise by number."""
    assert learned.book
    folders = [
        {PurePosixPath(samples[board.index].name).parent.name[:128] for board in group.boards}
        for group in learned.groups
    ]
    names = [name for own in folders for name in own]
    if not 1 < len(set(names)) == len(names) == len(folders):
        return learned.book
    layouts = zip(learned.book.layouts, names, strict=True)
    named = [layout.model_copy(update={"name": name}) for layout, name in layouts]
    return learned.book.model_copy(update={"layouts": named})
