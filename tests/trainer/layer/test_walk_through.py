"""docs/printer.md, from its first command to its last."""

import json
import shlex
import shutil
from contextlib import suppress

import pytest

from edge.base.errors import FlawboxError
from edge.bundle.archive import load_bundle
from edge.imaging.images import write_image
from edge.simulator.layer import SimulatedBuild
from edge.store.database import FILE_NAME
from edge.store.history import History
from tests.edge.box.rig import daemon, free_port, wait_for
from tests.edge.layer.test_docs import blocks

LAYERS = 8


@pytest.mark.timeout(900)  # it trains twice
def test_every_command_runs(flawbox, train_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(1, LAYERS + 1):
        layer = SimulatedBuild(0, (256, 256)).layer(number)
        for role in ("fusion", "spread", "cad"):
            write_image(tmp_path / f"builds/job17/{role}/{number:05}.png", getattr(layer, role))
    for line in "".join(blocks("printer.md", "sh")).splitlines():
        command, *arguments = shlex.split(line)[1:]
        if command == "train":
            train_for(3, *arguments)
        elif command == "run":
            run_box(tmp_path, arguments[-1])
        else:
            done = flawbox(command, *arguments)
            assert done.returncode == 0, done.stderr
    assert load_bundle("printer.flawbox").manifest.layer.bed
    verdicts = json.loads((tmp_path / "finished/job17.parts.json").read_text("utf-8"))
    assert [part["part"] for part in verdicts["parts"]] == ["1"]
    assert verdicts["uninspected_layers"] == 0
    assert (tmp_path / "finished/job17.nrrd").exists()


def run_box(folder, name):
    shutil.copytree(folder / "builds", folder / "incoming", ignore=shutil.ignore_patterns("cad"))
    (settings,) = blocks("printer.md", "toml")
    (folder / name).write_text(f"{settings}[screen]\nport = 0\n[mqtt]\nport = {free_port()}\n")
    with daemon(folder / name) as box:
        wait_for(lambda: (folder / "state" / FILE_NAME).exists())
        wait_for(lambda: stored_layers(folder / "state") == LAYERS)
        assert box.stop() == 0


def stored_layers(state):
    with suppress(FlawboxError):  # while the box is still making its tables
        return len([*History(state).each_layer("job17")])
