"""A full disk, a damaged database and the quota."""

import sqlite3
import sys
from collections import deque
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from edge.base.errors import FlawboxError
from edge.base.events import Events
from edge.base.messages import TriggerCommand
from edge.base.result import Result
from edge.base.threads import Threads
from edge.config import load_config
from edge.imaging.inspection import Frame
from edge.store.alarms import AlarmBoard
from edge.store.archive import ArchiveFolder
from edge.store.feed import Feed
from edge.store.history import History
from edge.store.images import ImageWriter
from edge.store.outbox import Outbox
from edge.store.quota import Quota
from edge.store.rows import image_file
from edge.store.selection import EVERYTHING
from edge.store.tickets import Ticket
from tests.edge.box.rig import (
    FOLDER,
    SIMULATOR,
    alarms,
    drop,
    inspected,
    results,
    running_box,
    wait_for,
    write_config,
)
from tests.toy_bundles import board_image

DAY_S = 86_400


@pytest.fixture
def store(tmp_path, request):
    """A store with a quota of 3 MB or with the test's settings, and no box around it."""
    settings = getattr(request, "param", "quota_mb = 3")
    config = load_config(write_config(tmp_path, f"{FOLDER}[storage]\n{settings}"))
    config.box.state_dir.mkdir()
    outbox = Outbox(config.box.state_dir)
    board = AlarmBoard(outbox, lambda: None)
    shared = config, outbox, board, Threads(60)
    images = ImageWriter(*shared, Events())
    outbox.open()

    def add(verdict="pass", image_mb=0, collected=False, **fields):
        result = outbox.commit(Result(verdict=verdict, **fields), collected=collected)
        if image_mb:
            shot = Frame(board_image(), "", "", bytes(int(image_mb * 1e6)), ".png")
            images.start()
            images.add(result, {"image": shot}, collected)
            images.stop()
        return result

    yield SimpleNamespace(
        add=add,
        outbox=outbox,
        history=History(config.box.state_dir),
        quota=Quota(*shared, images),
        images=images,
        alarms=board,
    )
    outbox.database.close()


def test_the_quota_drops_passing_images_first_and_kept_ones_last(store):
    verdicts = ["pass", "fail", "pass", "error", "pass"]
    stored = [store.add(verdict, image_mb=0.8) for verdict in verdicts]
    store.images.keep(stored[0].id)

    def with_images():
        store.quota.make_room()
        return sorted(result.seq for result, _ in store.history.with_images())

    assert with_images() == [1, 2, 4]
    store.add("fail", image_mb=0.8)
    assert with_images() == [1, 4, 6]
    assert len(list(store.outbox.database.path.parent.glob("images/*/*"))) == 3


def test_the_quota_never_drops_an_undelivered_result(store):
    for _ in range(8):
        store.add(reason="x" * 500_000)
    store.quota.make_room()
    assert (len(store.history.after(0)), [a.key for a in store.alarms.active]) == (8, ["disk"])
    store.outbox.move_place("mqtt", store.outbox.epoch, 5)
    store.quota.make_room()
    assert ([r.seq for r in store.history.after(0)], store.alarms.active) == ([6, 7, 8], [])


@pytest.fixture
def disk(store, monkeypatch):
    """A disk with 310 MB for the store's images and for `others`, and the quota's clock."""
    disk = SimpleNamespace(others=0, now=1.0)
    folder = store.outbox.database.path.parent

    def usage(path):
        taken = sum(file.stat().st_size for file in folder.glob("images/*/*"))
        return SimpleNamespace(free=310e6 - taken - disk.others)

    def after(seconds):
        disk.now += seconds
        store.quota.make_room()
        return sorted(result.seq for result, _ in store.history.with_images())

    disk.after = after
    monkeypatch.setattr("shutil.disk_usage", usage)
    monkeypatch.setattr("edge.store.quota.time", SimpleNamespace(monotonic=lambda: disk.now))
    return disk


@pytest.mark.parametrize("store", [""], indirect=True)
def test_another_program_that_fills_the_disk_costs_only_passes_and_only_if_that_helps(store, disk):
    for verdict in ("pass", "fail", "pass", "error"):
        store.add(verdict, image_mb=2, collected=verdict == "error")
    disk.after(1)
    disk.others = 3e6
    assert disk.after(1) == disk.after(4) == [1, 2, 3, 4]
    disk.others = 200e6
    assert disk.after(3600) == [1, 2, 3, 4]
    assert [alarm.key for alarm in store.alarms.active] == ["disk"]
    disk.others = 3e6
    assert disk.after(1) == [2, 3, 4]
    assert [alarm.key for alarm in store.alarms.active] == ["disk/deleted"]
    assert [alarm.key for alarm in store.alarms.missed] == ["disk"]


@pytest.mark.parametrize("store", [""], indirect=True)
def test_on_a_disk_smaller_than_the_quota_new_images_take_the_place_of_old_ones(store, disk):
    for _ in range(5):
        kept = store.add("fail", image_mb=3) and disk.after(1)
    assert (kept, store.alarms.history) == ([3, 4, 5], [])


