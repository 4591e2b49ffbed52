import hashlib
import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.base.errors import FlawboxError
from edge.bundle import archive
from edge.bundle.archive import MANIFEST, MANIFEST_CHECKSUM, load_bundle, save_bundle
from edge.bundle.manifest import BoardRules, Input, LayerRules, Manifest, Variant
from edge.imaging.tiling import Tiling
from tests.toy_bundles import board_bundle, layer_bundle

GRAPH = "graphs/float32.onnx"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "layer.flawbox"
    save_bundle(layer_bundle(), path)
    return path


@pytest.fixture
def repacked(saved, tmp_path):
    """The saved bundle with members replaced, added or (None) left out."""

    def repack(changes=(), manifest=None, packing=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(saved) as source:
            members = {name: source.read(name) for name in source.namelist()}
        if manifest:
            manifest(fields := json.loads(members[MANIFEST]))
            members[MANIFEST] = json.dumps(fields).encode()
            members[MANIFEST_CHECKSUM] = hashlib.sha256(members[MANIFEST]).hexdigest()
        with zipfile.ZipFile(tmp_path / "b.flawbox", "w", packing) as target:
            for name, content in (members | dict(changes)).items():
                if content is not None:
                    target.writestr(name, content)
        return tmp_path / "b.flawbox"

    return repack


def refusal(path):
    with pytest.raises(FlawboxError) as caught:
        load_bundle(path)
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)
    return str(caught.value)


def test_a_bundle_comes_back_as_it_was_saved(saved):
    loaded = load_bundle(saved)
    assert (loaded.id, loaded.files) == (layer_bundle().id, layer_bundle().files)


def test_the_id_follows_the_content(saved):
    loaded = load_bundle(saved)
    assert replace(loaded, files={**loaded.files, "note": b""}).id != loaded.id
    assert board_bundle(level=1).id != board_bundle(level=2).id


def test_the_id_outlasts_a_field_that_a_later_release_adds(repacked, tmp_path):
    older = repacked(manifest=lambda fields: fields["variants"][0].pop("tolerance"))
    save_bundle(load_bundle(older), tmp_path / "copy.flawbox")
    with zipfile.ZipFile(older) as stored:
        assert load_bundle(tmp_path / "copy.flawbox").digest.encode() == stored.read(
            MANIFEST_CHECKSUM
        )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({GRAPH: b"other"}, f"{GRAPH} does not match its checksum"),
        ({GRAPH: None}, f"{GRAPH} is missing"),
        ({MANIFEST: None}, "manifest.json is missing"),
        ({MANIFEST: b'{"format": 1}'}, "manifest.json does not match its checksum"),
        ({MANIFEST: b'{"format": 99}'}, "a newer bundle needs a newer Flawbox"),
        ({MANIFEST: b"[" * 100_000}, "damaged"),
        ({MANIFEST: b" " * (5 << 20)}, "larger than the limit of 4 MB"),
        ({"../outside": b""}, "holds '../outside', which its manifest does not list"),
        ({str(number): b"" for number in range(300)}, "256 files"),
        ({f"{number:0200}": b"" for number in range(6000)}, "more than the limit of 256 files"),
    ],
)
def test_altered_members_are_refused_with_the_cause(repacked, changes, cause):
    assert cause in refusal(repacked(changes))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m["variants"][0].update(name="../x"), "variants.0.name"),
        (lambda m: m["variants"][0].update(tolerance=0.5), "variants.0.tolerance"),
        (lambda m: m["variants"].append(m["variants"][0]), "share a name"),
        (lambda m: m["variants"].append({"name": "int8"}), "graphs/int8.onnx is missing"),
        (lambda m: m["layer"]["area_limits"].pop("debris"), "debris has no area limit"),
        (lambda m: m.update(task="board"), "rules for its task"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(repacked, edit, cause):
    assert cause in refusal(repacked(manifest=edit))


def test_size_is_limited_packed_and_unpacked(repacked, tmp_path, monkeypatch):
    with (tmp_path / "huge.flawbox").open("wb") as sparse:
        sparse.truncate(archive.MAX_BUNDLE_BYTES + 1)
    assert "limit of 512 MB" in refusal(tmp_path / "huge.flawbox")
    assert "deflate" in refusal(repacked(packing=zipfile.ZIP_BZIP2))
    monkeypatch.setattr(archive, "MAX_BUNDLE_BYTES", 1 << 20)
    assert "unpacks past the limit" in refusal(repacked({GRAPH: bytes(2 << 20)}))


def test_what_is_no_file_is_refused(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.flawbox")
    assert "directory" in refusal(tmp_path)


@given(st.data())
def test_a_cut_or_changed_file_is_refused_or_reads_the_same(saved, data):
    content, path = io.BytesIO(saved.read_bytes()), saved.with_name("harmed.flawbox")
    size = len(content.getvalue())
    # Half of the draws hit the list of members at the end, where each byte has a meaning.
    content.seek(data.draw(st.integers(0, size - 1) | st.integers(size - 300, size - 1)))
    content.truncate() if data.draw(st.booleans()) else content.write(
        data.draw(st.binary(max_size=4))
    )
    path.write_bytes(content.getvalue())
    try:
        assert load_bundle(path).id == load_bundle(saved).id
    except FlawboxError:
        refusal(path)


def test_the_format_page_names_every_field():
    page = (Path(__file__).parents[3] / "docs" / "bundle.md").read_text()
    records = (Manifest, Variant, Tiling, Input, BoardRules, LayerRules)
    assert [
        name for record in records for name in record.model_fields if f"`{name}`" not in page
    ] == []
