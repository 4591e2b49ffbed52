import gc
import os
import subprocess
import sys
import warnings
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import settings

import edge  # noqa: F401  sets the environment that OpenCV and onnxruntime read as they load

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Tests run side by side, and torch's threads crawl when they compete for cores.
os.environ["OMP_NUM_THREADS"] = "1"

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def flawbox():
    """Runs the command in a process of its own, as a user does."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "edge", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    """Timings and engines stay out of the user's cache, and out of other tests."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / uuid4().hex))


@pytest.fixture(scope="module")
def no_old_garbage():
    """Or what an earlier test left open would warn inside a test that forbids warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        gc.collect()


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not beside this checkout, in ../shared/data")
    return SHARED_DATA