def test_a_result_stays_until_the_quota_needs_its_room(store):
    for _ in range(3):
        store.outbox.move_place("mqtt", store.outbox.epoch, store.add().seq)
        store.quota.age(1000 * DAY_S)
    assert len(store.history.after(0)) == 3


@pytest.mark.parametrize("store", ["keep_days = 90"], indirect=True)
def test_results_stay_for_their_time_after_delivery_and_seq_goes_on(store):
    for _ in range(3):
        store.add()
    store.quota.age(0)
    store.quota.age(200 * DAY_S)  # undelivered all this while
    store.outbox.move_place("mqtt", store.outbox.epoch, 3)
    store.quota.age(DAY_S)
    store.quota.age(89 * DAY_S)
    assert len(store.history.after(0)) == 3
    store.quota.age(2 * DAY_S)
    store.outbox.open()
    assert (store.outbox.oldest_seq, store.add().seq) == (3, 4)


def test_history_finds_by_part_verdict_build_and_time(store):
    now = datetime.now(timezone.utc)
    store.add(part_id="door-1", captured_at=now - timedelta(hours=9))
    store.add("fail", part_id="DOOR-2", build="b", layer=10)
    store.add("error", part_id="100%_'", collected=True)
    store.add(part_id="drawer", build="b", layer=9)

    def found(**filters):
        return [result.seq for result in store.history.find(**filters)]

    assert (found(), found(limit=2, before=4)) == ([4, 3, 2, 1], [3, 2])
    assert (found(part_id="door"), found(part_id="door", verdict="pass")) == ([2, 1], [1])
    assert (found(part_id="100%_'"), found(part_id="%"), found(collected=True)) == ([3], [], [3])
    assert found(build="b", layer=10, brief=True) == [2]
    assert [result.layer for result in store.history.each_layer("b")] == [9, 10]
    assert (store.history.builds(), store.history.last_layers()) == (["b"], {"b": 10})
    assert store.history.counts(now - timedelta(hours=8)) == {"pass": 1, "fail": 1, "error": 0}


def test_a_trigger_that_a_crash_interrupted_ends_as_an_error(tmp_path, store):
    ticket = Ticket(part_id="A", request_id="1")
    store.outbox.journal([ticket])
    for _ in range(2):
        with running_box(tmp_path, SIMULATOR) as box:
            (result,) = results(box, 1)
    assert (result.id, result.part_id, result.request_id) == (ticket.id, "A", "1")
    assert result.reason.startswith("interrupted")


def test_a_store_that_cannot_commit_drops_ready_and_announces_only_errors(tmp_path, broker, scada):
    def limit_pages(count):
        with box._core.outbox.database.writing() as connection:
            connection.execute(f"PRAGMA max_page_count = {count}")

    with running_box(tmp_path, FOLDER, broker=broker) as box:
        limit_pages(1)  # SQLite now answers as it does on a full disk
        names = [f"{'p' * 200}{number}" for number in range(12)]
        for name in names:
            drop(tmp_path / f"incoming/{name}.png", board_image(64, 64))
        scada.status(ready=False, code="store")
        stored = box.status().seq
        scada.send("cmd/trigger", {"part_id": "during"})
        wait_for(lambda: any(r["part_id"] == "during" for r in scada.json("result")))
        assert {(r["verdict"], r["seq"]) for r in scada.json("result")[stored:]} == {
            ("error", None)
        }
        assert "disk is full" in alarms(box)["store"]

        limit_pages(1_000_000)
        wait_for(lambda: box.status().counters["pass"] == len(names))
        scada.status(ready=True, backlog=0, alarms=[], seq=box.status().seq)
    received = scada.json("result")
    assert len({(r["id"], r["verdict"]) for r in received}) == len({r["id"] for r in received})
    assert {r["id"] for r in received} == {r["id"] for r in received if r["seq"]}


def test_a_nearly_full_disk_keeps_results_but_no_images(tmp_path):
    with running_box(tmp_path, SIMULATOR + "[storage]\nleast_free_mb = 1e12") as box:
        result = inspected(box)
        wait_for(lambda: {"disk", "disk/images"} <= alarms(box).keys())
        assert result.verdict != "error" and not box.history.images(result.id)


