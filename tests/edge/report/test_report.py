import json
import tracemalloc
from dataclasses import replace

import nrrd
import numpy as np
import pytest

from edge.base.errors import FlawboxError
from edge.base.findings import ClassTotal
from edge.base.result import Result
from edge.bundle.archive import save_bundle
from edge.imaging.inspection import Inspection
from edge.tools.report import volume
from edge.tools.report.chart import Chart
from edge.tools.report.summary import BuildSummary
from edge.tools.report.writing import ReportedBuild, write_reports
from tests.edge.box.rig import FOLDER, write_config
from tests.layer_files import ascii_cli, square, write_build, write_registration
from tests.toy_bundles import layer_bundle


def result(layer, part="gear", **areas):
    totals = {
        name: ClassTotal(
            count=1,
            area=area,
            area_mm2=area / 100,
            mask_value=value,
            over_limit=area > 50,
            parts={part: area // 2},
        )
        for value, (name, area) in enumerate(areas.items(), 2)
    }
    score = max(areas.values(), default=0) / 50
    fields = {"layer": layer, "height_mm": layer / 25, "score": score, "threshold": 1}
    return Result(verdict="fail" if score > 1 else "pass", totals=totals, **fields)


def pictures(_):
    return Inspection("fail", cells=np.full((60, 80), 2, np.uint8))


def test_results_add_up_by_class_and_part():
    error = Result(verdict="error", layer=6, reason="dark")
    results = [result(1, debris=30), result(1, debris=20), result(2, debris=200), result(5), error]
    summary = BuildSummary("b", results)
    assert summary.counts() == {"pass": 2, "fail": 1, "error": 3}
    assert [(s.first, s.last) for s in summary.uninspected()] == [(3, 4), (6, 6)]
    assert summary.classes["debris"].areas == {1: 0.2, 2: 2}
    gear = summary.parts["gear"]["debris"]
    assert (gear.layers, gear.area, gear.largest, gear.largest_in) == (2, 1.1, 1, 2)
    assert summary.height_mm(6) == pytest.approx(0.24)


def test_one_long_event_does_not_hide_another_class():
    results = [*(result(layer, debris=900) for layer in range(30)), result(30, soot=60)]
    assert BuildSummary("b", results).worst()[-1].layer == 30


def test_a_tall_build_stays_small_and_keeps_its_one_bad_layer(tmp_path):
    results = [result(n, soot=n % 40, debris=900 * (n == 2501)) for n in range(1, 5001)]
    summary = BuildSummary("b", results)
    chart = Chart(summary)
    assert chart.bars(summary.classes["debris"].areas, 9) == "M500 100v-100h2V100z"
    assert [label for _, label in chart.ticks()] == ["50", "100", "150", "200"]
    write_reports([ReportedBuild("b", results, pictures)], tmp_path, None)
    assert (tmp_path / "b.html").stat().st_size < 100_000


def test_names_stay_text_and_each_build_gets_its_own_file(tmp_path):
    results = [result(1, part="<script>", debris=99)]
    builds = [ReportedBuild(name, results, pictures) for name in ("../<b>", "b", "")]
    write_reports(builds, tmp_path, None)
    assert {path.name for path in tmp_path.iterdir()} == {"b.html", "b-2.html", "build.html"}
    page = (tmp_path / "b.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    with pytest.raises(FlawboxError, match="--build"):
        write_reports(builds, tmp_path / "one.html", None)


def test_a_bundle_and_a_build_folder_give_a_page(flawbox, tmp_path):
    save_bundle(layer_bundle(), tmp_path / "m.flawbox")
    write_build(tmp_path / "job", {1: [], 2: [("debris", 10, 20, 30, 10)]})
    flawbox("report", "m.flawbox", "job", "--layer-um", 40, "--out", "job.html", cwd=tmp_path)
    page = (tmp_path / "job.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == 1
    assert "(0.08 mm)" in page
    assert "debris 300 px" in page
    assert "not a box's state folder" in flawbox("report", "job", cwd=tmp_path).stderr


def test_a_report_from_files_judges_as_the_box_of_its_config_does(flawbox, tmp_path):
    save_bundle(layer_bundle(), tmp_path / "m.flawbox")
    write_build(tmp_path / "job", {1: [("debris", 10, 20, 30, 10)]})
    write_config(tmp_path, f"{FOLDER}[adjust]\nmm_per_pixel = 0.5\n", bundle=None)
    flawbox("report", "m.flawbox", "job", "--config", "box.toml", "--out", "r.html", cwd=tmp_path)
    assert "debris 75" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_layers_that_were_never_seen_are_counted_and_no_step_is_guessed(capsys, tmp_path):
    results = [result(layer) for layer in (60, 90, 120, 180)]
    assert BuildSummary("b", results, layer_step=30).counts() == {"pass": 4, "fail": 0, "error": 2}
    assert BuildSummary("b", results).counts()["error"] == 176
    write_reports([ReportedBuild("b", results, pictures)], tmp_path, None)
    for said in capsys.readouterr().err, (tmp_path / "b.html").read_text("utf-8"):
        assert "mostly rise by 30" in said


def test_with_cad_the_parts_lead_and_the_volume_is_in_machine_millimetres(flawbox, tmp_path):
    bundle = layer_bundle()
    demo = replace(bundle, manifest=bundle.manifest.model_copy(update={"demo": True}))
    save_bundle(demo, tmp_path / "m.flawbox")
    shapes = [(1, 1, square(2, 3, 4)), (2, 1, square(10, 3, 4)), (3, 1, square(20, 3, 4))]
    cli = ascii_cli({0.2: shapes, 0.5: shapes[2:]}, labels=["gear", "<nut>", "tower"])
    (tmp_path / "b.cli").write_bytes(cli)
    write_registration(tmp_path / "registration.json")
    parts = [("part", x, 170, 40, 40) for x in (20, 100, 200)]
    damaged = [*parts, ("debris", 30, 180, 20, 10)]
    write_build(tmp_path / "job", {1: parts, 2: damaged, 3: parts[2:], 5: parts[2:]})
    command = ("report", "m.flawbox", "job", "--cad", "b.cli", "--out", "job.html")
    assert flawbox(*command, cwd=tmp_path).stderr == ""

    verdicts = json.loads((tmp_path / "job.parts.json").read_text("utf-8"))["parts"]
    assert {part["part"]: (part["verdict"], part["reason"]) for part in verdicts} == {
        "gear": ("fail", "part_damage in layer 2 (0.1 to 0.2 mm)"),
        "<nut>": ("pass", None),
        "tower": ("error", "not inspected in layer 4 (0.3 to 0.4 mm)"),
    }
    page = (tmp_path / "job.html").read_text("utf-8")
    assert page.index("demo model") < page.index("&lt;nut&gt;</") < page.index("<h2>Layers")
    assert '<rect x="100" y="170" width="40" height="40"/>' in page

    voxels, header = nrrd.read(str(tmp_path / "job.nrrd"))
    key = next(key for key, name in header.items() if "_Name" in key and name == "part_damage")
    damage = np.argwhere(voxels == int(header[key.replace("Name", "LabelValue")]))
    middle = damage.mean(0) @ header["space directions"] + header["space origin"]
    assert (len(damage), middle.tolist()) == (200, pytest.approx([4, 5.5, 0.15]))
    assert (voxels[..., 3] == 255).all()

    flawbox(*command, "--part-layers", 2, cwd=tmp_path)
    assert json.loads((tmp_path / "job.parts.json").read_text("utf-8"))["verdict"] == "error"


def test_a_tall_volume_takes_little_memory_and_loses_no_speck(monkeypatch, tmp_path):
    monkeypatch.setattr(volume, "MOST_VOXELS", 10_000_000)
    sized = {"size": (90, 60)}
    results = [result(n, debris=1).model_copy(update=sized) for n in range(1, 5001)]
    mask = np.zeros((60, 90), np.uint8)
    mask[31, 41] = 1
    summary = BuildSummary("b", results)
    tracemalloc.start()
    volume.write_volume(summary, lambda _: (mask, ["powder", "debris"]), tmp_path / "b.nrrd")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    voxels = nrrd.read(str(tmp_path / "b.nrrd"))[0]
    assert (voxels.shape, np.count_nonzero(voxels)) == ((45, 30, 5000), 5000)
    assert peak < voxels.size / 5
