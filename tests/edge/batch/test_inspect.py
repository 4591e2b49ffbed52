import json
import os

import numpy as np
import pytest

from edge.bundle.archive import save_bundle
from edge.imaging.images import read_image, write_image
from edge.tasks.board.stored_files import find_boards
from edge.tasks.layer.stored_files import find_layers
from edge.tasks.pairing import PairingSettings
from edge.tools.batch.pictures import output_names
from edge.tools.batch.running import inspect_parts
from edge.tools.batch.session import adjustments_from, opened
from tests.layer_files import write_build, write_registration
from tests.toy_bundles import board_bundle, board_image, layer_bundle

DEBRIS = [("debris", 10, 20, 30, 10)]
EOS = "SI02_{:05}_000_040_After{}.jpg"


@pytest.fixture
def inspect(flawbox, tmp_path):
    def run(bundle, *arguments):
        save_bundle(bundle, tmp_path / "model.flawbox")
        done = flawbox("inspect", "model.flawbox", *arguments, "--json", cwd=tmp_path)
        return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]

    return run


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def layers(paths, inputs=("fusion", "spread"), pattern="folders"):
    jobs = find_layers(paths, inputs, PairingSettings(pattern=pattern))
    return [str(job.problem or "") or (job.build, job.layer, len(job.images)) for job in jobs]


def test_boards_give_a_line_each_and_the_worst_exit_code(inspect, tmp_path):
    write_image(tmp_path / "in/good.png", board_image())
    assert inspect(board_bundle(), "in")[0] == 0
    write_image(tmp_path / "in/Träger 2.PNG", board_image(spots=[(40, 40, 20, 20)]))
    assert inspect(board_bundle(), "in")[0] == 1
    touch(tmp_path, "in/Thumbs.db", "in/._good.png", "in/broken.jpg", "empty/notes.txt")
    code, results = inspect(board_bundle(), "in", "gone.png", "empty", "--out", "out")
    assert code == 2
    assert [(result["part_id"], result["verdict"]) for result in results] == [
        ("broken", "error"),
        ("good", "pass"),
        ("Träger 2", "fail"),
        ("gone", "error"),
        ("empty", "error"),
    ]
    assert results[0]["reason"].startswith("in/broken.jpg: not a readable")
    assert read_image(tmp_path / "out/Träger 2.mask.png").sum() == 400
    assert read_image(tmp_path / "out/good.overlay.jpg").shape[:2] == (240, 320)
    assert read_image(tmp_path / "out/good.heat.jpg").shape == (240, 320, 3)


def test_a_name_that_is_not_utf8_still_gives_json(inspect, tmp_path):
    write_image(tmp_path / "in" / os.fsdecode(b"Tr\xe4ger.png"), board_image())
    assert inspect(board_bundle(), "in")[1][0]["part_id"] == "Tr\ufffdger"


def test_small_defects_can_be_let_pass(inspect, tmp_path):
    write_image(tmp_path / "a.png", board_image(spots=[(40, 40, 20, 20)]))
    assert inspect(board_bundle(), "a.png", "--mm-per-pixel", 0.1, "--min-defect-mm", 3)[0] == 0


def test_a_build_is_inspected_in_layer_order_with_its_cad(inspect, tmp_path):
    fused = ("part", 0, 0, 320, 240)
    build = write_build(tmp_path / "job", {10: [fused, *DEBRIS], 9: [fused], 11: []})
    (build / "spread/11.png").unlink()
    write_registration(build / "registration.json")
    for layer in (9, 10):
        write_image(build / f"cad/{layer}.png", np.full((240, 320), 7, np.uint8))
    touch(tmp_path, "out/11.mask.png")
    code, results = inspect(layer_bundle(), "job", "--cad", "{build}/cad", "--out", "out")
    assert code == 2
    assert [(r["build"], r["layer"], r["verdict"]) for r in results] == [
        ("job", 9, "pass"),
        ("job", 10, "fail"),
        ("job", 11, "error"),
    ]
    assert "has no spread image" in results[2]["reason"]
    damage = results[1]["totals"]["part_damage"]
    assert damage["parts"] == {"7": 300}
    assert (read_image(tmp_path / "out/10.mask.png") == damage["mask_value"]).sum() == 300
    assert not (tmp_path / "out/11.mask.png").exists()


