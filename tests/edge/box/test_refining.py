"""`flawbox model refine`: the box learns from what its operator corrected."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from edge.base.errors import FlawboxError
from edge.box.refining import accept_refinement, propose_refinement
from edge.box.running import open_library, open_product
from edge.bundle.manifest import Variant
from edge.imaging.images import write_image
from edge.imaging.inspection import Frame
from edge.store.teaching import TaughtPicture, TeachingSets
from edge.tasks.board.refitting import lowered_for, shifted
from edge.tasks.board.second_look.examples import Label
from edge.tasks.board.threshold import GoodFrame
from tests.edge.box.rig import CAMERA, inspected, running_box, wait_for
from tests.toy_bundles import board_bundle
from tests.toy_second_look import SCRATCH, SPECK, marked_board, second_look_bundle

BLOT = (18, 18)
MIDDLE = (0.46, 0.45)  # where `marked_board` puts its mark


def scratched(seed):
    return marked_board(SCRATCH, seed)[..., 0]


def blotted(seed):
    return marked_board(BLOT, seed, 120)[..., 0]


def specked(seed):
    return marked_board(SPECK, seed)[..., 0]


@pytest.fixture(scope="module")
def bundle():
    """It fails scratches, and passes specks and faint blots."""
    held_out = [
        (marked_board(SPECK, 40 + n, 71 + n), Label(role="held_out", part=20 + n), None)
        for n in range(19)
    ]
    return second_look_bundle(held_out, level=1.35)


def teach(config, image, label, name, **more):
    write_image(path := config.box.state_dir.parent / f"{name}.png", image)
    picture = TaughtPicture(path=path, result_id=name, label=label, **more)
    TeachingSets(config.box.state_dir).add("toy-board", [picture])


def judged(config, image):
    library = open_library(config)
    with closing(open_product(library, library.selected(), config)) as running:
        return running.parts.inspect({"image": Frame(image, "test")})


@pytest.fixture
def config(tmp_path, camera, bundle):
    with running_box(tmp_path, CAMERA, bundle=bundle) as box:
        return box.config


def refined(config):
    library = open_library(config)
    return accept_refinement(library, propose_refinement(config, library, "toy-board"))


def test_a_running_box_previews_learns_and_rolls_back(tmp_path, camera, bundle):
    camera.script = [lambda: scratched(1), lambda: specked(2), lambda: scratched(3)]
    with running_box(tmp_path, CAMERA, bundle=bundle) as box:
        alarm, good = inspected(box), inspected(box)
        assert (alarm.verdict, good.verdict) == ("fail", "pass")
        wait_for(lambda: box.history.images(alarm.id) and box.history.images(good.id))
        teach(box.config, scratched(9), "false_alarm", "a")
        proposal = box.propose_refinement("toy-board")
        assert [(old.id, new) for old, new in proposal.changes] == [(alarm.id, "pass")]
        assert (proposal.compared, proposal.right_before, proposal.right_after) == (2, 0, 1)
        assert box.models.selected().id == alarm.model
        entry = box.accept_refinement(proposal)
        wait_for(lambda: box.status().model == entry.id)
        assert inspected(box).verdict == "pass"
        with pytest.raises(FlawboxError, match="changed meanwhile"):
            box.accept_refinement(proposal)
        assert box.models.rollback().id == alarm.model


def test_missed_defects_are_caught_afterwards_and_named(config):
    assert judged(config, blotted(99)).verdict == "pass"
    for n in range(4):
        teach(config, blotted(n), "missed", f"m{n}", point=MIDDLE if n else None, kind="Blot")
    refined(config)
    assert [defect.kind for defect in judged(config, blotted(99)).defects] == ["blot"]
    assert judged(config, specked(99)).verdict == "pass"


def test_the_level_comes_down_to_a_missed_defect_but_not_into_the_held_out_parts():
    held_out = [GoodFrame(np.array([score]), 1, n) for n, score in enumerate([0.2, 0.6, 1.1])]
    threshold = board_bundle(level=1).manifest.variants[0].threshold
    assert lowered_for([0.5, 0.8, 0.9], threshold, held_out).level == pytest.approx(0.7)
    assert lowered_for([0.5, 1.2], threshold, held_out).level == 1


def test_a_fit_that_would_pass_a_confirmed_defect_is_refused(config):
    teach(config, scratched(0), "defect", "real")
    for n in range(1, 12):
        teach(config, scratched(n), "false_alarm", f"f{n}")
    with pytest.raises(FlawboxError, match=r"1 confirmed defect.* would pass, such as result real"):
        refined(config)
    assert len(open_library(config).catalogue().entries) == 1


def test_a_correction_that_is_taken_back_is_unlearned(config):
    with pytest.raises(FlawboxError, match="no corrections"):
        refined(config)
    teach(config, scratched(1), "false_alarm", "slip")
    teach(config, specked(2), "good", "fine")
    refined(config)
    with pytest.raises(FlawboxError, match="would change nothing"):
        refined(config)
    TeachingSets(config.box.state_dir).remove(["slip"])
    refined(config)
    assert judged(config, scratched(99)).verdict == "fail"


def test_taking_back_every_correction_restores_the_trained_model(config):
    trained = judged(config, scratched(99))
    for n in range(3):
        teach(config, scratched(n), "false_alarm", f"slip{n}")
        refined(config)
    assert judged(config, scratched(99)).verdict == "pass"
    TeachingSets(config.box.state_dir).remove(["slip0", "slip1", "slip2"])
    refined(config)
    again = judged(config, scratched(99))
    assert (again.score, again.threshold) == pytest.approx(
        (trained.score, trained.threshold), abs=0.01
    )
    with pytest.raises(FlawboxError, match="no corrections"):
        refined(config)


@pytest.mark.parametrize(
    ("label", "grey", "moves"),
    [
        ("missed", 105, True),
        ("missed", 150, False),
        ("false_alarm", 90, True),
        ("false_alarm", 10, False),
    ],
)
def test_without_a_backbone_the_level_moves_within_bounds(tmp_path, camera, label, grey, moves):
    fitted = {"tail_scale": 0.2, "false_reject_rate": 0.05, "doubt_margin": 0.3}
    threshold = board_bundle().manifest.variants[0].threshold.model_copy(update=fitted)
    plain = board_bundle(variants=[Variant(name="float32", threshold=threshold)])
    with running_box(tmp_path, CAMERA, bundle=plain) as box:
        config, image = box.config, marked_board(SPECK, grey=grey)[..., 0]
    teach(config, image, label, "a")
    if moves:
        refined(config)
        assert judged(config, image).verdict == ("fail" if label == "missed" else "pass")
        TeachingSets(config.box.state_dir).remove(["a"])
        refined(config)
        assert judged(config, image).threshold == pytest.approx(threshold.level)
    else:
        with pytest.raises(FlawboxError, match="would change nothing"):
            refined(config)


def test_a_side_with_its_own_model_is_refined_alone_in_one_version(tmp_path, bundle):
    cameras = "".join(f"[sources.{name}]\nkind = 'simulator'\n" for name in ("top", "bottom"))
    with running_box(tmp_path, cameras) as box:
        config = box.config
    library = open_library(config)
    before = library.install(bundle, side="top")
    teach(config, scratched(1), "false_alarm", "a", input="top/image")
    after = refined(config)
    assert after.digest == before.digest and after.sides["top"] != before.sides["top"]
    assert library.rollback().id == before.id


def test_the_command_previews_and_installs_without_torch(config, tmp_path):
    teach(config, scratched(1), "false_alarm", "a")
    script = "import sys, edge.cli; sys.modules['torch'] = None; edge.cli.main()"

    def run(*options, answer=""):
        command = [sys.executable, "-c", script, "model", "refine", *options]
        done = subprocess.run(command, cwd=tmp_path, input=answer, capture_output=True, text=True)
        return done.stdout + done.stderr, len(open_library(config).catalogue().entries)

    text, versions = run("--dry-run")
    assert "1 of 1 corrections right, and the present one 0" in text and versions == 1
    text, versions = run()
    assert "Installed toy-board" in text and versions == 2


@pytest.mark.parametrize(
    ("before", "after", "level"),
    [(1.2, 1.2, 1.3), (1.4, 1.25, 1.25), (1.6, 1.1, 1.1), (0.8, 1.5, 1.5), (1.4, 1.6, 1.5)],
)
def test_the_level_never_moves_past_what_the_stored_frames_support(before, after, level):
    assert shifted(1.3, before, after) == pytest.approx(level)
