"""Powder-bed layers through the box: pairing, numbering and build alarms."""

import numpy as np

from edge.base.messages import TriggerCommand
from edge.bundle.archive import Bundle
from edge.simulator.layer import SimulatedBuild
from tests.edge.box.rig import (
    CAMERA,
    FOLDER,
    SIMULATOR,
    alarms,
    drop,
    inspected,
    results,
    running_box,
    wait_for,
)
from tests.toy_bundles import layer_bundle, layer_image
from trainer.layer.usual_bed import learn_bed_check

DEBRIS = [("debris", 10, 10, 20, 20)]


def drop_layer(folder, number, patches=(), phases=("spread", "fusion"), seed=0):
    for phase in phases:
        drop(folder / f"incoming/job/{phase}/{number}.png", layer_image(64, 64, patches, seed))


def test_pairs_come_out_in_layer_order_with_errors_for_what_is_missing(tmp_path):
    for number in (11, 10, 9, 7):
        drop_layer(tmp_path, number, phases=["fusion"] if number == 10 else ["spread", "fusion"])
    with running_box(tmp_path, FOLDER + "[pairing]\ndeadline_s = 0.3", bundle=layer_bundle) as box:
        found = [(r.build, r.layer, (r.reason or r.verdict).split(":")[0]) for r in results(box, 5)]
        drop_layer(tmp_path, 10, phases=["spread"])
        late = results(box, 6)[-1]
    expected = ["pass", "missing layer", "pass", "missing image", "pass"]
    assert found == [("job", 7 + index, word) for index, word in enumerate(expected)]
    assert (late.layer, late.verdict) == (10, "pass")


def test_an_alarm_is_published_and_outlasts_a_restart_within_a_pair(tmp_path, broker, scada):
    toml = FOLDER + '[[alarms]]\nname = "twice"\nclasses = ["debris"]\nlayers = 2'
    options = {"bundle": layer_bundle, "broker": broker}
    drop_layer(tmp_path, 1, DEBRIS)
    drop_layer(tmp_path, 2, DEBRIS, ["fusion"])
    with running_box(tmp_path, toml, **options) as box:
        results(box, 1)
        assert not alarms(box)
    drop_layer(tmp_path, 2, DEBRIS, ["spread"])
    with running_box(tmp_path, toml, **options) as box:
        (alarm,) = wait_for(lambda: scada.json("alarm", 1)[-1]["alarms"])
        scada.send("cmd/acknowledge", {"key": alarm["key"]})
        wait_for(lambda: box.status().alarms[0].acknowledged)
    assert (alarm["message"], alarm["layer"]["class"]) == (
        "twice: debris in layers 1 to 2 of job",
        "debris",
    )
    assert [tags["count"] for tags in scada.json("defects/spatter", 2)] == [0, 0]
    with running_box(tmp_path, toml, **options) as box:
        assert [alarm.acknowledged for alarm in box.status().alarms] == [True]
        drop_layer(tmp_path, 3)
        wait_for(lambda: not alarms(box))
        assert box.status().seq == 3


def test_each_camera_may_have_a_folder_of_its_own(tmp_path):
    toml = "".join(f'[sources.{n}]\nkind = "folder"\npath = "{n}"\n' for n in ("left", "right"))
    for name in ("left", "right"):
        drop(tmp_path / name / "job/fusion/1.png", layer_image(64, 64))
    with running_box(tmp_path, toml, bundle=layer_bundle(["left/fusion", "right/fusion"])) as box:
        assert [(r.build, r.layer, r.verdict) for r in results(box, 1)] == [("job", 1, "pass")]


def test_two_triggers_make_one_layer_and_a_lost_pulse_shifts_no_later_pair(tmp_path, camera):
    camera.script = [lambda seed=seed: layer_image(64, 64, seed=seed) for seed in range(5)]
    with running_box(tmp_path, CAMERA + "[pairing]\ngap_s = 0.1", bundle=layer_bundle) as box:
        for index, phase in enumerate(["fusion", "spread", "fusion", "fusion", "spread"]):
            box.trigger(TriggerCommand(build="job", phase=phase, request_id=index))
        found = [(r.layer, r.verdict, r.partner_request_id, r.request_id) for r in results(box, 3)]
        assert inspected(box).reason.startswith("wrong phase")
    assert found == [(1, "pass", "0", "1"), (2, "error", None, "2"), (3, "pass", "3", "4")]


