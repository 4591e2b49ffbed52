import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import pytest

from edge.backends.choice import blank_feed
from edge.backends.proof import reference_tiles
from edge.base.errors import FlawboxError
from edge.bundle.archive import load_bundle, save_bundle
from edge.inspector.loading import load_model
from export.variants import int8
from export.variants.balancing import balanced
from export.variants.half import Half
from export.variants.int8 import CpuInt8, TensorRtInt8, fused_convolutions
from export.variants.integer_output import with_integer_output
from export.variants.network import Network, optimized
from export.variants.observing import Patches, observe
from export.variants.rounding import round_kernels
from export.variants.stems import with_casts_first, with_grouped_pixels
from export.variants.tensorrt_lint import tensorrt_faults
from tests.small_network import LOWERINGS, graph, network, run, small_bundle, texture, tiles


def error(candidate, given=None):
    given = given or tiles(4, seed=100)
    expected = run(graph(), given)
    return np.abs(run(candidate, given) - expected).max() / np.ptp(expected)


@pytest.mark.parametrize(
    "rewrite",
    [with_grouped_pixels, with_casts_first, lambda n: balanced(n, observe(n, tiles(4)).peaks)],
)
def test_exact_rewrites_change_the_graph_and_not_its_answer(rewrite):
    rewritten = rewrite(network()).to_bytes()
    assert rewritten != graph() and error(rewritten) < 1e-5


@pytest.mark.parametrize("name", LOWERINGS)
def test_any_choice_of_layers_gives_a_sound_graph(name):
    lowering, rng = LOWERINGS[name](network(), tiles(16)), np.random.default_rng(0)
    assert error(lowering.graph([])) < 1e-5
    for count in range(1, len(lowering.work) + 1):
        chosen = rng.choice(list(lowering.work), count, replace=False).tolist()
        lowered = lowering.graph(chosen)
        onnx.checker.check_model(lowered, full_check=True)
        assert 0 < error(lowered) < 0.06
        if name == "int8":
            assert fused_convolutions(lowered) == count
        else:
            assert tensorrt_faults(lowered) == []


def test_pixels_stay_integers_from_the_input_to_the_output():
    model = optimized(graph("int8"), onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL)
    kinds = [node.op_type for node in model.graph.node]
    assert kinds.count("DequantizeLinear") == 1
    assert not {"Conv", "Relu", "Add", "Resize"} & {*kinds}


def test_prototypes_are_compared_as_integers_and_no_less_exactly():
    bundle = load_bundle("demo:board")
    exact, given = bundle.files["graphs/float32.onnx"], [t.feed for t in reference_tiles(bundle)]
    lowering = CpuInt8(Network.simplified(exact), given)
    on_integers = lowering.graph(lowering.work)
    with patch.object(int8, "compare_as_integers", lambda *_: False):
        on_floats = lowering.graph(lowering.work)
    assert "MatMul" not in {node.op_type for node in onnx.load_from_string(on_integers).graph.node}
    assert "MatMul" in {node.op_type for node in onnx.load_from_string(on_floats).graph.node}
    expected, rounded = run(exact, given), run(on_floats, given)
    assert (run(on_integers, given) - rounded).std() < (rounded - expected).std() / 4


def test_an_integer_output_stands_for_the_same_values_and_gives_the_same_mask():
    floats = small_bundle("int8")
    lowered, steps = with_integer_output(graph("int8"))
    assert run(lowered, tiles(2)).dtype == np.uint8
    values = steps.size * (run(lowered, tiles(2)).astype(int) - steps.zero)
    assert np.allclose(values, run(graph("int8"), tiles(2)), atol=1e-5)
    assert with_integer_output(graph()) == (graph(), None)

    def mask(content, output_steps):
        variant = floats.manifest.variants[1].model_copy(update={"output_steps": output_steps})
        manifest = floats.manifest.model_copy(update={"variants": [variant]})
        bundle = replace(floats, manifest=manifest, files={**floats.files, variant.file: content})
        with closing(load_model(bundle)) as model:
            return model.inspector.network_map(texture(96, 128, 7))

    assert np.array_equal(mask(lowered, steps), mask(graph("int8"), None))
    with pytest.raises(FlawboxError, match="fails the self-test"):
        mask(lowered, None)


def test_tensorrts_form_does_not_fuse_in_onnxruntime():
    assert fused_convolutions(graph("tensorrt-int8")) < len(TensorRtInt8(network(), tiles(2)).work)


def test_fp16_leaves_out_layers_that_could_overflow():
    loud = network().constants | {"down.w": network().constants["down.w"] * 1e4}
    assert {"down", "stem"} & Half(network(), tiles(4)).work.keys() == {"down"}
    assert "down" not in Half(replace(network(), constants=loud), tiles(4)).work


