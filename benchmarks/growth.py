"""Each feature's CPU time and peak memory, with a small, a usual and a very large input.

python -m benchmarks.growth [FEATURE[=COUNT,...] ...]

Images are small, since the count is what is under test. Times include the start of the program.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import growth_of_boxes as boxes
from benchmarks import growth_of_builds as builds
from benchmarks.running import apart

# What is counted, the counts, and what measures one of them.
FEATURES = {
    "api": ("Python API, frames", (10, 100, 1000), boxes.api),
    "products": ("Changes among installed products", (4, 40, 400), boxes.products),
    "modbus": ("Modbus, triggers", (30, 300, 3000), boxes.modbus),
    "archive": ("Archive, results to catch up on", (500, 5000, 50_000), boxes.archive),
    "refine": ("`model refine`, corrections", (2, 20, 200), boxes.refine),
    "folder": ("Watched folder, files to the last result", (1000, 10_000, 100_000), boxes.folder),
    "day-one": ("Day-one training, layers", (200, 2000, 20_000), builds.day_one),
    "label": ("`label`, layers to choose from", (200, 2000, 20_000), builds.label),
    "parts": ("`report` with part verdicts, parts in 1,000 layers", (50, 500, 5000), builds.parts),
    "volume": ("`report` with a volume, layers", (500, 5000, 50_000), builds.volume),
}


def main(chosen: list[str]) -> None:
    print("| Feature and what is counted | Small | Usual | Ten times that |\n|---|---|---|---|")
    for name, _, given in (choice.partition("=") for choice in chosen or FEATURES):
        title, counts, measure = FEATURES[name]
        cells = [title]
        for count in map(int, given.split(",")) if given else counts:
            with tempfile.TemporaryDirectory() as folder:
                seconds, peak_mb = apart(measure, count, Path(folder))
            cells.append(f"{count:,}: {seconds:.1f} s, {peak_mb:.0f} MB")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
