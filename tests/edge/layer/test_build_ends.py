"""The verdicts of a print's parts go out when it ends."""

import json
import os
import shutil

import pytest

from edge.tools.report.from_store import stored_builds
from edge.tools.report.writing import write_reports
from tests.edge.box.plc import FAIL, Plc
from tests.edge.box.rig import FOLDER, Mosquitto, Subscriber, results, running_box, wait_for
from tests.edge.layer.printer import DAMAGE, SETTINGS, two_part_printer
from tests.toy_bundles import layer_bundle


@pytest.fixture
def printer(tmp_path, monkeypatch):
    monkeypatch.setattr("edge.box.build_ends._SETTLE_S", 0)
    return two_part_printer(tmp_path)


def by_part(message):
    return message["ended_by"], [part["verdict"] for part in message["parts"]]


def test_the_last_layer_ends_a_print_and_its_verdict_outlasts_an_outage(tmp_path, printer):
    plc = Plc()
    settings = FOLDER + SETTINGS + plc.section + '[archive]\npath = "."'
    with running_box(tmp_path, settings, bundle=layer_bundle) as box:
        printer(1)
        printer(2, DAMAGE)
        results(box, 2)
        assert not box.last_build
        printer(3)
        wait_for(lambda: list(plc.read(126, 4).values()) == [1, FAIL, 1, 0])
        archived = wait_for(lambda: [f.read_text() for f in tmp_path.glob("line1/*/builds.jsonl")])
    with Mosquitto(tmp_path / "broker") as broker, Subscriber(broker.port) as scada:
        for _ in range(2):
            with running_box(tmp_path, settings, bundle=layer_bundle, broker=broker) as box:
                wait_for(lambda: box.feed("builds/mqtt").place == 1)
        (message,) = scada.json("build", 1)
    assert by_part(message) == ("last_layer", ["fail", "pass"])
    assert (message["build"], message["seq"]) == ("job", 3) and len(archived) == 1
    assert json.loads(next(tmp_path.glob("line1/*/builds.jsonl")).read_text()) == message
    topics = [one.topic.rpartition("/")[2] for one in scada.messages]
    assert topics[: topics.index("build")].count("result") == 3


def test_a_print_that_is_ended_early_passes_no_part_until_its_layers_come(tmp_path, printer):
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Subscriber(broker.port) as scada,
        running_box(tmp_path, FOLDER + SETTINGS, bundle=layer_bundle, broker=broker) as box,
    ):
        printer(1)
        printer(2)
        scada.json("result", 2)
        scada.send("cmd/end_build")
        assert by_part(scada.json("build", 1)[0]) == ("command", ["error", "error"])
        printer(3)
        assert by_part(scada.json("build", 2)[1]) == ("last_layer", ["pass", "pass"])
        assert box.last_build.number == 2


def test_a_pass_is_taken_back_when_the_print_goes_on_above_its_cad(tmp_path, printer):
    with running_box(tmp_path, FOLDER + SETTINGS, bundle=layer_bundle) as box:
        for layer in (1, 2, 3):
            printer(layer)
        assert wait_for(lambda: box.last_build).verdict == "pass"
        printer(4)
        wait_for(lambda: box.last_build.number == 2)
        assert by_part(box.last_build.model_dump()) == ("last_layer", ["error", "error"])


def test_a_pass_is_taken_back_when_a_later_image_shows_a_defect(tmp_path, printer):
    shutil.copy(tmp_path / "cad/3.png", tmp_path / "cad/4.png")
    with running_box(tmp_path, FOLDER + SETTINGS, bundle=layer_bundle) as box:
        for layer in (1, 2, 3, 4):
            printer(layer)
        assert wait_for(lambda: box.last_build).verdict == "pass"
        printer(4, DAMAGE, seed=5)
        wait_for(lambda: box.last_build.verdict == "fail")


@pytest.fixture
def six_layers(tmp_path, printer):
    for layer in (4, 5, 6):
        shutil.copy(tmp_path / "cad/3.png", tmp_path / f"cad/{layer}.png")
    return FOLDER + SETTINGS + "[pairing]\ngap_s = 0.1"


