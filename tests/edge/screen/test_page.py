"""The page in Chromium, by touch, at both sizes."""

import re
import signal
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from playwright.sync_api import expect

from edge.bundle.manifest import Input
from edge.errors import FlawboxError
from edge.images import decode_image
from edge.quality import learn_limits, measure
from edge.screen.pin import PIN_FILE
from tests.edge.daemon.rig import (
    SIMULATOR,
    daemon,
    drop,
    free_port,
    running_service,
    wait_for,
    write_config,
)
from tests.edge.screen.bench import PIN
from tests.toy_bundles import board_bundle, board_image, layer_bundle, layer_image

GOOD = board_image()
BAD = board_image(spots=[(40, 40, 24, 12)])
VERDICT = "main .verdict h1"

one_size = pytest.mark.parametrize("screen", ["800x480"], indirect=True)


def faint(grey):
    """The toy model scores it (200 - grey) / 100, against a threshold of 1."""
    image = board_image()
    image[100:120, 100:120] = grey
    return image


def test_scan_inspect_and_read_the_verdict(bench, screen):
    screen.open(bench.url)
    expect(screen[VERDICT]).to_have_text("Ready")
    screen.look("ready")

    hostile = "<img src=x onerror=alert(1)>"
    screen.scan(hostile)
    expect(screen["#part b"]).to_have_text(hostile)
    screen["#inspect"].tap()
    expect(screen[VERDICT]).to_have_text("PASS")
    expect(screen[".verdict footer b"]).to_have_text(hostile)
    expect(screen[".picture"]).to_be_visible()
    screen.look("pass")

    bench.view = BAD
    bench.shutter.clear()
    screen["#inspect"].tap()
    expect(screen[VERDICT]).to_have_text("Inspecting…")
    expect(screen[".picture"]).to_have_count(0)
    screen.look("busy")
    bench.shutter.set()
    expect(screen[VERDICT]).to_have_text("FAIL")
    expect(screen[".outline"]).to_have_text("12 × 6 mm")  # noqa: RUF001
    assert bench.box.current.part_id is None  # an id is used once
    expect(screen["#counts b"]).to_have_text([re.compile(r"\d\d:00"), "1", "1", "0"])
    screen.look("fail")

    screen.press("Deutsch")
    expect(screen[VERDICT]).to_have_text("SCHLECHT")
    screen.press("Fehlalarm")
    expect(screen[".verdict .tag"]).to_have_text("Fehlalarm")
    screen.look("fail-corrected-de")
    screen["#recent button"].last.tap()
    expect(screen["#review .verdict"]).to_contain_text("Früheres Ergebnis")
    expect(screen["#review .picture"]).to_be_visible()
    screen.look("review-de")
    screen.press("Schließen")

    screen["#part"].tap()
    for key in "B-7":
        screen.press(key)
    screen.look("keyboard")
    screen.press("OK")
    expect(screen["#part b"]).to_have_text("B-7")
    expect(screen[VERDICT]).to_have_text("Bereit")  # the verdict was the last part's


@one_size
def test_a_trigger_from_elsewhere_clears_the_verdict_and_the_scanned_id(bench, screen):
    screen.open(bench.url)
    screen.scan("A1")
    expect(screen["#part b"]).to_have_text("A1")
    bench.inspect(GOOD)
    expect(screen[VERDICT]).to_have_text("PASS")
    expect(screen["#part b"]).to_have_text("Scan or tap")
    bench.shutter.clear()
    bench.box.trigger()
    expect(screen[VERDICT]).to_have_text("Inspecting…")


@one_size
def test_a_scan_can_trigger_once_even_with_a_spare_enter(start, screen):
    bench = start(screen='inspect_on_scan = true\nlanguage = "de"')
    screen.open(bench.url)["#inspect"].tap()
    expect(screen[VERDICT]).to_have_text("GUT")
    screen.scan("A 1")
    screen.page.keyboard.press("Enter")
    expect(screen[".verdict footer b"]).to_have_text("A 1")
    assert bench.api("state")["triggers"] == 2


