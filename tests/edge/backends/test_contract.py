"""What every backend must do. On a Jetson, the `real` cases run the same on the GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest

from edge.backends.choice import open_backend
from edge.backends.proof import reference_tiles, worst_error
from edge.base.errors import FlawboxError
from edge.inspector.inspector import Inspector
from tests.edge.backends.fake_tensorrt import VERSIONS
from tests.edge.backends.jetson import fake_jetson
from tests.small_network import LOWERINGS, TILING, graph, run, small_bundle, texture, tiles

CASES = [("cpu", "float32"), ("cpu", "int8")] + [
    (where, f"tensorrt-{precision}")
    for where in (*VERSIONS, "real")
    for precision in ("fp16", "int8")
]
ALLOWED_ERROR = {"float32": 1e-5, "fp16": 0.01, "int8": 0.1}  # of the output's range


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def opened(request, tmp_path_factory):
    where, name = request.param
    if where == "real" and not (find_spec("tensorrt") and find_spec("pycuda")):
        pytest.skip("needs TensorRT, pycuda and a GPU")
    bundle = small_bundle(*LOWERINGS)
    variant = next(variant for variant in bundle.manifest.variants if variant.name == name)
    with pytest.MonkeyPatch.context() as patch:
        if where in VERSIONS:
            fake_jetson(patch, where)
        backend = open_backend(bundle, variant, tmp_path_factory.mktemp("cache"))
    with closing(backend):
        yield bundle, variant, backend


def assert_right(opened, given, outputs):
    expected = run(graph(), given)
    assert all(output.dtype == np.float32 for output in outputs)
    assert np.shape(outputs) == expected.shape
    assert np.abs(outputs - expected).max() <= ALLOWED_ERROR[opened[1].precision] * np.ptp(expected)


@pytest.mark.parametrize("count", [1, 7, 8, 23])
def test_gives_each_tile_its_own_output_in_order(opened, count):
    given = tiles(count)
    assert_right(opened, given, list(opened[2].run(iter(given))))


def test_takes_every_tile_size_in_turn(opened):
    for height, width in [(8, 8), (TILING.size, TILING.size), (40, TILING.size), (64, 96)]:
        given = tiles(2, height, width)
        assert_right(opened, given, list(opened[2].run(given)))


def test_no_tiles_give_no_outputs(opened):
    assert list(opened[2].run([])) == []


def test_is_sound_after_a_run_was_abandoned(opened):
    next(opened[2].run(tiles(20, seed=50)))
    given = tiles(9)
    assert_right(opened, given, list(opened[2].run(given)))


def test_serves_several_threads_at_once(opened):
    together = threading.Barrier(3)

    def inspect(seed):
        given = tiles(16, seed=seed)
        together.wait()
        return given, list(opened[2].run(given))

    with ThreadPoolExecutor(3) as threads:
        for given, outputs in threads.map(inspect, [0, 100, 200]):
            assert_right(opened, given, outputs)


def test_a_wrong_input_is_an_error_that_passes(opened):
    given = tiles(1)
    with pytest.raises(FlawboxError):
        list(opened[2].run([given[0] | {"tile": np.zeros((1, 64, 96, 3), np.uint8)}]))
    assert_right(opened, given, list(opened[2].run(given)))


def test_passes_its_proof(opened):
    bundle, variant, backend = opened
    assert backend.name == variant.runtime
    assert worst_error(backend, reference_tiles(bundle), variant) <= variant.tolerance


def test_a_frame_of_several_tiles_gets_the_mask_of_float32(opened):
    bundle, variant, backend = opened
    frame = texture(300, 1001)
    expected = Inspector(bundle).inspect_stack(frame).mask()
    found = Inspector(bundle, None, variant, backend).inspect_stack(frame).mask()
    assert len(np.unique(expected)) > 1
    assert (found == expected).mean() > 0.95