def test_the_partner_of_a_failed_capture_is_an_error_too(tmp_path, camera):
    camera.script = [lambda: layer_image(64, 64), lambda: layer_image(50, 50)]
    toml = CAMERA + 'size = "64x64"'
    with running_box(tmp_path, toml, bundle=layer_bundle) as box:
        ids = [box.trigger(TriggerCommand(phase=phase)) for phase in ("fusion", "spread")]
        assert {r.id: r.verdict for r in results(box, 2)} == dict.fromkeys(ids, "error")


def test_the_simulator_renders_both_images_for_one_trigger(tmp_path):
    with running_box(tmp_path, SIMULATOR, bundle=layer_bundle) as box:
        first, second = inspected(box), inspected(box)
        assert sorted(wait_for(lambda: box.history.images(first.id))) == ["fusion", "spread"]
    assert (first.layer, second.layer, first.build) == (1, 2, second.build)
    assert first.verdict != "error"


def test_each_print_is_a_build_of_its_own_across_a_restart(tmp_path, flawbox):
    toml = FOLDER + "[pairing]\ngap_s = 0.1"
    for number in (1, 2, 3):
        drop_layer(tmp_path, number)
    with running_box(tmp_path, toml, bundle=layer_bundle) as box:
        results(box, 3)
        drop_layer(tmp_path, 1, DEBRIS, seed=1)
        assert results(box, 4)[-1].verdict == "fail"
    with running_box(tmp_path, toml, bundle=layer_bundle) as box:
        drop_layer(tmp_path, 2, DEBRIS, seed=1)
        drop_layer(tmp_path, 3, DEBRIS, seed=1)
        results(box, 6)
        verdicts = {b: [r.verdict for r in box.history.each_layer(b)] for b in box.history.builds()}
        assert "layers 1 to 3 of job (print 2)" in str(wait_for(lambda: alarms(box)))
    assert verdicts == {"job": ["pass"] * 3, "job (print 2)": ["fail"] * 3}
    assert len(flawbox("report", "state", cwd=tmp_path).stdout.splitlines()) == 2


def test_a_rewritten_first_layer_ends_no_alarm_and_makes_no_gap(tmp_path):
    for number in range(1, 24):
        drop_layer(tmp_path, number, DEBRIS)
    with running_box(tmp_path, bundle=layer_bundle) as box:
        results(box, 23)
        drop_layer(tmp_path, 1, seed=1)
        results(box, 24)
        assert box.rule_states == {"severe": False, "short_feed": False, "persistent": True}
        drop_layer(tmp_path, 24, DEBRIS)
        assert [(r.layer, r.print_number) for r in results(box, 25)[23:]] == [(1, 1), (24, 1)]
        wait_for(lambda: "layers 1 to 24" in str(alarms(box)))


def test_a_new_build_counts_from_one_under_a_new_name(tmp_path):
    with running_box(tmp_path, SIMULATOR, bundle=layer_bundle) as box:
        first = [inspected(box), inspected(box)][-1]
        box.new_build()
        second = inspected(box)
    assert (first.layer, second.layer, second.print_number) == (2, 1, 1)
    assert first.build != second.build


def test_a_short_feed_raises_its_alarm_before_the_fusion_image_comes(tmp_path):
    build, bundle = SimulatedBuild(1, (480, 480)), layer_bundle()
    stacks = [np.dstack([one.fusion, one.spread]) for one in map(build.layer, range(1, 13))]
    bed = learn_bed_check(bundle.manifest.inputs, stacks)
    rules = bundle.manifest.layer.model_copy(update={"bed": bed.rules})
    bundle = Bundle(bundle.manifest.model_copy(update={"layer": rules}), bundle.files | bed.files())
    spread = stacks[0][..., 1].copy()
    spread[100:250, 320:] = spread[100:250, 320:] * 0.7
    drop(tmp_path / "incoming/job/spread/1.png", spread)
    with running_box(tmp_path, bundle=bundle) as box:
        message = wait_for(lambda: alarms(box).get("layer/job/short_feed/incomplete_spreading/"))
        assert (message, box.status().seq) == (
            "short_feed: incomplete spreading in layer 1 of job",
            0,
        )
        drop(tmp_path / "incoming/job/fusion/1.png", stacks[0][..., 0].copy())
        assert results(box, 1)[0].verdict == "fail"
        assert message in alarms(box).values()