def test_a_tap_zooms_to_the_cameras_pixels(bench, screen):
    image = board_image(2400, 1600, [(1800, 400, 40, 20), (400, 1200, 16, 16)])
    bench.inspect(image)
    screen.open(bench.url)
    expect(screen[".outline"]).to_have_count(2)
    screen.tap_at(".stage", (0.77, 0.28))  # a glove lands near the defect, not on it
    expect(screen[".zoom-bar b"]).to_have_text("20 × 10 mm")  # noqa: RUF001
    detail = screen[".detail"]
    source, width = detail.evaluate("image => [image.getAttribute('src'), image.naturalWidth]")
    assert detail.bounding_box()["width"] == pytest.approx(width, abs=0.5)
    x, y = (int(re.search(rf"\b{axis}=(\d+)", source)[1]) for axis in "xy")
    shown = decode_image(bench.request(source)[2], "detail")
    assert np.array_equal(shown, image[y : y + shown.shape[0], x : x + shown.shape[1]])
    assert (shown == 10).sum() == 40 * 20
    screen.look("zoom")

    screen.drag(".viewer", (0.3, 0.3), (0.7, 0.3))
    expect(detail).not_to_have_attribute("src", source)
    screen.press("Next defect")
    expect(screen[".zoom-bar b"]).to_have_text("8 × 8 mm")  # noqa: RUF001
    screen.press("Whole picture")
    expect(detail).to_have_count(0)


