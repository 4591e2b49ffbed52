import time

import pytest
import torch

from edge.bundle.archive import load_bundle
from export.bundling import stored_weights
from trainer.board import edge_recipe
from trainer.board.edge_recipe import EdgeRecipe
from trainer.loop import Run
from trainer.options import TrainOptions
from trainer.training import train


@pytest.fixture
def run(boards, tmp_path, monkeypatch):
    """Trains by a clock that counts steps, with members of 7 steps, and returns the members."""
    for name, value in {"_PACING_STEPS": 3, "MEMBER_EPOCHS": 0, "FEWEST_MEMBER_STEPS": 7}.items():
        monkeypatch.setattr(edge_recipe, name, value)
    before_step, seen = EdgeRecipe.before_step, []

    def run(steps, killed_at=None):
        def watch(recipe, step, progress):
            seen.append(recipe)
            if step == killed_at:
                raise KeyboardInterrupt
            return before_step(recipe, step, progress)

        monkeypatch.setattr(Run, "progress", property(lambda run: min(run.steps / steps, 1)))
        monkeypatch.setattr(EdgeRecipe, "before_step", watch)
        train("board", TrainOptions(boards, tmp_path / "m.flawbox", minutes=1), time.monotonic())
        return [member.damage.weight for member in seen[-1]._members]

    with pytest.raises(KeyboardInterrupt):
        run(40, killed_at=17)
    return run, [member.damage.weight for member in seen[-1]._members]


def test_a_resumed_run_keeps_its_members_and_trains_the_rest(run):
    resume, before = run
    after = resume(40)
    assert (len(before), len(after)) == (2, 3)
    assert torch.equal(before[0], after[0])
    assert not torch.equal(after[1], after[2])


def test_resumed_with_no_time_left_it_ships_a_trained_member(run, tmp_path):
    resume, before = run
    resume(10)
    shipped = stored_weights(load_bundle(tmp_path / "m.flawbox"))["damage.weight"]
    assert any(torch.equal(shipped, member) for member in before)
