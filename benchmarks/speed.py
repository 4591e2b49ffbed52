"""Times Flawbox against its peers, and through every interface. Use a quiet machine.

python -m benchmarks.speed [PART ...] [--board BUNDLE [IMAGES]] ... [--layer BUNDLE]

Without a PART it gives the headline figures: `ratios` and `daemon`. `all` runs every part.
A board bundle is timed on simulated boards, good and scratched, or on frames tiled from the
folder IMAGES.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.running import apart, run_flawbox

HEADLINES = ["ratios", "daemon"]
OTHER_PARTS = {
    "commands": ["commands"],
    "daemon-small": ["box_speed", "demo:board", "--size", "640x480"],
    "daemon-layers": ["box_speed", "demo:layer"],
    "touch": ["screen"],
    "layers": ["layers"],
    "calibration": ["calibration"],
    "history": ["history"],
    "growth": ["growth"],
}
PEERS = {"board": ["board", "board-int8"], "layer": ["layer"]}
SKIPPED = 6  # parts at each end: the first warm up, and the last have the cores to themselves
FRAMES, DIFFERENT_BOARDS, PRODUCTS = 40, 5, 40


def module(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]


def write_parts(task: str, kind: str, images: Path | None, folder: Path) -> None:
    import PIL.Image

    from benchmarks.box_speed import make_files
    from edge.tasks.registry import TASKS

    size, defects = TASKS[task].usual_size, ["scratch"] if kind == "scratched" else []
    different = 1 if images or task == "layer" else DIFFERENT_BOARDS
    for seed in range(different):
        for name, content in make_files(task, size, images, defects, seed).items():
            (first := folder / name.format(seed + 1)).parent.mkdir(parents=True, exist_ok=True)
            first.write_bytes(content)
            if kind == "saved by Pillow":
                PIL.Image.open(first).copy().save(first)
            for number in range(seed + different, FRAMES + 2 * SKIPPED, different):
                (folder / name.format(number + 1)).hardlink_to(first)


def ratio_row(
    task: str, kind: str, peers: dict[str, float], bundle: str, images: str | None = None
) -> str:
    """`flawbox inspect` on a folder, with every check that the bundle has."""
    with tempfile.TemporaryDirectory() as folder:
        apart(write_parts, task, kind, images and Path(images), Path(folder))
        run = run_flawbox("inspect", bundle, folder, "--json")
    seconds = (run.line_times[SKIPPED + FRAMES - 1] - run.line_times[SKIPPED - 1]) / FRAMES
    verdicts = Counter(json.loads(line)["verdict"] for line in run.lines)
    ratios = ", ".join(f"{peers[name] / seconds:.1f}x {name}" for name in PEERS[task])
    title = f"{Path(bundle).name}, {kind}"
    return f"| {title} | {1000 * seconds:.0f} ms | {ratios} | {dict(verdicts)} |"


def print_ratios(boards: list[list[str]], layer: str, yardstick: Path | None) -> None:
    command = [sys.executable, str(yardstick)] if yardstick else module("yardsticks")
    peers = {
        name: float(subprocess.check_output([*command, name]))
        for names in PEERS.values()
        for name in names
    }
    print("Yardsticks:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in peers.items()))
    print("| Bundle | File to result | Against the yardsticks | Verdicts |\n|---|---|---|---|")
    for board in boards:
        for kind in ["tiled"] if board[1:] else ["good", "scratched"]:
            print(ratio_row("board", kind, peers, *board), flush=True)
    # They filter a PNG's rows in different ways, and the decoding time depends on that.
    for kind in ("saved by OpenCV", "saved by Pillow"):
        print(ratio_row("layer", kind, peers, layer), flush=True)


def print_daemon(boards: list[list[str]]) -> None:
    """The changes of product are made with the last bundle."""
    for place, (bundle, *images) in enumerate(boards, 1):
        print(Path(bundle).name, flush=True)
        options = ["--frames", 12, "--products", PRODUCTS if place == len(boards) else 0]
        options += ["--images", *images] if images else []
        subprocess.run(module("box_speed", bundle, *options), check=True)


def main() -> None:
    every = [*HEADLINES, *OTHER_PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all, or any of {', '.join(every)}")
    parser.add_argument("--board", nargs="+", action="append", metavar=("BUNDLE", "IMAGES"))
    parser.add_argument("--layer", default="demo:layer")
    parser.add_argument("--yardstick", type=Path, help="a script to run for yardsticks.py")
    given = parser.parse_args()
    boards = given.board or [["demo:board"]]
    for part in every if "all" in given.parts else given.parts or HEADLINES:
        print(f"\n== {part}", flush=True)
        if part == "ratios":
            print_ratios(boards, given.layer, given.yardstick)
        elif part == "daemon":
            print_daemon(boards)
        else:
            subprocess.run(module(*OTHER_PARTS[part]), check=True)


if __name__ == "__main__":
    main()
