from dataclasses import replace

import numpy as np
import pytest

from edge.base.errors import FlawboxError
from edge.bundle.archive import load_bundle
from edge.bundle.manifest import Input
from edge.inspector.inspector import Inspector
from edge.simulator.layer import SimulatedBuild
from edge.simulator.powder_bed import CLASSES
from edge.tasks.judging import Adjustments
from edge.tasks.layer.bed_check.check import USUAL_BED, BedCheck
from edge.tasks.layer.bed_check.marks import BARE
from edge.tasks.layer.task import LayerTask
from edge.tasks.monitoring import AlarmRule, check_rules
from tests.toy_bundles import layer_bundle
from trainer.layer.usual_bed import learn_bed_check

SIZE = (384, 384)
INPUTS = [Input(name="fusion", channels=1), Input(name="spread", channels=1)]
PART, SPATTER = 1, 2


def stack_of(layer):
    return np.dstack([layer.fusion, layer.spread])


@pytest.fixture(scope="module")
def bed():
    """From one build, so that its parts are in the usual image; half its layers are faulty."""
    build = SimulatedBuild(1, SIZE)
    return learn_bed_check(INPUTS, [stack_of(build.layer(n)) for n in range(1, 21)])


def judge_with(bed, taught, **adjustments):
    bundle = layer_bundle()
    pixels = {name: int(name in ("powder", "part", *taught)) for name in bundle.manifest.classes}
    rules = bundle.manifest.layer.model_copy(update={"bed": bed.rules})
    changes = {"inputs": INPUTS, "layer": rules, "training": {"pixels": pixels}}
    manifest = bundle.manifest.model_copy(update=changes)
    bundle = replace(bundle, manifest=manifest, files=bundle.files | bed.files())
    return LayerTask().judge(bundle, manifest.variants[0], Adjustments(**adjustments)), bundle


def clean_layer(seed=7):
    layer = SimulatedBuild(seed, SIZE).layer(1)
    assert layer.labels.max() == CLASSES.index("part")
    return stack_of(layer), layer.labels.copy()


def test_clean_layers_of_other_builds_pass(bed):
    judge, _ = judge_with(bed, [])
    for seed in range(10, 22):
        stack, parts = clean_layer(seed)
        assert judge.judge(parts * 0, stack, 1).verdict == "pass"


def test_the_place_where_a_large_part_stood_in_training_is_no_fault():
    layers = [SimulatedBuild(1, SIZE).layer(1).spread[..., None].copy() for _ in range(4)]
    for layer in layers:
        layer[100:280, 100:280] += 60
    bed = learn_bed_check(INPUTS[:1], layers)
    assert not bed.mark({"fusion": SimulatedBuild(2, SIZE).layer(1).fusion}).any()


@pytest.mark.parametrize(
    ("name", "place", "gain"),
    [
        ("recoater_streaking", np.s_[200:204, :], 0.9),
        ("recoater_streaking", np.s_[:, 200:204], 1.1),
        ("incomplete_spreading", np.s_[100:250, 320:], 0.75),
        ("anomaly", np.s_[180:200, 180:200], 0.7),
    ],
)
def test_a_fault_is_marked_where_it_is_and_named(bed, name, place, gain):
    judge, _ = judge_with(bed, [])
    stack, parts = clean_layer()
    stack[(*place, 1)] = stack[(*place, 1)] * gain
    for found in judge.judge(parts, stack, 1), judge.judge_early({"spread": stack[..., 1:]}):
        assert [n for n, total in found.totals.items() if total.over_limit] == [name]
        marked = found.cells == found.totals[name].mask_value
        assert marked[place].mean() > 0.6
        assert marked[place].sum() > 0.4 * marked.sum()


@pytest.mark.parametrize(("depth", "is_short_feed"), [(26, True), (6, False)])
def test_a_thin_wedge_along_the_rim_is_a_short_feed_but_a_line_is_not(bed, depth, is_short_feed):
    stack, _ = clean_layer()
    spread, rim = stack[..., 1].copy(), 2 * bed._beds["spread"].inside[96].argmax()
    for row in range(30, 350):
        spread[row, : rim + round(depth * (1 - abs(row - 190) / 200))] //= 2
    marks = bed.mark({"spread": spread})
    assert marks.any() and (marks[marks > 0] == BARE).mean() == is_short_feed


def test_a_part_that_shows_through_the_powder_is_raised(bed):
    stack, parts = clean_layer()
    stack[:190, :190, 1] = stack[:190, :190, 0] if parts[:190, :190].any() else 0
    assert judge_with(bed, [])[0].judge(parts, stack, 1).totals["super_elevation"].over_limit


def test_beside_a_labelled_model_only_what_it_does_not_explain_is_an_anomaly(bed):
    judge, _ = judge_with(bed, ["spatter"])
    assert judge.defect_classes == ["spatter", "anomaly"]
    stack, mask = clean_layer()
    stack[180:200, 180:200] //= 2
    assert judge.judge(mask.copy(), stack, 1).reason == "over the area limit: anomaly"
    mask[180:200, 180:200] = SPATTER
    assert judge.judge(mask, stack, 1).totals["anomaly"].area == 0


def test_the_demo_bundle_passes_a_clean_spread_image_larger_than_it_was_trained_on():
    judge = Inspector(load_bundle("demo:layer")).judge
    spread = SimulatedBuild(1, (2325, 2325)).layer(1).spread
    assert judge.judge_early({"spread": spread[..., None]}).verdict == "pass"


def test_a_fusion_image_alone_gives_no_early_verdict(bed):
    assert judge_with(bed, [])[0].judge_early({"fusion": clean_layer()[0][..., :1]}) is None


def test_a_class_that_was_never_taught_does_not_read_as_clean(bed):
    judge, _ = judge_with(bed, ["spatter"])
    stack, mask = clean_layer()
    assert "debris" not in judge.judge(mask, stack, 1).totals
    with pytest.raises(FlawboxError, match="no defect class debris"):
        check_rules([AlarmRule(name="a", classes=["debris"])], judge.defect_classes, True, True)


@pytest.mark.parametrize("content", [b"", b"\x02\0\0\0\0\0\0\0{}"])
def test_a_damaged_usual_bed_is_refused(bed, content):
    bundle = judge_with(bed, [])[1]
    with pytest.raises(FlawboxError, match=r"usual_bed\.safetensors is missing or damaged"):
        BedCheck.of(replace(bundle, files=bundle.files | {USUAL_BED: content}))