def test_a_database_of_rubbish_is_set_aside_and_the_alarm_stays_until_seen(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/results.sqlite").write_bytes(b"rubbish" * 1000)
    with running_box(tmp_path, SIMULATOR) as box:
        assert inspected(box).seq == 1
    with running_box(tmp_path, SIMULATOR) as box:
        assert "store/damaged" in alarms(box)
        box.acknowledge("store/damaged")
        assert "store/damaged" not in alarms(box)
    (aside,) = tmp_path.glob("state/damaged-*/results.sqlite")
    assert aside.read_bytes() == b"rubbish" * 1000


def test_a_removed_database_costs_no_image(tmp_path):
    def add_part():
        result = inspected(box)
        return wait_for(lambda: box.history.images(result.id))["image"].read_bytes()

    def remove_database():
        for file in tmp_path.glob("state/results.sqlite*"):
            file.unlink()

    with running_box(tmp_path, SIMULATOR) as box:
        images = {add_part()}
        remove_database()
        wait_for(lambda: "store/removed" in alarms(box))
        images.add(add_part())
    assert [result.seq for result in History(tmp_path / "state").after(0)] == [1, 2]
    remove_database()
    with running_box(tmp_path, SIMULATOR) as box:
        add_part()
        assert "store/orphans" in alarms(box)
    assert {file.read_bytes() for file in tmp_path.glob("state/orphaned-*/*/*")} == images
    assert len(list(tmp_path.glob("state/images/*/*"))) == 1


def test_a_bad_page_costs_no_undelivered_result_and_repeats_no_file(tmp_path, broker):
    drop(tmp_path / "incoming/a.png", board_image(spots=[(8, 8, 8, 8)]))
    with running_box(tmp_path) as box:
        (undelivered,) = results(box, 1)
        mask = box.history.mask_png(undelivered.id)
    path = tmp_path / "state/results.sqlite"
    connection = sqlite3.connect(path)
    query = "SELECT rootpage FROM sqlite_master WHERE name = 'results_by_part'"
    (page,) = connection.execute(query).fetchone()
    connection.close()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)

    broker.stop()
    with running_box(tmp_path, broker=broker) as box:
        box.trigger(TriggerCommand(part_id="finds the damage"))
        saved, _ = results(box, 2)
        assert (saved.id, saved.verdict) == (undelivered.id, "fail")
        assert saved.epoch != undelivered.epoch and box.history.mask_png(saved.id) == mask
        broker.start()
        wait_for(lambda: box.status().ready and not box.status().backlog)
        assert (box.status().seq, "store/damaged" in alarms(box)) == (2, True)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_after_damage_each_reader_goes_on_where_it_was(
    tmp_path, store, monkeypatch, is_interrupted
):
    monkeypatch.setattr("edge.store.salvage._PAGE", 2)
    outbox, publishers = store.outbox, ["mqtt", "archive"]
    old = [store.add(image_mb=0.01, collected=seq == 3) for seq in range(1, 8)]
    for reader, seq in {"mqtt": 7, "archive": 2, "mqtt/mes": 1, "mqtt/gone": 0}.items():
        outbox.move_place(reader, outbox.epoch, seq)
    Feed("mqtt/gone", outbox, deque()).forget()
    with outbox.database.writing() as connection:
        connection.execute("UPDATE results SET json = 'rubbish' WHERE seq = 4")
    outbox.database.damaged = True
    if is_interrupted:
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(
                "edge.store.salvage.image_file",
                lambda result, *rest: sys.exit() if result.seq == 4 else image_file(result, *rest),
            )
            outbox.open(publishers)
        outbox.database.close()
        outbox = Outbox(tmp_path / "state")

    assert outbox.open(publishers).name.startswith("damaged-") and not outbox.open(publishers)
    carried = outbox.history.after(0)
    assert [result.id for result in carried] == [old[seq - 1].id for seq in (2, 3, 5, 6, 7)]
    assert [(result.epoch, result.seq) for result in carried] == [
        (outbox.epoch, seq) for seq in range(1, 6)
    ]
    assert [outbox.place(reader) for reader in ("mqtt", "archive", "mqtt/mes")] == [5, 1, 0]
    assert all(outbox.history.images(result.id) for result in carried)
    assert outbox.epoch != old[0].epoch and outbox.history.was_collected(old[2].id)
    outbox.database.close()


def test_what_only_the_archive_lacks_outlasts_damage(tmp_path, broker):
    settings = SIMULATOR + '[archive]\npath = "share"'
    with running_box(tmp_path, settings, broker=broker) as box:
        result = inspected(box)
        wait_for(lambda: box.history.images(result.id) and not box.status().backlog)
        box._core.outbox.database.damaged = True
        wait_for(lambda: "store/damaged" in alarms(box))
        (tmp_path / "share").mkdir()
        wait_for(lambda: box.feed("archive").place == 1)
    archive = ArchiveFolder(tmp_path / "share/line1")
    assert archive.of_part(result.id, EVERYTHING) and archive.images_of(result)


def test_a_newer_store_and_a_second_box_are_refused(tmp_path):
    with (
        running_box(tmp_path),
        pytest.raises(FlawboxError, match="another box is running"),
        running_box(tmp_path),
    ):
        pass
    connection = sqlite3.connect(tmp_path / "state/results.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(FlawboxError, match="newer Flawbox"), running_box(tmp_path):
        pass


def test_layers_read_a_page_at_a_time_are_all_there_and_in_order(store):
    for layer in [*range(60, 0, -1), 50, None]:
        store.add(build="b", layer=layer)
    for after in (0, 5):
        whole = sorted(store.history.after(after), key=lambda result: result.layer or 0)
        assert list(store.history.each_layer("b", after)) == whole
        assert len(whole) == 62 - after
