"""Layers that both edge networks are built from."""

import copy

import torch
from torch import nn
from torch.nn import functional as F

STEM_STRIDE = 4
_STEM_KERNEL = 6
_NOISE_VARIANCE = 4.0  # grey levels squared: whitening does not amplify what is weaker


def to_unit_planes(tile: torch.Tensor) -> torch.Tensor:
    return tile.float().permute(0, 3, 1, 2) / 255


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """Convolutions whose output is added to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = convolution(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.branch(x)


class Stem(nn.Module):
    """uint8 [N, H, W, C] to features [N, width, H / 4, W / 4].

    It learns its kernels in the whitened space of the training patches, where faint texture
    weighs as much as brightness. That costs nothing on the box: it folds into one convolution.
    """

    mean: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.kernels = nn.Conv2d(channels, width, _STEM_KERNEL, bias=False).weight
        self.norm = nn.BatchNorm2d(width)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("whitening", torch.eye(channels * _STEM_KERNEL**2))

    def adapt_to(self, tiles: torch.Tensor) -> None:
        """Takes the mean and the whitening from uint8 [N, H, W, C]."""
        pixels = tiles.permute(0, 3, 1, 2).float()
        self.mean.copy_(pixels.mean().round())  # whole, so that bfloat16 holds each pixel exactly
        patches = F.unfold(pixels, _STEM_KERNEL, stride=8).transpose(0, 1).flatten(1)
        variances, axes = torch.linalg.eigh(patches.double().cov())
        self.whitening.copy_(axes * (variances.clamp(0) + _NOISE_VARIANCE).rsqrt() @ axes.T)

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        pixels = F.pad(tile, (0, 0, 1, 1, 1, 1)).float().sub_(self.mean)
        features = F.conv2d(pixels.permute(0, 3, 1, 2), self.pixel_kernels(), stride=STEM_STRIDE)
        return self.norm(features).relu()

    @torch.no_grad()
    def folded(self) -> nn.Module:
        """The same function as in eval mode, for export."""
        mean, variance = self.norm.running_mean, self.norm.running_var
        assert mean is not None and variance is not None
        gain = self.norm.weight * (variance + self.norm.eps).rsqrt()
        kernels = self.pixel_kernels()
        offset = kernels.sum((1, 2, 3)) * self.mean + mean
        return _FoldedStem(kernels * gain[:, None, None, None], self.norm.bias - offset * gain)

    @torch.no_grad()
    def set_pixel_kernels(self, kernels: torch.Tensor) -> None:
        kernels = kernels.to(self.kernels.device)
        whitened = torch.linalg.solve(self.whitening, kernels.flatten(1), left=False)
        self.kernels.copy_((whitened * self.kernels.norm() / whitened.norm()).view_as(kernels))

    def pixel_kernels(self) -> torch.Tensor:
        with torch.autocast(self.kernels.device.type, enabled=False):
            return (self.kernels.flatten(1) @ self.whitening).view(self.kernels.shape)


def stored_pixel_kernels(weights: dict[str, torch.Tensor]) -> torch.Tensor:
    """The stem's kernels in a network's stored weights, as they act on pixels."""
    kernels = weights["stem.kernels"]
    return (kernels.flatten(1) @ weights["stem.whitening"]).view_as(kernels)


class _FoldedStem(nn.Module):
    """Reads interleaved channels as one wide plane, which spares transposing the whole frame."""

    def __init__(self, kernels: torch.Tensor, bias: torch.Tensor) -> None:
        super().__init__()
        width, channels = kernels.shape[:2]
        self.convolution = nn.Conv2d(
            1,
            width,
            (_STEM_KERNEL, _STEM_KERNEL * channels),
            (STEM_STRIDE, STEM_STRIDE * channels),
            (1, channels),
        )
        wide = kernels.permute(0, 2, 3, 1).flatten(2)[:, None]
        self.convolution.load_state_dict({"weight": wide, "bias": bias})

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        return self.convolution(tile.flatten(2)[:, None].float()).relu()


def for_export(network: nn.Module) -> nn.Module:
    """A copy of `network` on the CPU, in eval mode, with its stem folded."""
    deployed = copy.deepcopy(network).cpu().eval()
    for name, module in list(deployed.named_modules()):
        if isinstance(module, Stem):
            deployed.set_submodule(name, module.folded())
    return deployed
