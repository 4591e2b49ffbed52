import os

import pytest

from tests.firmware_config.bench import flash, provision, write_settings
from tests.firmware_config.toy_archives import write_image, write_index


@pytest.fixture(scope="session")
def make_toy_kit(tmp_path_factory):
    index = write_index(tmp_path_factory.mktemp("pypi") / "wheels")

    def make(image, out, *options):
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("PIP_")]:
                patch.delenv(name)
            patch.setenv("PIP_CONFIG_FILE", os.devnull)
            patch.setenv("PIP_NO_INDEX", "1")
            patch.setenv("PIP_FIND_LINKS", str(index))
            provision(
                "kit", image, "--out", out, "--installed", image.with_suffix(".info"), *options
            )
        return out

    return make


@pytest.fixture(scope="session")
def pi_kit(make_toy_kit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pi")
    return make_toy_kit(write_image(folder, "pi"), folder / "kit")


@pytest.fixture(scope="session")
def jetson_kit(make_toy_kit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jetson")
    return make_toy_kit(write_image(folder, "jetson"), folder / "kit")


@pytest.fixture
def desk(tmp_path, pi_kit, monkeypatch):
    """The working folder, with box.toml, its model, and the kit."""
    folder = tmp_path / "desk"
    folder.mkdir()
    write_settings(folder)
    (folder / "kit").symlink_to(pi_kit)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def card(tmp_path):
    return flash(tmp_path / "bootfs")
