"""A small, fully convolutional denoising autoencoder: about 1,100 multiplications a pixel."""

import torch
from torch import nn
from torch.nn import functional as F

from edge.tiling import Tiling
from trainer.blocks import STEM_STRIDE, Residual, Stem, convolution

REPAIR_UNIT = 32  # grey levels


class EdgeAutoencoder(nn.Module):
    """Restores a good surface from a damaged one, and says where it had to."""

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

    def decode(self, tile: torch.Tensor) -> torch.Tensor:
        at8 = self.down8(self.stem(tile))
        return self.up8(at8 + F.interpolate(self.narrow(self.down16(at8)), scale_factor=2))

    def forward(self, tile: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """uint8 [N, H, W, C] to maps of 4x4 cells: the log-odds of damage, and the repair.

        The reconstruction is the tile plus REPAIR_UNIT times the repair [N, C, H / 4, W / 4].
        """
        features = self.decode(tile)
        return F.pixel_shuffle(self.damage(features), 2), F.pixel_shuffle(self.repair(features), 2)


class EdgeScorer(nn.Module):
    """uint8 [N, H, W, C] to anomaly scores [N, 1, H / 4, W / 4]."""

    # The halo covers the whole receptive field, so tiles agree with the whole frame.
    tiling = Tiling(size=1472, halo=96, stride=STEM_STRIDE, align=16)

    def __init__(self, autoencoder: EdgeAutoencoder) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        self.offset, self.gain = 0.0, 1.0

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        odds = F.pixel_shuffle(self.autoencoder.damage(self.autoencoder.decode(tile)), 2)
        return (F.avg_pool2d(odds, 3, 1, 1, count_include_pad=False) - self.offset) * self.gain

    @torch.no_grad()
    def scale_to(self, good_tiles: torch.Tensor) -> None:
        """Makes 0 the score of a usual good pixel, and 1 that of one in a thousand."""
        scores = torch.cat([self(tiles) for tiles in good_tiles.split(16)])
        usual, rare = scores.quantile(torch.tensor([0.5, 0.999])).tolist()
        self.offset, self.gain = usual, 1 / max(rare - usual, 1e-3)