def test_a_reprint_whose_start_was_lost_completes_no_part(tmp_path, printer, six_layers):
    with running_box(tmp_path, six_layers, bundle=layer_bundle) as box:
        for count, layer in enumerate((1, 2, 3, 4, 5, 5, 6), 1):
            printer(layer, seed=count)
            wait_for(lambda n=count: sum(r.verdict == "pass" for r in box.history.find()) == n)
        ended = wait_for(lambda: box.last_build)
        assert box.history.find(1)[0].written_at
    assert by_part(ended.model_dump()) == ("last_layer", ["error", "error"])
    assert "may be of another print in layers 1 to 4" in ended.parts[0].reason


def test_a_pass_is_taken_back_when_a_late_layer_is_followed_by_repeats(
    tmp_path, printer, six_layers
):
    with running_box(tmp_path, six_layers, bundle=layer_bundle) as box:
        for layer in (1, 2, 3, 5, 6):
            printer(layer)
        assert wait_for(lambda: box.last_build).verdict == "error"
        printer(4)
        wait_for(lambda: box.last_build.verdict == "pass")
        printer(5, seed=9)
        wait_for(lambda: box.last_build.verdict == "error")


def test_a_print_without_an_inspected_layer_replaces_the_last_ones_pass(tmp_path, printer):
    settings = FOLDER + SETTINGS + "[pairing]\ndeadline_s = 1\n[health]\nbuild_silence_s = 0.1"
    with running_box(tmp_path, settings, bundle=layer_bundle) as box:
        for layer in (1, 2, 3):
            printer(layer)
        wait_for(lambda: box.last_build and box.last_build.verdict == "pass")
        shutil.copytree(tmp_path / "incoming/job/fusion", tmp_path / "incoming/next/fusion")
        wait_for(lambda: (box.last_build.build, box.last_build.verdict) == ("next", "error"))


def test_layers_long_after_an_end_complete_no_part_on_the_box_or_in_its_report(tmp_path, printer):
    printer(1)
    for file in tmp_path.glob("incoming/job/*/1.png"):
        os.utime(file, (0, file.stat().st_mtime - 1800))
    with running_box(tmp_path, FOLDER + SETTINGS, bundle=layer_bundle) as box:
        results(box, 1)
        box.end_build()
        wait_for(lambda: box.last_build)
        printer(2)
        printer(3)
        wait_for(lambda: box.last_build.seq == 3)
        assert by_part(box.last_build.model_dump()) == ("last_layer", ["error", "error"])
        write_reports(stored_builds(box.config.box.state_dir, [], None), tmp_path, None)
    assert json.loads((tmp_path / "job.parts.json").read_text())["verdict"] == "error"


def test_a_long_silence_ends_a_print(tmp_path, printer):
    settings = FOLDER + SETTINGS + "[health]\nbuild_silence_s = 0.1"
    with running_box(tmp_path, settings, bundle=layer_bundle) as box:
        printer(1, DAMAGE)
        ended = wait_for(lambda: box.last_build)
    assert by_part(ended.model_dump()) == ("silence", ["fail", "error"])


def test_a_damaged_database_costs_a_print_neither_its_layers_nor_its_verdict(tmp_path, printer):
    def damage():
        epoch, box._core.outbox.database.damaged = box.status().epoch, True
        wait_for(lambda: box.status().epoch not in (epoch, None))

    settings = FOLDER + SETTINGS + '[archive]\npath = "share"'
    with (
        Mosquitto(tmp_path / "broker") as broker,
        running_box(tmp_path, settings, bundle=layer_bundle, broker=broker) as box,
    ):
        printer(1)
        printer(2, DAMAGE)
        wait_for(lambda: box.feed("mqtt").place == 2)
        box.feed("archive").move(box.status().epoch, 2)
        damage()
        printer(3)
        wait_for(lambda: box.feed("builds/mqtt").place == 1)
        damage()
        (tmp_path / "share").mkdir()
        wait_for(lambda: box.feed("builds/archive").place == 1)
        assert not box.ended_builds.open_prints()
    archived = json.loads(next(tmp_path.glob("share/line1/*/builds.jsonl")).read_text())
    assert by_part(archived) == ("last_layer", ["fail", "pass"])
