import numpy as np
import pytest

from edge.tasks.board.second_look.head import Head, fit_head


def spots(count, place=0, seed=0):
    summaries = np.random.default_rng(seed).normal(0, 0.05, (count, 16)).astype(np.float32)
    summaries[:, 0] += place
    return summaries


def test_it_learns_two_kinds_that_lie_on_opposite_sides_of_the_good_spots():
    head = fit_head(spots(100), [spots(1, side, n) for n in range(5) for side in (-0.4, 0.4)])
    good, *kinds = (head.log_odds(spots(30, place, 9)) for place in (0, -0.4, 0.4))
    assert all(kind.min() > good.max() for kind in kinds)


def test_it_is_stored_without_loss():
    head = fit_head(spots(50), [spots(3, 0.4)])
    again = Head.from_arrays(head.to_arrays())
    assert again.log_odds(spots(9, 0.2)) == pytest.approx(head.log_odds(spots(9, 0.2)))


def test_a_stored_linear_head_keeps_its_scores():
    head = Head.from_arrays({"head": np.array([2.0, -1.0, 0.5])})
    assert head.log_odds(np.array([[3.0, 1.0]])) == pytest.approx([5.5])
