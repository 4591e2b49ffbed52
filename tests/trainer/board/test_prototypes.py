import torch

from trainer.board.edge_network import EdgeAutoencoder, EdgeScorer
from trainer.board.prototypes import choose_prototypes


def test_a_rare_look_gets_a_prototype_of_its_own():
    torch.manual_seed(0)
    plain, hole = torch.randn(5000, 8), torch.randn(3, 8) + 20
    prototypes = choose_prototypes(torch.cat([plain, hole]), 16)
    assert torch.cdist(hole, prototypes).amin(1).max() < 5


def test_a_uniform_surface_gives_finite_prototypes():
    assert torch.equal(choose_prototypes(torch.ones(10, 8), 16), torch.ones(16, 8))


def test_the_score_holds_the_distance_to_the_nearest_prototype():
    torch.manual_seed(0)
    network = EdgeAutoencoder(3).eval()
    network.prototypes.normal_()
    scorer, tile = EdgeScorer(network), torch.randint(0, 256, (1, 16, 16, 3), dtype=torch.uint8)
    scorer.odds_gain = 0
    nearest = torch.cdist(network(tile)[2].flatten(1), network.prototypes).min()
    torch.testing.assert_close(scorer(tile), nearest.expand(1, 1, 4, 4), atol=0.01, rtol=0)
