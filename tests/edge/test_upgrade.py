"""What release 0.1.0 (commit 0e2e193) stored opens whole.

format_1.zip holds two boxes that it ran in /srv/flawbox: one for boards, with a calibration, two
products and adjustments, and one for layers, with CAD, a registration and alarms.
"""

import os
import re
import sqlite3
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import flawbox as api
from edge.imaging.images import decode_image
from edge.simulator.board import render_board
from edge.simulator.layer import SimulatedBuild
from tests.edge.box.rig import alarms, drop, results, running_box, wait_for
from tests.toy_bundles import board_image, layer_image


@pytest.fixture
def released(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
        archive.extractall(tmp_path)
    for file in tmp_path.glob("*/state/results.sqlite"):
        with closing(sqlite3.connect(file)) as store, store:
            assert store.execute("PRAGMA user_version").fetchone() == (1,)
            for (path,) in store.execute("SELECT path FROM files").fetchall():
                moved = path.replace(b"/srv/flawbox", os.fsencode(tmp_path))
                store.execute("UPDATE files SET path = ? WHERE path = ?", (moved, path))
    return tmp_path


def upgraded(folder):
    """The box on its own settings, but for the ports."""
    return running_box(folder, re.split(r"\[box\]", (folder / "box.toml").read_text())[0])


def test_a_board_box_goes_on_with_its_history_products_and_settings(released):
    with upgraded(released / "boards") as box:
        spots = [(8, 8, 16, 16), (52, 52, 8, 8)]  # the second lies in its ignore region
        drop(released / "boards/incoming/new.png", board_image(64, 64, spots))
        good, bad, tiny, new = results(box, 4)
        assert [r.verdict for r in (good, bad, tiny)] == ["pass", "fail", "error"]
        assert decode_image(box.history.mask_png(bad.id), "").sum() == bad.defects[0].area == 256
        assert box.picture(bad.id).shape == (64, 64)
        assert [entry.name for entry in box.models.products()] == ["ash", "oak"]
    for kept in ("epoch", "model", "threshold", "defects"):
        assert getattr(new, kept) == getattr(bad, kept)
    assert (new.threshold, bool(new.defects[0].area_mm2)) == (0.5, True)


def test_a_printer_box_goes_on_within_its_build(released, flawbox):
    folder = released / "layers"
    page = folder / flawbox("report", "box.toml", cwd=folder).stdout.strip()  # before any migration
    assert "gear" in page.read_text(encoding="utf-8")
    with upgraded(folder) as box:
        for phase in ("fusion", "spread"):
            image = layer_image(64, 64, [("debris", 10, 20, 20, 20)])
            drop(folder / f"incoming/job/{phase}/4.png", image)
        stored = results(box, 4)
        wait_for(lambda: "part damage on part gear in layers 1 to 4" in str(alarms(box)))
        assert box.history.find(build="job")[::-1] == stored
    assert [(r.layer, r.totals["part_damage"].parts) for r in stored] == [
        (layer, {"gear": 400}) for layer in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("task", ["board", "layer"])
def test_a_trained_bundle_passes_its_proof_and_finds_defects(tmp_path, task):
    show = ["git", "show", f"0e2e193:edge/demo_bundles/{task}.flawbox"]
    done = subprocess.run(show, capture_output=True, cwd=Path(__file__).parent, check=False)
    if done.returncode:
        pytest.skip("this checkout has no history")
    (tmp_path / "old.flawbox").write_bytes(done.stdout)
    with api.load(tmp_path / "old.flawbox", variant="float32") as model:
        if task == "board":
            board = render_board(np.random.default_rng(1), (1228, 921), ["scratch"])
            found, truth = model.inspect(board.image).mask > 0, board.mask > 0
            assert (found & truth).any()
        else:
            layer = SimulatedBuild(1, (640, 480)).layer(5)
            assert model.inspect(fusion=layer.fusion, spread=layer.spread).mask.any()