def test_half_a_step_takes_the_bias_out_of_ties():
    given = tiles(8)
    exact = run(graph(), given) > 0

    def lost(lose_ties):
        lowering = CpuInt8(network(), given, lose_ties)
        return exact.mean() - (run(lowering.graph(lowering.work), given) > 0).mean()

    assert abs(lost(range(26))) < lost([]) / 3


@pytest.mark.parametrize("channels", [1, 3, 8])
def test_rounding_fits_sixteen_bits_and_beats_the_nearest_integer(channels):
    rng = np.random.default_rng(0)
    kernels = rng.normal(0, 1, (16, channels, 5, 5))
    # Like pixels: bright, and all nearly the same.
    rows = rng.normal(128, 40, (2000, 1)) + rng.normal(0, 2, (2000, 25 * channels))

    def output_error(covariance):
        rounded = round_kernels(kernels, np.zeros(16), Patches(rows.mean(0), covariance, 1), 128)
        integers, exact = (
            k.transpose(2, 3, 1, 0).reshape(-1, 16) for k in (rounded.integers, kernels)
        )
        pairs = np.add.reduceat(integers.astype(int), np.arange(0, len(integers), 2))
        assert 255 * np.abs(pairs).max() < 2**15 and np.abs(integers).max() > 64
        difference = rows @ (integers * rounded.scales - exact) + rounded.bias
        assert np.abs(difference.mean(0)).max() < 1e-3
        return difference.std()

    assert output_error(np.cov(rows.T)) < output_error(None) / 3


def _trainers_networks():
    from trainer.blocks import for_export
    from trainer.board.edge_network import EdgeAutoencoder, EdgeScorer
    from trainer.board.paper_network import DifferenceScorer, SkipAutoencoder
    from trainer.layer.edge_network import EdgeDscnn
    from trainer.layer.paper_network import PaperDscnn

    return {
        "board-edge": lambda: (for_export(EdgeScorer(EdgeAutoencoder(3))), 3),
        "board-paper": lambda: (DifferenceScorer(SkipAutoencoder()), 1),
        "layer-edge": lambda: (for_export(EdgeDscnn(2, 5)), 2),
        "layer-paper": lambda: (PaperDscnn(2, 5, 32), 2),
    }


@pytest.mark.parametrize(
    "kind",
    [
        "board-edge",
        "layer-edge",
        pytest.param("board-paper", marks=pytest.mark.slow),
        pytest.param("layer-paper", marks=pytest.mark.slow),
    ],
)
def test_each_preset_fuses_for_onnxruntime_and_keeps_tensorrts_rules(kind):
    import torch

    from export.onnx_graph import to_onnx

    module, channels = _trainers_networks()[kind]()
    inputs = small_bundle().manifest.inputs[:1] * channels
    manifest = small_bundle(tiling=module.tiling, inputs=inputs).manifest
    feed = blank_feed(manifest, 64)
    feed["tile"] = np.random.default_rng(0).integers(0, 256, feed["tile"].shape, np.uint8)
    exported = to_onnx(module, feed, module.tiling)
    assert b"_network.py" not in exported  # no stack traces
    two = {name: value.repeat(2, 0) for name, value in blank_feed(manifest, 100).items()}
    two["tile"] = np.random.default_rng(1).integers(0, 256, two["tile"].shape, np.uint8)
    expected = module(*map(torch.from_numpy, two.values())).detach().numpy()
    assert np.allclose(
        onnxruntime.InferenceSession(exported).run(None, two)[0], expected, atol=1e-3
    )
    simplified = Network.simplified(exported)
    for name, make in LOWERINGS.items():
        lowering = make(simplified, [feed])
        lowered = lowering.graph(lowering.work)
        assert len(lowering.work) >= 7
        if name == "int8":
            assert fused_convolutions(lowered) == len(lowering.work)
        else:
            assert tensorrt_faults(lowered) == []


@pytest.mark.slow
@pytest.mark.parametrize(("largest_pair", "proven"), [(CpuInt8.largest_pair, True), (254, False)])
def test_int8_is_the_same_on_avx2_without_vnni(tmp_path, monkeypatch, largest_pair, proven):
    if not (qemu := shutil.which("qemu-x86_64-static")):
        pytest.skip("needs qemu-user-static")
    monkeypatch.setattr(CpuInt8, "largest_pair", largest_pair)
    lowering, bundle = CpuInt8(network(), tiles(16)), small_bundle("int8")
    files = {**bundle.files, "graphs/int8.onnx": lowering.graph(lowering.work)}
    save_bundle(replace(bundle, files=files), tmp_path / "b.flawbox")
    script = (
        "import sys; from edge.bundle.archive import load_bundle;"
        "from edge.inspector import loading;"
        "print(loading.load_model(load_bundle(sys.argv[1]), variant='int8').trials[0].worst_error)"
    )
    command = [qemu, "-cpu", "Haswell", sys.executable, "-c", script, tmp_path / "b.flawbox"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if proven:
        assert float(done.stdout) < 0.03
    else:
        assert "worst reference pixel" in done.stderr
