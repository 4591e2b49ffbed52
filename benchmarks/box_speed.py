"""Times the daemon from outside, as a subscriber on Mosquitto sees it.

python -m benchmarks.box_speed BUNDLE [--size WxH] [--images DIR] [--frames N] [--products N]

A board bundle gets JPEG files, then triggers to a camera that answers at once with the same frame;
a layer bundle gets PNG pairs.
With --images, frames are tiled from those images at their own pixel scale, which is what a bundle
trained on them needs in order to give verdicts and not errors.
With --products, a board bundle is installed under that many names, and triggers change among them.
Then a backlog of files changes among them too, which takes the most memory.
"""

import argparse
import json
import re
import shutil
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.running import cost_of_process
from edge.base.sizes import parse_size
from edge.bundle.archive import bundle_path, load_bundle
from edge.imaging.images import encode_image, list_images, read_image
from edge.simulator.board import render_board
from edge.simulator.layer import SimulatedBuild
from edge.store.library import Library
from tests.edge.box.rig import (
    FOLDER,
    PREFIX,
    Mosquitto,
    Subscriber,
    free_port,
    wait_for,
)
from tests.edge.box.soak import TOY_BOX, toy_daemon

WARM_UP = 2
PRODUCT_RULE = '[[products]]\npart_id = "^decor {0} "\nproduct = "decor {0}"\n'