def test_layers_that_are_inspected_at_once_each_get_their_own_builds_cad(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.tools.batch.running.usable_cores", lambda: 4)
    save_bundle(layer_bundle(), model := tmp_path / "model.flawbox")
    for first in (10, 20, 30):
        build = write_build(tmp_path / f"jobs/{first}", {layer: [] for layer in range(1, 7)})
        write_registration(build / "registration.json")
        for layer in range(1, 7):
            write_image(build / f"cad/{layer}.png", np.full((240, 320), first + layer, np.uint8))
    own_cad = adjustments_from(tmp_path / "jobs/{build}/cad", None)
    with opened(str(model), [tmp_path / "jobs"], own_cad, None, PairingSettings()) as session:
        seen = [list(result.cad.parts) for result in inspect_parts(*session)]
    assert seen == [[str(first + layer)] for first in (10, 20, 30) for layer in range(1, 7)]


def test_no_two_inputs_share_an_output(tmp_path):
    files = touch(tmp_path, "a/1.png", "a/1.jpg", "a/1-2.png", "b/1.png")
    names = output_names(find_boards(files, {}, PairingSettings()))
    assert list(map(str, names)) == ["a/1", "a/1-3", "a/1-2", "b/1"]


def test_builds_are_found_below_a_folder_and_from_one_of_their_files(tmp_path):
    files = touch(tmp_path, "t/b/Fusion/f2.png", "t/b/Spread/s2.tif", "t/b/labels/2.png")
    assert layers([tmp_path]) == layers(files[:1]) == layers(files[:2]) == [("b", 2, 2)]
    assert layers([tmp_path], ["fusion"]) == layers([files[0].parent], ["fusion"]) == [("b", 2, 1)]
    assert "takes only fusion" in layers(files[1:2], ["fusion"])[0]


def test_cameras_are_folders_of_a_build(tmp_path):
    touch(tmp_path, "b/top/fusion/1.png", "b/side/fusion/1.png", "b/top/fusion/2.png")
    first, second = layers([tmp_path], ["top/fusion", "side/fusion"])
    assert first == ("b", 1, 2)
    assert "has no side/fusion image" in second


def test_loose_files_pair_by_their_names(tmp_path):
    touch(tmp_path, *(EOS.format(n, word) for n in (10, 9) for word in ("Exposure", "Recoating")))
    assert (
        layers([tmp_path])
        == layers([tmp_path], pattern="eos")
        == [
            ("SI02", 9, 2),
            ("SI02", 10, 2),
        ]
    )
    assert layers([tmp_path], ["fusion"]) == [("SI02", 9, 1), ("SI02", 10, 1)]
    assert layers(touch(tmp_path / "x", "spread.png", "fusion.png")) == [("x", None, 2)]


def test_a_number_that_layers_share_is_no_layer_number(tmp_path):
    touch(tmp_path, "b/fusion/7_v2.png", "b/fusion/8_v2.png", "c/fusion/7_cam2.png")
    assert layers([tmp_path], ["fusion"]) == [("b", None, 1), ("b", None, 1), ("c", 7, 1)]


def test_a_stray_file_is_an_error_on_its_own(tmp_path):
    strays = ["snapshot_20270102", "snapshot_999"]
    touch(tmp_path, *(f"b/fusion/{name}.png" for name in ["1", "2", *strays]))
    found = layers([tmp_path], ["fusion"])
    assert found[2:] == [("b", 1, 1), ("b", 2, 1)]
    assert "snapshot_999.png: is named unlike" in found[0]
    assert "20270102 is too high" in found[1]


def test_folders_given_as_sides_make_one_result_for_each_board(inspect, tmp_path):
    for name in ("top/door1.png", "top/door2.png", "top/@eaDir/door1.png/thumb.jpg"):
        write_image(tmp_path / name, board_image())
    write_image(tmp_path / "low/DOOR1.jpg", board_image(spots=[(40, 40, 20, 20)]))
    sides = "--side", "top=top", "--side", "bottom=low", "--out", "out"
    broken, half = inspect(board_bundle(), *sides)[1]
    assert (broken["verdict"], [d["source"] for d in broken["defects"]]) == ("fail", ["bottom"])
    assert half["reason"] == "missing image: no bottom image of door2 came in time"
    masks = {path.name: read_image(path).any() for path in tmp_path.glob("out/*.mask.png")}
    assert masks == {"door1.top.mask.png": False, "door1.bottom.mask.png": True}


def test_pairs_are_never_guessed(tmp_path):
    assert all("does not say" in job for job in layers(touch(tmp_path, "a.png", "b.png")))
    touch(tmp_path, "b/fusion/1.png", "b/fusion/1.jpg", "b/spread/1.png")
    assert "claims the same layer" in layers([tmp_path / "b"])[0]


def test_names_survive_an_output_in_a_legacy_code_page(flawbox, inspect, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    write_image(tmp_path / "in/Доска.png", board_image())
    assert inspect(board_bundle(), "in")[1][0]["part_id"] == "Доска"
    assert flawbox("inspect", "model.flawbox", "in", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("rewritten", [1, 5, 11])
def test_a_reprint_within_the_hour_is_not_paired_with_the_last_print(tmp_path, rewritten):
    files = touch(tmp_path, *(f"b/{p}/{n}.png" for n in range(1, 7) for p in ("fusion", "spread")))
    for index, file in enumerate(files):
        os.utime(file, (0, 10 * index + 400 * (index < rewritten)))
    found = layers([tmp_path / "b"])
    assert "may be of an earlier print" in found.pop(rewritten // 2)
    assert all(isinstance(layer, tuple) for layer in found)


def test_a_reprint_that_stopped_between_layers_leaves_no_passing_part(flawbox, tmp_path):
    save_bundle(layer_bundle(), tmp_path / "m.flawbox")
    write_registration(tmp_path / "registration.json")
    write_build(tmp_path / "job", {n: [("part", 0, 0, 320, 240)] for n in (1, 2, 3)})
    for layer in (1, 2, 3):
        write_image(tmp_path / f"cad/{layer}.png", np.ones((240, 320), np.uint8))
    for file in sorted(tmp_path.glob("job/*/*3.png")):
        os.utime(file, (0, file.stat().st_mtime - 600))
    flawbox("report", "m.flawbox", "job", "--cad", "cad", "--out", "job.html", cwd=tmp_path)
    (part,) = json.loads((tmp_path / "job.parts.json").read_text("utf-8"))["parts"]
    assert part["verdict"] == "error" and "may be of another print" in part["reason"]


@pytest.mark.parametrize("first", [1, 5])
def test_a_file_managers_copy_is_an_error_and_leaves_the_layers_alone(tmp_path, first):
    numbers = range(first, first + 3)
    touch(tmp_path, *(f"b/{p}/{n:03}.png" for p in ("spread", "fusion") for n in numbers))
    touch(tmp_path, f"b/fusion/{first:03} (2).png")
    copy, *others = layers([tmp_path / "b"])
    assert "is named as a copy" in copy
    assert others == [("b", n, 2) for n in numbers]


def test_a_reprint_without_its_spread_images_is_not_taken_for_a_copy(tmp_path):
    files = touch(tmp_path, *(f"b/{p}/{n}.png" for p in ("spread", "fusion") for n in (1, 2, 3)))
    for index, file in enumerate(files):
        os.utime(file, (0, 30 * index + 9000 * (index > 2)))
    assert ["long after its partner" in one for one in layers([tmp_path / "b"])] == [True] * 3


def test_a_half_overwritten_layer_is_not_judged_with_the_last_prints_image(tmp_path):
    files = touch(tmp_path, *(f"b/{p}/{n}.png" for n in (1, 2, 3) for p in ("fusion", "spread")))
    for file in files[3:]:
        os.utime(file, (0, 0))
    first, second, third = layers([tmp_path / "b"])
    assert (first, third) == (("b", 1, 2), ("b", 3, 2))
    assert f"{files[2]} was written long after its partner" in second
    for file in files:  # as if one folder had been copied long after the other
        os.utime(file, None if file.parent.name == "fusion" else (0, 0))
    assert layers([tmp_path / "b"]) == [("b", n, 2) for n in (1, 2, 3)]
