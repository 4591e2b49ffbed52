import shutil
import subprocess

import pytest

from firmware_config import UNITS

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def test_the_units_verify(tmp_path):
    for unit in UNITS.glob("*.service"):  # verify insists that the programs exist
        text = unit.read_text().replace("=/opt/flawbox/current/bin/flawbox", "=/bin/true")
        (tmp_path / unit.name).write_text(text.replace("=/usr/bin/cage", "=/bin/true"))
    command = ["systemd-analyze", "verify", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "flawbox" not in done.stderr


def test_the_daemons_exposure_is_at_most_three():
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=30"]
    subprocess.run([*command, UNITS / "flawbox.service"], capture_output=True, check=True)
