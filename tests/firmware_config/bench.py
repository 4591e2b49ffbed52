"""An installer's desk: settings, a flashed card, and the command."""

from pathlib import Path

from typer.testing import CliRunner

from edge.bundle.archive import REFERENCE, Bundle, save_bundle
from edge.bundle.reference import ReferenceTile, pack_reference, unpack_reference
from firmware_config.command import command
from tests.firmware_config.toy_archives import ISSUE
from tests.toy_bundles import board_bundle

SSH_KEY = (
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIBq0mPu6zNxEYkcZ0Jk0VJqYkq0mPu6zNxEYkcZ0Jk0V me@laptop"
)
CONFIG_TXT = "dtparam=audio=on\ncamera_auto_detect=1\n\n[cm5]\ndtoverlay=dwc2,dr_mode=host\n"
CMDLINE = "console=tty1 root=PARTUUID=35684e8a-02 rootwait\n"
IMAGER_USER_DATA = """#cloud-config
hostname: from-imager
manage_etc_hosts: true
users:
- name: owner
  lock_passwd: false
  passwd: $5$salt$IMAGERHASH
"""
BOX_TOML = """# By the saw
[box]
id = "line1"
[model]
bundle = "model.flawbox"
[source]
kind = "folder"
path = "incoming"
"""


def write_settings(folder, toml=BOX_TOML):
    save_bundle(board_bundle(), folder / "model.flawbox")
    (folder / "key.pub").write_text(f"{SSH_KEY}\n")
    (folder / "pin.txt").write_text("4711\n")
    (folder / "box.toml").write_text(toml)
    return folder / "box.toml"


def bundle_that_fails_its_proof():
    bundle = board_bundle()
    (tile,) = unpack_reference(bundle.files[REFERENCE])
    wrong = pack_reference([ReferenceTile(tile.feed, tile.expected + 1)])
    return Bundle(bundle.manifest, {**bundle.files, REFERENCE: wrong})


def flash(boot, user_data=None):
    """The files of a stock boot partition; with `user_data`, of one that has cloud-init."""
    (boot / "overlays").mkdir(parents=True)
    files = {"config.txt": CONFIG_TXT, "cmdline.txt": CMDLINE, "issue.txt": ISSUE}
    files |= {f"overlays/{name}.dtbo": "" for name in ("imx296", "vc4-kms-dsi-ili9881-7inch")}
    if user_data is not None:
        files |= {"user-data": user_data, "meta-data": "dsmode: local\ninstance_id: rpios-image\n"}
    for name, text in files.items():
        (boot / name).write_text(text)
    return boot


def provision(*arguments, typed=None):
    """In this process, so a refusal is a FlawboxError."""
    done = CliRunner().invoke(command, list(map(str, arguments)), typed, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
