"""The line chooses the product, and a part is judged by that product or not at all."""

import threading
import time

import pytest

from edge.base.messages import TriggerCommand
from edge.box import running
from edge.box.feeder import Feeder
from edge.box.watcher import Watcher
from edge.outputs.mqtt.commands import CommandGate
from tests.edge.box.rig import CAMERA, FOLDER, drop, inspected, results, running_box, wait_for
from tests.toy_bundles import board_bundle, board_image

LEVELS = {"oak": 1.5, "walnut": 2.5, "ash": 3.5, "elm": 4.5, "fir": 5.5}
RULES = '[[products]]\npart_id = "^W-"\nproduct = "walnut"\n'


def install_all(box):
    for name, level in LEVELS.items():
        box.models.install(board_bundle(level, name=name), select=False)


def test_each_trigger_is_judged_by_its_own_product_and_few_models_stay_loaded(tmp_path, camera):
    with running_box(tmp_path, CAMERA) as box:
        install_all(box)
        wanted = [*LEVELS, "oak", None, "ELM"]
        ids = [box.trigger(TriggerCommand(product=name)) for name in wanted]
        by_id = {result.id: result for result in results(box, len(ids))}
        assert [by_id[one].product for one in ids] == [*LEVELS, "oak", "oak", "elm"]
        assert all(result.threshold == LEVELS[result.product] for result in by_id.values())
        wait_for(lambda: len(box._core.keeper._loaded) <= 3)
    with running_box(tmp_path, CAMERA) as box:
        assert inspected(box).product == "elm"


def test_an_unknown_product_is_an_error_and_so_is_each_part_until_a_good_choice(tmp_path, camera):
    with running_box(tmp_path, CAMERA) as box:
        result = inspected(box, TriggerCommand(product="teak"))
        assert (result.reason, result.product) == (
            "unknown product: 'teak' is not installed",
            "teak",
        )
        assert (box.status().product, box.status().ready) == ("toy-board", True)
        assert inspected(box).reason_code == "unknown_product"
        assert inspected(box, TriggerCommand(product="toy-board")).verdict == "pass"
        assert inspected(box).verdict == "pass"


def test_the_frame_is_taken_while_the_model_still_loads(tmp_path, camera, monkeypatch):
    loaded, load = threading.Event(), running.load_model
    with running_box(tmp_path, CAMERA) as box:
        install_all(box)
        monkeypatch.setattr(
            running, "load_model", lambda *a, **k: loaded.wait(60) and load(*a, **k)
        )
        monkeypatch.setattr("edge.box.models._USUAL_LOAD_S", 60)
        assert box.select("Walnut") == "walnut"
        box.trigger()
        wait_for(lambda: camera.exposures)
        loaded.set()
        assert results(box, 1)[0].threshold == 2.5


@pytest.mark.parametrize("source", [CAMERA, FOLDER])
def test_a_rule_on_the_part_id_chooses(tmp_path, camera, source):
    with running_box(tmp_path, source + RULES) as box:
        install_all(box)
        for count, part in enumerate(["w-1", "X-2"], 1):
            if source == CAMERA:
                box.trigger(TriggerCommand(part_id=part))
            else:
                drop(tmp_path / f"incoming/{part}.png", board_image())
            stored = results(box, count)
    assert [(r.threshold, r.reason_code) for r in stored] == [
        (2.5, None),
        (None, "unknown_product"),
    ]


def test_the_exposure_can_be_delayed(tmp_path, camera):
    with running_box(tmp_path, CAMERA + "[triggers]\ndelay_s = 0.3\ndeadline_s = 50") as box:
        before = time.monotonic_ns()
        inspected(box)
    assert camera.exposures[0].not_before_ns >= before + 0.3e9


@pytest.mark.parametrize("chosen_meanwhile", [None, "elm"])
def test_a_choice_outlasts_a_crash_before_the_catalogue_has_it(
    tmp_path, camera, monkeypatch, chosen_meanwhile
):
    with monkeypatch.context() as patch, running_box(tmp_path, CAMERA) as box:
        install_all(box)
        patch.setattr("edge.box.products.Products.save", lambda self: None)
        box.select("oak")
        inspected(box, TriggerCommand(product="walnut"))
    if chosen_meanwhile:
        box.models.choose(chosen_meanwhile)
    with running_box(tmp_path, CAMERA) as box:
        assert inspected(box).product == (chosen_meanwhile or "walnut")


@pytest.mark.parametrize(
    ("payload", "is_redelivered", "next_part"),
    [
        (b'{"Product": "walnut"}', False, ("walnut", "pass")),
        (b'{"product": "walnut", "layer": "top"}', False, (None, "error")),
        (b'{"product": "teak", "part_id": [1]}', False, (None, "error")),
        (b'{"product": "walnut"}', True, (None, "error")),
        (b'{"product": "toy-board"}', True, ("toy-board", "pass")),
    ],
)
def test_once_a_trigger_has_named_another_product_the_old_one_judges_no_part(
    tmp_path, camera, payload, is_redelivered, next_part
):
    with running_box(tmp_path, CAMERA) as box:
        box.models.install(board_bundle(2.5, name="walnut"), select=False)
        gate = CommandGate(box, "test")
        gate.start()
        gate.trigger(payload, is_redelivered)
        gate.stop()
        results(box, 1)
        result = inspected(box)
    assert (result.product, result.verdict) == next_part


def test_waiting_files_keep_their_product_over_a_restart(tmp_path, monkeypatch):
    def arrives(name, seed):
        time.sleep(0.02)  # files of one clock tick cannot be told apart
        drop(tmp_path / "incoming" / f"{name}.png", board_image(seed=seed))

    with monkeypatch.context() as patch:
        patch.setattr(Feeder, "run", lambda self: None)  # so that nothing gets its turn
        with running_box(tmp_path) as box:
            install_all(box)
            for count, product in enumerate(["oak", "walnut", "oak"], 1):
                box.select(product)
                arrives(f"{product}{count}", count)
                wait_for(lambda n=count: len(box._core.feeder._from_files) == n)
            box.select("ash")
    arrives("ash4", 4)
    with running_box(tmp_path) as box:
        found = results(box, 4)
    assert [r.product for r in found] == ["oak", "walnut", "oak", "ash"]
    assert all(r.part_id.startswith(r.product) and r.threshold == LEVELS[r.product] for r in found)


@pytest.mark.parametrize("by_command", [False, True])
def test_a_file_that_is_found_only_after_a_change_of_product_keeps_the_old_one(
    tmp_path, monkeypatch, by_command
):
    turn, looks, look = threading.Lock(), [], Watcher._look

    def held_look(self):
        with turn:
            looks.append(found := look(self))
        return found

    monkeypatch.setattr(Watcher, "_look", held_look)
    monkeypatch.setattr("edge.box.models._USUAL_LOAD_S", 60)
    with running_box(tmp_path) as box:
        install_all(box)
        box.select("oak")
        wait_for(lambda: box.models.selected().name == "oak")
        looks.clear()
        wait_for(lambda: looks)
        with turn:
            drop(tmp_path / "incoming/before.png", board_image(seed=1))
            time.sleep(0.03)
            (box.models.choose if by_command else box.select)("walnut")
            drop(tmp_path / "incoming/after.png", board_image(seed=2))
        assert {r.part_id: r.product for r in results(box, 2)} == {
            "before": "oak",
            "after": "walnut",
        }
