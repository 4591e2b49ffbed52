"""Flawbox installed outside the checkout, at both ends of the versions that it allows."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from firmware_config.kit.folder import make_kit
from firmware_config.kit.images import STOCK_IMAGES
from tests.firmware_config.bench import flash, write_settings

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

CHECKOUT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["3.10, oldest, wheel", "3.13, newest, git"])
def programs(request, tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("install"), request.param[:4]
    python = next(Path.home().glob(f".pyenv/versions/{python}.*/bin/python"), python)
    run(*UV, "venv", "--python", python, folder / "venv")
    install = [*UV, "pip", "install", "--python", folder / "venv", "--only-binary=:all:"]
    if "wheel" in request.param:
        run(*UV, "build", "--out-dir", folder, CHECKOUT)  # by way of the source archive
        oldest = run(
            *UV,
            "pip",
            "compile",
            "--python",
            folder / "venv",
            "--only-binary=:all:",
            "--resolution=lowest-direct",
            CHECKOUT / "pyproject.toml",
        )
        (folder / "oldest.txt").write_text(oldest)
        run(*install, "--constraint", folder / "oldest.txt", *folder.glob("*.whl"))
    else:
        run(*install, "--no-binary=flawbox", f"flawbox @ git+{CHECKOUT.as_uri()}")
    listed = run(*UV, "pip", "freeze", "--python", folder / "venv")
    assert ("numpy==1.24" if "oldest" in request.param else "numpy==2.") in listed
    assert not {"torch", "scipy", "onnx"} & {line.split("=")[0] for line in listed.split()}
    return folder / "venv/bin"


@pytest.mark.parametrize("task", ["board", "layer"])
def test_the_demo_runs(programs, tmp_path, task):
    said = run(programs / "flawbox", "demo", task, "--count=2", "--interval=0.5", cwd=tmp_path)
    assert "pass" in said.lower() or "fail" in said.lower(), said


def test_it_provisions_a_card_with_itself_and_examines_a_box(programs, tmp_path):
    write_settings(tmp_path)
    flawbox = programs / "flawbox"
    run(flawbox, "provision", "kit", "pi-bookworm", "--wheels-only", cwd=tmp_path)
    run(flawbox, "provision", "pi", flash(tmp_path / "bootfs"), cwd=tmp_path)
    with zipfile.ZipFile(*tmp_path.glob("bootfs/flawbox/wheels/flawbox-*.whl")) as wheel:
        assert "firmware_config/systemd/flawbox.service" in wheel.namelist()
    assert "matches" in run(flawbox, "doctor", "--only=model", "--archive=a.zip", cwd=tmp_path)


@pytest.mark.parametrize("name", ["pi-trixie", "jetpack-6.2", "jetpack-7.2"])
def test_every_python_of_the_stock_images_has_all_its_wheels(tmp_path, name):
    image = STOCK_IMAGES[name].model_copy(update={"packages": {}})
    wheels = [name for name in make_kit(image, tmp_path).checksums if name.endswith(".whl")]
    assert all("aarch64" in wheel or "none-any" in wheel for wheel in wheels)
    assert any(f"cp3{image.python[2:]}" in wheel for wheel in wheels if "onnxruntime" in wheel)