def test_trouble_is_stated_in_plain_words(start, screen):
    limits = learn_limits([measure(GOOD)], expect_board=False)
    bench = start(bundle=board_bundle(inputs=[Input(name="image", channels=1, limits=limits)]))
    bench.inspect(GOOD // 8)
    screen.open(bench.url)
    expect(screen[VERDICT]).to_have_text("ERROR")
    expect(screen[".verdict p"]).to_have_text("The picture is too dark. Check the light.")
    screen.look("error")

    bench.box.context.alarms.set("broker/test", "broker.example:1883: connection refused")
    bench.box.context.alarms.set("disk/test", "only 120 MB are free")
    expect(screen["#health"]).to_have_text("2 alarms")
    expect(screen["#trouble b"]).to_have_text("The disk is nearly full")
    screen.press("Acknowledge")
    expect(screen["#trouble b"]).to_have_text("Results are not reaching the plant")
    screen.press("Deutsch")
    screen.look("trouble-de")
    screen["#health"].tap()
    expect(screen[".alarms .alarm"]).to_have_count(2)
    screen.look("alarms-de")
    screen.press("Schließen")

    bench.view = FlawboxError("the cable is out")
    screen["#inspect"].tap()
    expect(screen[".verdict p"]).to_have_text("Die Kamera lieferte kein Bild.")


def test_a_watched_folder_needs_no_inspect_button(screen, tmp_path):
    specks = [(x, 40 + x % 200, 12, 12) for x in range(0, 1600, 70)]
    drop(tmp_path / "incoming/strip.png", board_image(1600, 300, specks))
    with running_service(tmp_path) as service:
        screen.open(service.screen_url)
        expect(screen[".outline"]).to_have_count(len(specks))
        expect(screen["#trouble b"]).to_have_text("Results are not reaching the plant")
        expect(screen["#inspect"]).to_have_count(0)
        screen.look("folder")
        drop(tmp_path / "incoming/tiny.png", board_image(4, 4))
        expect(screen[VERDICT]).to_have_text("ERROR")
        screen["#recent button"].first.tap()
        expect(screen["#review .cause"]).to_contain_text("wrong geometry")
        screen.look("review-error")


def test_a_lost_box_greys_the_screen_and_its_pass_does_not_return(bench, screen):
    bench.inspect(GOOD)
    screen.open(bench.url)
    expect(screen[VERDICT]).to_have_text("PASS")
    bench.stop()
    expect(screen["#lost"]).to_contain_text("No connection")
    expect(screen[VERDICT]).to_have_count(0)
    screen.look("lost")
    bench.start()
    expect(screen[VERDICT]).to_have_text("Ready")
    expect(screen["#lost"]).to_have_count(0)


@one_size
def test_a_silent_box_counts_as_lost_within_three_seconds(bench, screen):
    bench.inspect(GOOD)
    screen.page.clock.install()
    screen.open(bench.url)
    expect(screen[VERDICT]).to_have_text("PASS")
    unanswered = []
    screen.page.clock.pause_at(screen.page.evaluate("Date.now() / 1000 + 1"))
    with screen.page.expect_request(lambda _: True):
        screen.page.route("**/api/state?*", lambda route: unanswered.append(route))
    expect(screen["#lost"]).to_have_count(0)
    screen.page.clock.run_for(2900)
    expect(screen["#lost"]).to_be_visible()


@one_size
def test_a_press_that_reaches_a_frozen_box_late_inspects_nothing(screen, tmp_path):
    toml = f"{SIMULATOR}[triggers]\ndeadline_s = 0.5\n[screen]\nport = {(port := free_port())}\n"
    with daemon(write_config(tmp_path, toml)) as box:
        wait_for(lambda: "is ready" in box.log.read_text())
        screen.open(f"http://127.0.0.1:{port}/").scan("A1")
        box.process.send_signal(signal.SIGSTOP)
        screen["#inspect"].dispatch_event("click")
        expect(screen["#lost"]).to_be_visible()
        box.process.send_signal(signal.SIGCONT)
        expect(screen[".verdict footer b"]).to_have_text("A1")
        expect(screen[".verdict p"]).to_contain_text("too late")


def test_history_is_searched_by_scanning_and_exported(bench, screen):
    for number, image in enumerate([GOOD, BAD, GOOD, BAD, GOOD, GOOD]):
        bench.inspect(image, part_id=f"{'AB'[number % 2]}-{number}")
    screen.open(bench.url).go("history")
    expect(screen[".result"]).to_have_count(6)
    screen[".result"].first.tap()
    screen.press("Missed defect")
    expect(screen["#review .tag"]).to_be_visible()
    screen.press("Close")
    expect(screen[".result .tag"]).to_have_text("Missed defect")
    screen.look("history")
    screen.scan("b-")
    expect(screen[".result b"]).to_have_text(["B-5", "B-3", "B-1"])
    with screen.page.expect_download() as download:
        screen["#csv"].tap()
    rows = [line.split(",")[2:5] for line in Path(download.value.path()).read_text().splitlines()]
    assert rows[1:] == [["B-5", "pass", "missed"], ["B-3", "fail", ""], ["B-1", "fail", ""]]
    screen.press("Deutsch")
    screen["#verdict-filter [value=error]"].tap()
    expect(screen["#results"]).to_have_text("Keine Ergebnisse")
    screen.look("history-empty-de")


def test_a_box_without_a_model_collects_boards(start, screen):
    bench = start(bundle=None)
    screen.open(bench.url)
    expect(screen[VERDICT]).to_have_text("Collecting")
    screen.look("no-model")
    for count in (1, 2):
        screen.press("Collect")
        expect(screen["#recent button"]).to_have_count(count)
    expect(screen[VERDICT]).to_have_text("Collected")
    screen.look("collected")
    screen.press("Do not keep")
    expect(screen[".verdict p"]).to_contain_text("Not kept")
    screen.go("teach")
    expect(screen["#collected b"]).to_have_text("1")
    screen.look("teach-no-model")
    with screen.page.expect_download() as download:
        screen["#download"].tap()
    frame, _ = zipfile.ZipFile(download.value.path()).namelist()
    assert frame == f"train/good/{bench.box.history.find()[-1].id}.png"

    screen.press("Delete these pictures")
    screen.look("confirm")
    screen.press("Delete")
    screen.enter_pin(PIN)
    expect(screen["#collected b"]).to_have_text("0")


def test_products_are_chosen_and_collected(bench, screen):
    bench.box.models.install(board_bundle(level=3, name="Beech 22"), select=False)
    screen.open(bench.url)["#product"].tap()
    screen.look("products")
    screen.press("Beech 22")
    expect(screen["#product-name"]).to_have_text("Beech 22")
    assert bench.inspect(BAD).verdict == "pass"
    screen.go("teach")
    screen.press("Deutsch")
    screen.look("teach-de")
    screen.press("Sammeln starten")
    expect(screen[VERDICT]).to_have_text("Sammeln")
    screen["#inspect"].tap()
    expect(screen[VERDICT]).to_have_text("Gesammelt")
    screen.go("teach")
    expect(screen["#collected b"]).to_have_text("1")
    screen.press("Sammeln beenden")
    expect(screen["#health"]).to_have_text("Bereit")


def test_the_installer_tunes_the_box(bench, screen):
    bench.box.models.install(board_bundle(name="Oak 19", mm_per_pixel=0.25))
    older = bench.box.models.previous().id
    wait_for(lambda: bench.box.status().model != older)
    for number, image in enumerate([GOOD, faint(104), faint(130), faint(80), BAD]):
        bench.inspect(image, part_id=f"A-{number}")
    screen.open(bench.url).go("setup")
    screen.enter_pin("0000")
    expect(screen[".pin .problem"]).to_have_text("Wrong PIN")
    screen.look("pin")
    screen.enter_pin(PIN)
    expect(screen["#brightness b"]).to_have_text("208")
    screen.look("camera")
    bench.view = GOOD // 8
    expect(screen["#brightness.poor b"]).to_have_text("26")

    screen.press("Sensitivity")
    expect(screen["#flips-title"]).to_have_text("0 of the last 5 verdicts would change")
    screen.press("More sensitive")
    expect(screen["#flips .stack"]).to_have_text(["A-1Would fail"])
    screen.look("sensitivity")
    screen.press("Save")
    expect(screen["#sensitivity-save"]).to_be_disabled()

    screen.press("Ignore")
    expect(screen[".picture"]).to_be_visible()
    screen.drag(".stage", (0.3, 0.3), (0.05, 0.1))
    screen.drag(".stage", (0.6, 0.6), (0.9, 0.9))
    expect(screen["#region-count b"]).to_have_text("2")
    screen.look("regions")
    screen.tap_at(".stage", (0.7, 0.7))
    screen.press("Save")
    expect(screen["#regions-save"]).to_be_disabled()

    screen.press("Model")
    screen.press("Roll back")
    screen.press("Roll back")
    expect(screen[".change span"]).to_have_text(
        [re.compile("Rolled back"), re.compile("0 → 1"), re.compile("1.00 → 1.05")]
    )
    screen.press("Deutsch")
    expect(screen["#changes"]).to_contain_text("1,00 → 1,05")
    screen.look("model-de")
    screen.go("operator")
    screen.go("setup")
    expect(screen[".pin"]).to_be_visible()

    bench.restart()
    results = [bench.inspect(image) for image in (BAD, faint(104), faint(130))]
    assert [result.verdict for result in results] == ["pass", "fail", "pass"]
    assert results[0].model == older
    assert len(bench.api("setup/model", token=bench.api("unlock", {"pin": PIN}))["changes"]) == 3


@one_size
def test_setup_says_how_to_set_a_pin(bench, screen):
    (bench.state_dir / PIN_FILE).unlink()
    screen.open(bench.url).go("setup")
    expect(screen["dialog code"]).to_contain_text("flawbox pin")
    screen.look("no-pin")


def test_the_printer_view_follows_a_build(start, screen):
    bench = start(bundle=layer_bundle(inputs=["fusion"]), tables="[adjust]\nmm_per_pixel = 0.5")
    screen.open(bench.url)
    expect(screen[".verdict p"]).to_have_text("Waiting for the next layer")
    screen.look("printer-waiting")
    bench.inspect(layer_image(), build="earlier", layer=1)
    for layer, side in enumerate([0, 4, 0, 10, 12, 20], 1):
        patches = [("part", 100, 80, 90, 70), ("debris", 20, 20, side, side)]
        bench.inspect(layer_image(patches=patches), build="job 7", layer=layer)
    expect(screen[".verdict footer b"]).to_have_text("Layer 6")
    expect(screen[VERDICT]).to_have_text("FAIL")
    expect(screen["#legend > span"]).to_have_text(["Part", "Debris100"])
    assert len(screen["#chart polyline"].get_attribute("points").split()) == 6
    expect(screen["#trouble"]).to_contain_text("Debris")
    expect(screen[".picture"]).to_be_visible()
    screen.look("printer")
    screen.press("Acknowledge")
    expect(screen["#trouble"]).to_have_count(0)
    assert [alarm.acknowledged for alarm in bench.box.status().alarms] == [True]

    screen.drag("#layer", (0.95, 0.5), (0.24, 0.5))
    expect(screen[".verdict.earlier footer b"]).to_have_text("Layer 2")
    bench.inspect(layer_image(), build="job 7", layer=7)
    screen.press("Next layer")
    expect(screen[".verdict.earlier footer b"]).to_have_text("Layer 3")
    screen.press("Deutsch")
    screen.look("printer-earlier-de")
    screen.press("job 7")
    screen.press("earlier")
    expect(screen[".verdict.earlier footer b"]).to_have_text("Schicht 1")
    screen.press("Aktuell")
    expect(screen[".verdict:not(.earlier) footer b"]).to_have_text("Schicht 7")


@one_size
def test_another_website_cannot_trigger_read_or_frame_the_box(bench, screen):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{bench.url}"></iframe>'.encode())

    result = bench.inspect(GOOD)
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as site:
        Thread(target=site.serve_forever).start()
        try:
            screen.page.goto(f"http://127.0.0.1:{site.server_port}/")
        finally:
            site.shutdown()
    picture_loaded = screen.page.evaluate(
        """async ([url, id]) => {
          const post = (more) => fetch(url + "api/trigger", { method: "POST", ...more });
          const headers = { "X-Flawbox": "page" };
          await Promise.allSettled([post({ mode: "no-cors" }), post({ headers })]);
          const image = Object.assign(new Image(), { src: `${url}api/results/${id}/picture` });
          return image.decode().then(() => true, () => false);
        }""",
        [bench.url, result.id],
    )
    assert not picture_loaded
    assert bench.api("state")["triggers"] == 1
    assert screen.page.frames[1].locator("#inspect").count() == 0
