import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest

from edge.backends.choice import open_on_cpu
from edge.backends.proof import backbone_fault
from edge.bundle.archive import load_bundle
from edge.bundle.manifest import backbone_member
from edge.imaging.images import list_images, read_image, write_image
from export.backbone import int8_backbone
from export.bundling import stored_weights
from export.variants.tensorrt_lint import tensorrt_faults


@pytest.fixture(scope="module")
def trained(train_for, boards, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "m.flawbox"
    train_for(200, "board", boards, "--out", out, "--mm-per-pixel", 0.5)
    return out


def test_it_learns_from_good_images_and_evaluate_reports_it(flawbox, boards, trained, tmp_path):
    extras = ("--predictions", tmp_path / "maps", "--report", tmp_path / "r.html")
    figures = json.loads(flawbox("evaluate", trained, boards, "--json", *extras).stdout)
    assert min(figures["image_auroc"], figures["aupro"]) > 0.7
    assert sum(kind["images"] for kind in figures["by_location"].values()) == figures["defective"]
    assert len(list(tmp_path.glob("maps/*/*.npy"))) == figures["images"]
    report = (tmp_path / "r.html").read_text()
    assert report.count("image/svg+xml") == 3
    assert "held-out good frames" in report


def test_it_learns_the_layout_too_unless_told_not_to(flawbox, boards, trained, tmp_path):
    (line,) = flawbox(
        "inspect", trained, boards / "test/missing_hole", "--json"
    ).stdout.splitlines()
    defect = json.loads(line)["defects"][0]
    assert (defect["kind"], defect["unit"]) == ("missing_hole", "mm")
    assert trained.with_name("m.layout.png").exists()

    out = tmp_path / "plain.flawbox"
    options = ("--minutes", 0.02, "--from", trained, "--demo", "--no-layout")
    assert "No layout, as asked" in flawbox("train", "board", boards, "--out", out, *options).stderr
    assert "layouts.json" not in load_bundle(out).files


def test_the_backbone_proves_itself_in_int8_and_suits_tensorrt(trained):
    bundle = load_bundle(trained)
    graph = bundle.files[backbone_member("float32")]
    assert not tensorrt_faults(graph)
    lowered = replace(bundle, files={**bundle.files, backbone_member("int8"): int8_backbone(graph)})
    variant = bundle.manifest.variants[0].model_copy(update={"backbone": "int8"})
    assert backbone_fault(lowered, variant, open_on_cpu(lowered, variant)) is None


def test_the_threshold_comes_from_frames_it_did_not_train_on(trained):
    manifest = load_bundle(trained).manifest
    assert (manifest.training["images"], manifest.variants[0].threshold.frames) == (16, 4)
    assert manifest.variants[0].threshold.false_reject_rate == 0.05


def test_retraining_keeps_the_settings_and_learns_from_corrections(
    flawbox, boards, trained, tmp_path
):
    data = shutil.copytree(boards, tmp_path / "data")
    shutil.move(data / "test/chip", data / "train/chip")
    shutil.move(data / "test/good", data / "train/false_alarm")
    archive, out = shutil.make_archive(tmp_path / "taught", "zip", data), tmp_path / "m.flawbox"
    options = ("--minutes", 0.05, "--from", trained, "--demo")
    done = flawbox("train", "board", archive, "--out", out, *options)
    assert done.returncode == 0, done.stderr
    before, after = load_bundle(trained).manifest, load_bundle(out).manifest
    assert "new decor" not in done.stderr
    assert after.mm_per_pixel == 0.5
    assert after.training["lessons"] > len(list_images(data / "train/false_alarm"))
    assert after.metrics["held_out_defects"]["frames"] >= 1
    assert set(before.training["held_out"]) <= set(after.training["held_out"])


def test_another_decor_does_not_inherit_what_was_good_on_the_first(flawbox, trained, tmp_path):
    for n in range(6):
        tiles = np.random.default_rng(n).integers(30, 220, (24, 24, 3), np.uint8)
        write_image(tmp_path / f"data/{n}.png", cv2.resize(tiles, (256, 256)))
    options = ("--minutes", 0.02, "--from", trained, "--demo", "--out", tmp_path / "m.flawbox")
    assert "learning a new decor" in flawbox("train", "board", tmp_path / "data", *options).stderr
    old, new = (stored_weights(load_bundle(p)) for p in (trained, tmp_path / "m.flawbox"))
    assert (old["prototypes"][:, None] - new["prototypes"]).abs().amax(2).min() > 1e-3
    assert not old["stem.whitening"].equal(new["stem.whitening"])


def test_a_plain_folder_of_grey_images_of_any_size_will_do(flawbox, tmp_path):
    rng = np.random.default_rng(0)
    for index, size in enumerate(
        [(40, 33), (700, 64), (191, 193), (300, 500), (257, 256), (64, 900)]
    ):
        image = cv2.resize(rng.integers(80, 160, (30, 30), np.uint8), size)
        write_image(
            tmp_path / "Gute Stücke" / f"{index}{['.PNG', '.jpg', '.tif'][index % 3]}", image
        )
    (tmp_path / "Gute Stücke/Thumbs.db").write_text("x")
    out = tmp_path / "m.flawbox"
    assert flawbox(
        "train", "board", tmp_path / "Gute Stücke", "--out", out, "--minutes", 0.02, "--demo"
    ).stdout
    assert load_bundle(out).manifest.inputs[0].channels == 1


@pytest.mark.parametrize("fault", ["few", "copies", "cut", "grey"])
def test_bad_training_images_get_one_line(flawbox, boards, tmp_path, fault):
    paths = list_images(boards / "train/good")
    for index, path in enumerate({"few": paths[:3], "copies": paths[:1] * 9}.get(fault, paths[:8])):
        shutil.copy(path, tmp_path / f"{index}.png")
    if fault == "cut":
        (tmp_path / "5.png").write_bytes(paths[5].read_bytes()[:9000])
    if fault == "grey":
        write_image(tmp_path / "5.png", read_image(paths[5])[..., 0])
    done = flawbox("train", "board", tmp_path, "--out", tmp_path / "m.flawbox")
    (line,) = done.stderr.splitlines()
    expected = {"cut": "5.png: the image is cut off", "grey": "5.png: the image is grey"}
    assert expected.get(fault, f"{tmp_path}: too few good images") in line
    assert done.returncode == 2


def test_a_killed_run_resumes(flawbox, boards, tmp_path):
    out, checkpoint = tmp_path / "m.flawbox", tmp_path / "m.flawbox.checkpoint"
    command = ["train", "board", str(boards), "--out", str(out), "--demo"]
    with subprocess.Popen([sys.executable, "-m", "edge", *command, "--minutes", "0.7"]) as first:
        while not checkpoint.exists() and first.poll() is None:
            time.sleep(0.05)
        first.kill()
    assert not out.exists()
    assert "other images or options" in flawbox(*command, "--seed", 1).stderr
    assert "Resuming from" in flawbox(*command, "--minutes", 0.02).stderr
    assert (out.exists(), checkpoint.exists()) == (True, False)


def test_a_starved_run_writes_no_bundle_and_shows_the_frame_it_set_aside(flawbox, boards, tmp_path):
    for path in list_images(boards / "train/good")[:7]:
        write_image(tmp_path / "data" / path.name, read_image(path))
    write_image(tmp_path / "data/dark.png", read_image(path) // 8)
    out = tmp_path / "m.flawbox"
    done = flawbox("train", "board", tmp_path / "data", "--out", out, "--minutes", 0.0001)
    assert (done.returncode, out.exists()) == (2, False)
    assert "after 3 steps the model misses obvious defects" in done.stderr.splitlines()[-1]
    assert "Set aside dark.png" in done.stderr and (tmp_path / "m.set-aside.png").exists()


def test_torchrun_shares_the_work_between_two_processes(boards, tmp_path):
    out = tmp_path / "m.flawbox"
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    train = ["-m", "edge", "train", "board", str(boards), "--out", str(out), "--minutes", "0.1"]
    done = subprocess.run([*launch, *train, "--demo"], capture_output=True, text=True, check=False)
    assert done.stdout.count("Wrote") == 1, done.stderr
    assert load_bundle(out).manifest.training["processes"] == 2


def test_missing_backbone_weights_get_one_line(flawbox, boards, tmp_path):
    options = ("--out", tmp_path / "m.flawbox", "--backbone-weights", tmp_path)
    done = flawbox("train", "board", boards, *options)
    assert done.returncode == 2
    assert f"{tmp_path}: cannot load timm/resnet18.tv_in1k" in done.stderr.splitlines()[-1]
