import pytest


@pytest.fixture(scope="session")
def boards(flawbox, tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards") / "data"
    flawbox("simulate", "board", "--out", folder, "--count", 20, "--size", "614x460")
    return folder