def make_files(
    task: str,
    size: tuple[int, int],
    images: Path | None,
    defects: Sequence[str] = ("scratch",),
    seed: int = 0,
) -> dict[str, bytes]:
    """One part's files, by their place in the watched folder."""
    if task == "layer":
        layer = SimulatedBuild(0, size).layer(5)
        frames = {"job/fusion/{}.png": layer.fusion, "job/spread/{}.png": layer.spread}
    else:
        frames = {"{}.jpg": render_board(np.random.default_rng(seed), size, defects).image}
    for name in frames if images else []:
        found = list_images(images / name.split("/")[1] if task == "layer" else images)
        tile = read_image(found[len(found) // 2])[: size[1], : size[0]]
        rims = [(0, size[1] - tile.shape[0]), (0, size[0] - tile.shape[1]), (0, 0)]
        frames[name] = np.pad(tile, rims[: tile.ndim], "symmetric")
    return {name: encode_image(frame, Path(name).suffix) for name, frame in frames.items()}


class Bench:
    def __init__(
        self,
        folder: Path,
        bundle: str,
        broker: Mosquitto,
        still: Path | None = None,
        more: str = "",
    ) -> None:
        folder.mkdir()
        shutil.copy(bundle_path(bundle), folder / "model.flawbox")
        self.folder, self.port, self.arrivals = folder, free_port(), []
        toml = f"{TOY_BOX if still else FOLDER}{more}[screen]\nport = {self.port}"
        self.box = toy_daemon(folder, broker, toml, still)
        self.scada = Subscriber(broker.port, PREFIX + "result", on_message=self._receive)

    def __enter__(self) -> "Bench":
        self.box.start()
        wait_for(lambda: "is ready" in self.box.log.read_text(), 600)
        return self

    def __exit__(self, *_: object) -> None:
        verdicts = {
            result["reason"] if result["verdict"] == "error" else result["verdict"]
            for _, result in self.arrivals
        }
        print(f"  peak memory {self.peak_mb():.0f} MB; verdicts: {', '.join(sorted(verdicts)[:3])}")
        self.box.stop()
        self.scada.__exit__()

    def peak_mb(self) -> float:
        return cost_of_process(self.box.process.pid)[1]

    def install(self, count: int) -> list[str]:
        library = Library(self.folder / "state")
        bundle = load_bundle(self.folder / "model.flawbox")
        return [library.install(bundle, f"decor {n}", select=False).name for n in range(count)]

    def deliver(self, files: dict[str, bytes], numbers: Iterable[object]) -> float:
        """All at once. Returns when that was."""
        moves = []
        for number in numbers:
            for index, (name, content) in enumerate(files.items()):
                (draft := self.folder / f"{number}-{index}").write_bytes(content)
                moves.append((draft, self.folder / "incoming" / name.format(number)))
        began = time.time()
        for draft, path in moves:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(path)
        return began

    def inspector_seconds(self) -> float:
        """In total so far."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as page:
            return float(re.search(rb"flawbox_inspection_seconds_sum (\S+)", page.read())[1])

    def await_results(self, count: int) -> float:
        wait_for(lambda: len(self.arrivals) >= count, 600)
        return self.arrivals[count - 1][0]

    def _receive(self, message) -> None:
        self.arrivals.append((time.time(), json.loads(message.payload)))


def report(what: str, seconds: list[float], inspector: list[float]) -> None:
    median, own = statistics.median(seconds), statistics.median(inspector)
    print(
        f"  {what}: median {median * 1000:.0f} ms, p99 {np.percentile(seconds, 99) * 1000:.0f} ms; "
        f"the inspector's own {own * 1000:.0f} ms ({median / own - 1:+.0%})"
    )


def through_folder(bench: Bench, files: dict[str, bytes], frames: int) -> None:
    latencies, inspector = [], []
    for number in range(1, WARM_UP + frames + 1):
        before, began = bench.inspector_seconds(), bench.deliver(files, [number])
        latencies.append(bench.await_results(number) - began)
        inspector.append(bench.inspector_seconds() - before)
        time.sleep(0.3)
    report("one file to its result", latencies[WARM_UP:], inspector[WARM_UP:])
    first = WARM_UP + frames + 1
    bench.deliver(files, range(first, first + WARM_UP + frames))
    began = bench.await_results(first + WARM_UP - 1)
    steady = (bench.await_results(first + WARM_UP + frames - 1) - began) / frames
    print(f"  steady state: {steady * 1000:.0f} ms per part")


def through_triggers(bench: Bench, frames: int) -> None:
    latencies, inspector = [], []
    for number in range(1, WARM_UP + frames + 1):
        before, began = bench.inspector_seconds(), time.time()
        bench.scada.send("cmd/trigger")
        arrived = bench.await_results(number)
        latencies.append(arrived - began)
        inspector.append(bench.inspector_seconds() - before)
        time.sleep(0.3)
    report("trigger to result", latencies[WARM_UP:], inspector[WARM_UP:])


def through_products(bench: Bench, count: int) -> None:
    """Each change is to a product that is not loaded, and is followed by a part without one."""
    names = bench.install(count)
    seconds = []
    for name in np.repeat(names, 2).tolist():
        before, began = len(bench.arrivals), time.time()
        bench.scada.send("cmd/trigger", {"product": name})
        seconds.append(bench.await_results(before + 1) - began)
        assert bench.arrivals[-1][1]["product"] == name
        time.sleep(0.1)
    added = 1000 * (np.array(seconds[::2]) - statistics.median(seconds[1::2]))
    print(
        f"  a change among {count} products delays the result by: "
        f"median {np.median(added):.0f} ms, worst {added.max():.0f} ms"
    )


def through_mixed_backlog(bench: Bench, files: dict[str, bytes], count: int) -> None:
    """Three parts of each product in turn."""
    names = np.repeat(bench.install(count), 3).tolist()
    bench.deliver(files, (f"{name} no {number}" for number, name in enumerate(names)))
    bench.await_results(len(names))
    assert [result["product"] for _, result in bench.arrivals] == names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("--size", type=parse_size)
    parser.add_argument("--images", type=Path, help="a folder of images, or a build's folder")
    parser.add_argument("--frames", type=int, default=30)
    parser.add_argument("--products", type=int, default=0)
    given = parser.parse_args()
    task = load_bundle(given.bundle).manifest.task
    size = given.size or {"board": (4912, 3684), "layer": (2325, 2325)}[task]
    files = make_files(task, size, given.images)
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch, "broker")) as broker:
        print(f"{size[0]}x{size[1]} from a folder, {sum(map(len, files.values())) / 1e6:.1f} MB")
        with Bench(Path(scratch, "folder"), given.bundle, broker) as bench:
            through_folder(bench, files, given.frames)
        if task == "board":
            print("by cmd/trigger")
            (still := Path(scratch, "still.jpg")).write_bytes(files["{}.jpg"])
            with Bench(Path(scratch, "camera"), given.bundle, broker, still) as bench:
                through_triggers(bench, given.frames)
                if given.products:
                    print(f"  peak memory with one product {bench.peak_mb():.0f} MB")
                    through_products(bench, given.products)
        if task == "board" and given.products:
            print("a backlog that changes among the products")
            rules = "".join(map(PRODUCT_RULE.format, range(given.products)))
            with Bench(Path(scratch, "mixed"), given.bundle, broker, more=rules) as bench:
                through_mixed_backlog(bench, files, given.products)


if __name__ == "__main__":
    main()
