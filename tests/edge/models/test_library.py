import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from edge.base.errors import FlawboxError
from edge.bundle.archive import save_bundle
from edge.inspector.loading import load_model
from edge.store.catalogue import KEPT_VERSIONS
from edge.store.library import Library
from tests.toy_bundles import board_bundle
from tests.toy_second_look import second_look_bundle


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path)


def oak(version=1):
    return board_bundle(level=version, name="oak")


def ash(version=1):
    return board_bundle(level=version, name="ash")


def stored(tmp_path):
    return sorted((tmp_path / "models").glob("*.flawbox"))


def running(library):
    model = library.open(library.selected())
    model.close()
    return model.inspector.bundle.id


def test_an_empty_library_says_so(library):
    assert (library.selected(), library.previous(), library.products()) == (None, None, [])
    with pytest.raises(FlawboxError, match="no earlier model"):
        library.rollback()
    with pytest.raises(FlawboxError, match="installed: none"):
        library.select("oak")


def test_products_are_selected_by_name_in_any_case(library, tmp_path):
    library.install(oak())
    library.install(ash(), select=False)
    library.install(ash(2), name="Esche hell/../2")
    assert [entry.name for entry in library.products()] == ["ash", "Esche hell/../2", "oak"]
    library.select(" OAK")
    assert running(Library(tmp_path)) == oak().id
    assert [path.name for path in tmp_path.iterdir()] == ["models"]


def test_a_new_version_keeps_the_products_spelling(library):
    library.install(oak())
    assert library.install(oak(2), name="OAK").name == "oak"


def test_rollback_stays_within_a_product_and_can_be_undone(library):
    for bundle in (oak(1), oak(2), oak(3), ash()):
        library.install(bundle)
    library.select("oak")
    assert [library.rollback().id for _ in range(2)] == [oak(2).id, oak(1).id]
    assert library.previous() is None
    library.select("ash")
    assert library.select("oak").id == oak(1).id
    library.select(oak(3).id)
    assert (running(library), library.previous().id) == (oak(3).id, oak(1).id)


def test_a_first_version_rolls_back_to_what_it_displaced(library):
    library.install(oak())
    library.install(ash())
    assert library.rollback().id == running(library) == oak().id
    assert len(library.products()) == 2


def test_failed_attempts_never_push_out_the_last_good_version(library, tmp_path):
    library.install(oak(1))
    for version in range(2, 10):
        library.install(oak(version))
        library.rollback()
    assert running(library) == oak(1).id and len(stored(tmp_path)) == KEPT_VERSIONS


def test_only_a_product_that_is_not_selected_is_removed(library, tmp_path):
    library.install(oak())
    library.install(ash())
    with pytest.raises(FlawboxError, match="is selected"):
        library.remove("ASH")
    with pytest.raises(FlawboxError, match="would run at once"):
        library.install(ash(2), select=False)
    library.remove("oak")
    assert len(stored(tmp_path)) == 1 and library.previous() is None


def test_a_failed_proof_changes_nothing(library, tmp_path):
    library.install(oak())
    (first,) = stored(tmp_path)
    library.install(oak(2))
    before = library.catalogue()
    with pytest.raises(FlawboxError, match="fails the self-test"):
        library.install(replace(ash(), files={**ash().files, "graphs/float32.onnx": b""}))
    save_bundle(ash(), first)
    with pytest.raises(FlawboxError, match="altered"):
        library.rollback()
    assert library.catalogue() == before and len(stored(tmp_path)) == 2


def test_the_latest_act_wins_over_the_configured_bundle(library, tmp_path):
    save_bundle(oak(), configured := tmp_path / "configured.flawbox")
    library.adopt(configured)
    stored(tmp_path)[0].write_bytes(b"decayed")
    library.adopt(configured)
    assert running(library) == oak().id
    library.install(ash())
    library.adopt(configured)
    assert running(library) == ash().id
    save_bundle(oak(2), configured)
    library.adopt(configured)
    assert running(library) == oak(2).id


def test_a_damaged_catalogue_is_set_aside_only_by_an_install(library, tmp_path):
    save_bundle(oak(), configured := tmp_path / "configured.flawbox")
    library.install(ash())
    (index := tmp_path / "models" / "catalogue.json").write_text('{"format": 2}')
    with pytest.raises(FlawboxError, match="newer Flawbox"):
        library.install(oak())
    index.write_text("{")
    with pytest.raises(FlawboxError, match="damaged"):
        library.adopt(configured)
    library.install(ash(2))
    library.adopt(configured)
    assert running(library) == ash(2).id
    assert len(list(tmp_path.glob("models/damaged-*/*"))) == 2


def test_a_crash_at_any_step_leaves_the_old_model_or_the_new(tmp_path, monkeypatch):
    class PowerCut(BaseException):
        pass

    outcomes = []
    for last_step in count():
        library, steps = Library(tmp_path / str(last_step)), count()
        library.install(oak())

        def fsync(_, steps=steps, last_step=last_step):
            if next(steps) == last_step:
                raise PowerCut

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            patch.setattr(Path, "unlink", lambda *_, **__: None)  # nothing tidies up after a cut
            try:
                library.install(oak(2))
                break
            except PowerCut:
                outcomes.append(running(library))
        library.install(ash())
        assert not list((tmp_path / str(last_step) / "models").glob(".*"))
    assert outcomes == [oak().id] * 3 + [oak(2).id]


def test_installs_at_the_same_time_all_arrive(tmp_path):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: Library(tmp_path).install(oak(n), f"p{n}"), range(1, 13)))
    assert len(Library(tmp_path).products()) == len(stored(tmp_path)) == 12


def test_a_rollback_that_was_overtaken_is_refused(library, tmp_path):
    library.install(oak(1))
    library.install(oak(2))

    def slow_proof(bundle, cache):
        library.install(ash())
        return load_model(bundle, cache=cache)

    with pytest.raises(FlawboxError, match="changed meanwhile"):
        Library(tmp_path, slow_proof).rollback()
    assert running(library) == ash().id


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_installs_belongs_to_the_boxs_user(library, tmp_path):
    os.chown(tmp_path, 1234, 1234)
    library.install(oak())
    assert {path.stat().st_uid for path in tmp_path.rglob("*")} == {1234}


def test_a_backbone_is_stored_once_and_goes_with_its_last_product(library, tmp_path):
    library.install(oak())
    bundles = [second_look_bundle(name=name) for name in ("elm", "fir")]
    entries = [library.install(bundle, select=False) for bundle in bundles]
    (backbone,) = (tmp_path / "models").glob("*.backbone")
    for path in stored(tmp_path):
        with zipfile.ZipFile(path) as archive:
            assert not any(name.startswith("backbones/") for name in archive.namelist())
    library.remove("elm")
    assert library.bundle(entries[1]).files == bundles[1].files
    backbone.write_bytes(b"decayed")
    with pytest.raises(FlawboxError, match="does not match its checksum"):
        library.bundle(entries[1])
    library.remove("fir")
    assert not backbone.exists()
