"""A small, fully convolutional denoising autoencoder: about 1,400 multiplications a pixel."""

import torch
from torch import nn
from torch.nn import functional as F

from edge.imaging.tiling import Tiling
from trainer.blocks import STEM_STRIDE, Residual, Stem, convolution

REPAIR_UNIT = 32  # grey levels
TEACHER_FEATURES, DESCRIPTOR, PROTOTYPES = 128 + 256, 48, 512
_ODDS_WEIGHT = 5.0  # against the distance, each in units of its own spread on good parts
_SOFTENING = 0.05  # keeps rounding errors out of the square root's steep start


class EdgeAutoencoder(nn.Module):
    """Restores a good surface from a damaged one, says where it had to, and describes it."""

    prototypes: torch.Tensor  # descriptors of good surface

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = Stem(channels, 32)
        self.down8 = nn.Sequential(convolution(32, 32, 2), Residual(32))
        self.down16 = nn.Sequential(convolution(32, 64, 2), Residual(64), Residual(64))
        self.narrow = nn.Conv2d(64, 32, 1)
        self.up8 = convolution(32, 32)
        self.damage = nn.Conv2d(32, 4, 1)
        self.repair = nn.Conv2d(32, 4 * channels, 1)
        self.damage.bias = nn.Parameter(torch.full((4,), -3.0))
        self.describe = nn.Sequential(convolution(64, 96), nn.Conv2d(96, DESCRIPTOR, 1))
        # Kept with the weights, so that further training uses the same descriptors.
        self.from_teacher = nn.Conv2d(TEACHER_FEATURES, DESCRIPTOR, 1).requires_grad_(False)
        self.register_buffer("prototypes", torch.zeros(PROTOTYPES, DESCRIPTOR))

    def forward(self, tile: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """uint8 [N, H, W, C] to the log-odds of damage and the repair, both for cells of 4x4
        pixels, and a descriptor for each cell of 16x16.

        The reconstruction is the tile plus REPAIR_UNIT times the repair [N, C, H / 4, W / 4].
        """
        at8 = self.down8(self.stem(tile))
        at16 = self.down16(at8)
        decoded = self.up8(at8 + F.interpolate(self.narrow(at16), scale_factor=2))
        odds, repair = (F.pixel_shuffle(head(decoded), 2) for head in (self.damage, self.repair))
        return odds, repair, self.describe(at16)


class EdgeScorer(nn.Module):
    """uint8 [N, H, W, C] to anomaly scores [N, 1, H / 4, W / 4].

    The odds of damage find faint, fine defects. The distance to the nearest prototype finds
    whatever is unlike the good parts, even if no artificial defect looked like it.
    """

    # The halo covers the whole receptive field, so tiles agree with the whole frame.
    tiling = Tiling(size=1472, halo=96, stride=STEM_STRIDE, align=16)

    def __init__(self, autoencoder: EdgeAutoencoder) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        self.offset, self.odds_gain, self.distance_gain = 0.0, 1.0, 1.0

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        odds, distances = self._both(tile)
        return odds * self.odds_gain + distances * self.distance_gain - self.offset

    @torch.no_grad()
    def scale_to(self, good_tiles: torch.Tensor) -> None:
        """Makes 0 the score of a usual good pixel, and 1 that of one in a thousand."""
        odds, distances = map(torch.cat, zip(*map(self._both, good_tiles.split(16)), strict=True))
        gains = [_ODDS_WEIGHT / _usual_and_spread(odds)[1], 1 / _usual_and_spread(distances)[1]]
        usual, spread = _usual_and_spread(odds * gains[0] + distances * gains[1])
        self.offset, self.odds_gain, self.distance_gain = (x / spread for x in (usual, *gains))

    def _both(self, tile: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        odds, _, descriptors = self.autoencoder(tile)
        cells, prototypes = descriptors.permute(0, 2, 3, 1), self.autoencoder.prototypes
        # |c - p|² = |c|² - (2 c.p - |p|²); a column of ones takes the last term into the product.
        terms = torch.cat([2 * prototypes, -prototypes.square().sum(1, keepdim=True)], 1)
        nearest = (F.pad(cells, (0, 1), value=1) @ terms.T).amax(3)
        distances = ((cells * cells).sum(3) - nearest + _SOFTENING).sqrt()[:, None]
        return (
            F.avg_pool2d(odds, 3, 1, 1, count_include_pad=False),
            F.interpolate(distances, scale_factor=4, mode="bilinear"),
        )


def _usual_and_spread(scores: torch.Tensor) -> tuple[float, float]:
    usual, rare = scores.quantile(torch.tensor([0.5, 0.999])).tolist()
    return usual, max(rare - usual, 1e-3)
