"""The board side of benchmarks.growth. The daemon runs a toy model, which takes no time."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pymodbus.client import ModbusTcpClient

from benchmarks.running import Cost, cost_of_process, run_flawbox, run_python, unsynced_outbox
from edge.base.result import Result
from edge.imaging.images import encode_image, write_image
from edge.store.history import History
from edge.store.library import Library
from edge.store.outbox import StoredMask
from edge.store.teaching import TaughtPicture, TeachingSets
from edge.tasks.board.second_look.examples import Label
from tests.edge.box import plc
from tests.edge.box.rig import FOLDER, PREFIX, Mosquitto, Subscriber, wait_for, write_config
from tests.edge.box.soak import TOY_BOX, toy_daemon
from tests.toy_bundles import board_bundle, board_image
from tests.toy_second_look import SCRATCH, SPECK, marked_board, second_look_bundle

PATIENCE_S = 7200
API_PROGRAM = """
import sys, flawbox
from numpy.random import default_rng
from edge.simulator.board import render_board
frames = [render_board(default_rng(n), (640, 480), ["scratch"] * (n == 0)).image for n in range(5)]
with flawbox.load("demo:board") as model:
    for number in range(int(sys.argv[1])):
        result = model.inspect(frames[number % 5])
        assert result.verdict != "error" and result.mask.size and result.heat_map.size
"""


class RunningDaemon:
    """A daemon, and a subscriber that counts its results."""

    def __init__(self, folder: Path, broker: Mosquitto, toml: str) -> None:
        self.box, self.results = toy_daemon(folder, broker, toml), 0
        self.scada = Subscriber(broker.port, PREFIX + "result", on_message=self._receive)

    def await_results(self, count: int) -> None:
        wait_for(lambda: self.results >= count, PATIENCE_S)

    def cost(self) -> Cost:
        return cost_of_process(self.box.process.pid)

    def _receive(self, message) -> None:
        self.results += json.loads(message.payload)["verdict"] != "error"


@contextmanager
def running(folder: Path, toml: str = TOY_BOX) -> Iterator[RunningDaemon]:
    with Mosquitto(folder / "broker") as broker:
        daemon = RunningDaemon(folder, broker, toml)
        with daemon.scada, daemon.box:
            wait_for(lambda: "is ready" in daemon.box.log.read_text(), PATIENCE_S)
            yield daemon


def api(count: int, _: Path) -> Cost:
    return run_python("-c", API_PROGRAM, count).cost


def products(count: int, folder: Path) -> Cost:
    """One part of each product."""
    library = Library(folder / "state")
    for number in range(count):
        library.install(board_bundle(1 + number / 1000), f"decor {number}", select=False)
    with running(folder) as daemon:
        for number in range(count):
            daemon.scada.send("cmd/trigger", {"product": f"decor {number}"})
            daemon.await_results(number + 1)
        return daemon.cost()


def modbus(count: int, folder: Path) -> Cost:
    """The PLC polls every 10 ms."""
    line = plc.Plc()
    with (
        running(folder, TOY_BOX + line.section) as daemon,
        ModbusTcpClient("127.0.0.1", port=line.port) as client,
    ):
        for counter in range(1, count + 1):
            client.write_register(plc.TRIGGER, counter)
            wait_for(
                lambda counter=counter: (
                    client.read_holding_registers(plc.ANSWERS).registers == [counter]
                )
            )
        daemon.await_results(count)
        return daemon.cost()


def archive(count: int, folder: Path) -> Cost:
    """One result in twenty has a mask. Then `report` looks the last part up in the archive."""
    mask = StoredMask("good anomaly", 4, encode_image(board_image(80, 60) // 208, ".png"))
    with unsynced_outbox(folder / "state") as outbox:
        for number in range(count):
            verdict = "pass" if number % 20 else "fail"
            result = Result(verdict=verdict, part_id=f"door-{number}", size=(320, 240))
            outbox.commit(result, mask=None if number % 20 else mask, late=True)
    (share := folder / "share").mkdir()

    def is_copied() -> bool:
        time.sleep(0.2)
        with suppress(StopIteration), next(share.glob("*/*/results.jsonl")).open("rb") as index:
            index.seek(max(index.seek(0, 2) - 2000, 0))
            return result.id.encode() in index.read()
        return False

    with running(folder, f'{TOY_BOX}[archive]\npath = "share"\n') as daemon:
        wait_for(is_copied, PATIENCE_S)
        copying = daemon.cost()
    lookup = run_flawbox("report", share, "--part", result.part_id, "--out", folder / "part.html")
    return copying[0] + lookup.cost[0], max(copying[1], lookup.cost[1])


def refine(count: int, folder: Path) -> Cost:
    """Half are false alarms and half confirmed defects, with five stored parts for each."""
    held_out = [
        (marked_board(SPECK, 40 + n, 71 + n), Label(role="held_out", part=20 + n), None)
        for n in range(19)
    ]
    bundle = second_look_bundle(held_out, level=1.35)
    write_config(folder, bundle=bundle)
    for number in range(5 * count):
        mark = (SCRATCH, number) if number % 2 else ((18, 18), number, 90)
        write_image(folder / f"incoming/{number:04}.png", marked_board(*mark))
    with running(folder, FOLDER) as daemon:
        daemon.await_results(5 * count)
    teaching = TeachingSets(folder / "state")
    for result in History(folder / "state").after(0, count):
        label = "defect" if int(result.part_id) % 2 else "false_alarm"
        path = folder / f"incoming/{result.part_id}.png"
        teaching.add("toy-board", [TaughtPicture(path=path, result_id=result.id, label=label)])
    return run_flawbox("model", "refine", "--yes", "--config", folder / "box.toml").cost


def folder(count: int, folder: Path) -> Cost:
    (incoming := folder / "incoming").mkdir()
    for number in range(count):
        content = encode_image(board_image(48, 48, seed=number), ".png")
        (incoming / f"{number:06}.png").write_bytes(content)
    with running(folder, FOLDER) as daemon:
        daemon.await_results(count)
        return daemon.cost()
