import time

import cv2
import numpy as np
import pytest
import torch

from edge.bundle.manifest import BoardRules
from edge.imaging.images import list_images, read_image, write_image
from edge.inspector.inspector import Inspector
from tests.toy_bundles import board_bundle, board_image
from trainer.board.dataset import board_samples
from trainer.board.holding_out import hold_out, split_defects
from trainer.board.planted_trial import ROUNDS, try_planted
from trainer.board.screening import find_broken, find_unusable
from trainer.board.set_aside import show_set_aside
from trainer.board.survey import BoardReader, survey
from trainer.job import TrainingJob
from trainer.machine import TrainingMachine
from trainer.options import TrainOptions


@pytest.fixture(scope="module")
def images(boards):
    return [read_image(path) for path in list_images(boards / "train/good")]


@pytest.fixture
def job(tmp_path):
    options = TrainOptions(tmp_path, tmp_path / "oak.flawbox")
    return TrainingJob.begin(
        "board", options, TrainingMachine(torch.device("cpu")), time.monotonic()
    )


def surveyed(folder, images, channels=3):
    for name, image in images.items():
        write_image(folder / f"good/{name}.bmp", image)
    return survey(board_samples(folder, "train"), BoardReader(channels, {}), 256, (128, 128))


def names(aside):
    return sorted(entry.frame.sample.path.stem for entry in aside)


def shoot_again(image, rng):
    move = cv2.getRotationMatrix2D((300, 230), rng.uniform(-0.5, 0.5), 1)
    move[:, 2] += rng.uniform(-8, 8, 2)
    moved = cv2.warpAffine(image, move, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    noise = rng.normal(0, 2, (*image.shape[:2], 1))
    return np.clip(moved * rng.uniform(0.9, 1.05) + noise, 0, 255).astype(np.uint8)


def test_shots_of_one_board_are_held_out_together(images, tmp_path):
    rng = np.random.default_rng(0)
    shots = {f"{b}-{n}": shoot_again(images[b], rng) for b in range(6) for n in range(5)}
    frames = surveyed(tmp_path, shots)
    assert len({(frame.sample.path.name[0], frame.group) for frame in frames}) == 6
    fitted, held = (
        {frame.sample.path.name[0] for frame in side}
        for side in hold_out(frames, frozenset(), 0.05, 0)
    )
    assert (len(fitted), len(held), fitted & held) == (4, 2, set())


@pytest.mark.parametrize(("count", "held"), [(1, 0), (6, 2)])
def test_shots_of_one_defect_are_no_evidence_for_each_other(images, tmp_path, count, held):
    rng = np.random.default_rng(0)
    write_image(tmp_path / "train/good/0.png", images[-1])
    for board in range(count):
        for shot in range(4):
            write_image(
                tmp_path / f"train/crack/{board}-{shot}.png", shoot_again(images[board], rng)
            )
    defective = [sample for sample in board_samples(tmp_path, "train") if sample.is_defective]
    learned, checked = split_defects(defective, BoardReader(3, {}, None))
    assert (len(learned), len(checked)) == (4 * (count - held), held)
    assert not {s.path.name[0] for s in learned} & {s.path.name[0] for s in checked}


def test_different_good_boards_stay_apart_and_none_is_set_aside(images, job, tmp_path):
    frames = surveyed(tmp_path, dict(enumerate(images)))
    assert len({frame.group for frame in frames}) == len(images)
    assert find_unusable(frames) + find_broken(frames, BoardRules(), job) == []


def test_dark_blurred_and_blank_frames_are_set_aside_and_shown(images, job, tmp_path, capsys):
    bad = {
        "dark1": images[0] // 6,
        "dark2": images[1] // 5,
        "blurred": cv2.GaussianBlur(images[2], (0, 0), 4),
        "blank": np.full_like(images[3], (0, 0, 1)),
    }
    aside = find_unusable(surveyed(tmp_path, dict(enumerate(images[4:])) | bad))
    assert names(aside) == sorted(bad)
    show_set_aside(job, aside)
    assert "Set aside good/blurred.bmp: " in capsys.readouterr().err
    assert read_image(tmp_path / "oak.set-aside.png").shape[1] > 4 * 300
    show_set_aside(job, [])
    assert not (tmp_path / "oak.set-aside.png").exists()


def test_an_even_spread_of_exposures_stays_whole(images, tmp_path):
    gains = np.geomspace(0.15, 1, len(images))
    lit = {n: (image * gains[n]).astype(np.uint8) for n, image in enumerate(images)}
    assert find_unusable(surveyed(tmp_path, lit)) == []


def test_a_broken_board_is_set_aside_unless_the_break_is_ignored(images, job, tmp_path):
    corners = np.array([[260, 170], [330, 200], [380, 180], [350, 290], [300, 240], [250, 280]])
    broken = cv2.fillPoly(images[0].copy(), [corners], (25, 25, 25))
    frames = surveyed(tmp_path, dict(enumerate(images[1:])) | {"broken": broken})
    (entry,) = find_broken(frames, BoardRules(), job)
    assert names([entry]) == ["broken"]
    assert entry.place == pytest.approx((0.5, 0.5), abs=0.15)
    middle = [(0.2, 0.15), (0.8, 0.15), (0.8, 0.85), (0.2, 0.85)]
    assert find_broken(frames, BoardRules(ignore=[middle]), job) == []


@pytest.mark.parametrize(("level", "caught"), [(0.5, ROUNDS), (2.5, 0)])
def test_planted_defects_tell_a_working_model_from_a_blind_one(tmp_path, level, caught):
    frames = surveyed(tmp_path, {n: board_image(seed=n) for n in range(2)}, channels=1)
    left = [(0, 0), (0.6, 0), (0.6, 1), (0, 1)]
    inspector = Inspector(board_bundle(level, board=BoardRules(ignore=[left])))
    trial = try_planted(inspector, [frame.sample for frame in frames], BoardReader(1, {}))
    assert (trial.gross, trial.passed) == (caught, bool(caught))
