"""The kit on arm64 Debian under QEMU: it installs offline, and judges as this machine does."""

import json
import shlex
from pathlib import Path

import pytest

from tests.firmware_config.bench import flash, provision, write_settings
from tests.firmware_config.debian_roots import PI_CORES, copy_root, debian_kit, emulate, stock_root

pytestmark = [pytest.mark.slow, pytest.mark.timeout(7200)]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    kit = debian_kit("bookworm", "arm64", {"base": ["python3-libgpiod"], "broker": ["mosquitto"]})
    root = copy_root(stock_root("bookworm", "arm64"), folder / "root")
    # No systemd runs here; test_boot.py has the real one.
    (root / "usr/local/bin/systemctl").symlink_to("/usr/bin/true")
    options = ["--kit", kit.folder, "--config", write_settings(folder), "--broker"]
    provision("pi", flash(root / "boot/firmware"), *options, "--display", "none")
    emulate(
        root, "/bin/sh /boot/firmware/firstrun.sh; sh /var/lib/flawbox-setup/install.sh --resume"
    )
    return root


def test_the_kit_installs_without_the_network(root):
    script = "import gpiod, numpy, platform; print(platform.machine(), numpy.__version__[:4])"
    assert emulate(root, f"/opt/flawbox/current/bin/python -c '{script}'") == "aarch64 1.24\n"
    assert (root / "usr/sbin/mosquitto").exists()
    assert not (root / "boot/firmware/flawbox").exists()
    assert "systemd.run" not in (root / "boot/firmware/cmdline.txt").read_text()


def test_int8_gives_the_verdicts_of_this_machine_on_both_pis(root, flawbox, monkeypatch):
    monkeypatch.chdir(root / "srv")
    assert flawbox("simulate", "board", "--out=boards", "--count=12").returncode == 0
    done = flawbox("export", "demo:board", "--target=pi4", "--data=boards", "--out=int8.flawbox")
    assert done.returncode == 0, done.stdout + done.stderr
    firsts = [str(min(kind.iterdir())) for kind in sorted(Path("boards/test").iterdir())]
    images = sorted(firsts, key=lambda image: "good" not in image)[:4]
    inspect = ["inspect", "int8.flawbox", "--variant=int8", "--json", *images]
    here = [json.loads(line) for line in flawbox(*inspect).stdout.splitlines()]
    assert {result["verdict"] for result in here} == {"pass", "fail"}
    for core in PI_CORES:
        script = f"cd /srv; flawbox {shlex.join(inspect)} || [ $? = 1 ]"
        there = [json.loads(line) for line in emulate(root, script, core).splitlines()]
        assert [result["verdict"] for result in there] == [result["verdict"] for result in here]
        worst = max(abs(a["score"] / b["score"] - 1) for a, b in zip(there, here, strict=True))
        print(f"{core}: {len(there)} verdicts agree; scores differ by {worst:.2%} at most")
