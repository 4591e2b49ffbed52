"""Starts a layer network from another machine's: all but the head, whatever its cameras."""

from collections.abc import Sequence

import torch

from edge.bundle.archive import Bundle
from export.bundling import stored_weights
from trainer.blocks import stored_pixel_kernels
from trainer.layer.edge_network import EdgeDscnn
from trainer.layer.paper_network import PaperDscnn

_IMAGE_KERNELS = {
    "local_leg.weight",
    "global_leg.0.weight",
    "global_leg.0.0.weight",
    "regional_leg.down.0.0.weight",
}
# These describe the new machine's images, or its classes.
_NOT_CARRIED = ("head.", "mean", "deviation", "stem.mean", "stem.whitening", "stem.kernels")


def transfer(source: Bundle, network: EdgeDscnn | PaperDscnn, inputs: Sequence[str]) -> None:
    weights = stored_weights(source)
    origins = _match_inputs([spec.name for spec in source.manifest.inputs], inputs)

    def rewired(kernels: torch.Tensor) -> torch.Tensor:
        uses = torch.tensor([origins.count(origin) for origin in origins])
        return kernels[:, origins] / uses[:, None, None]

    carried = {
        name: rewired(value) if name in _IMAGE_KERNELS else value
        for name, value in weights.items()
        if not name.startswith(_NOT_CARRIED)
    }
    network.load_state_dict(carried, strict=False)
    if isinstance(network, EdgeDscnn):
        on_pixels = stored_pixel_kernels(weights)
        network.stem.set_pixel_kernels(rewired(on_pixels).to(network.stem.kernels.device))


def _match_inputs(old: list[str], new: Sequence[str]) -> list[int]:
    """For each new input, the old one of the same name, or else of the same phase."""

    def likeness(name: str, other: str) -> tuple[bool, bool]:
        return name == other, name.rpartition("/")[2] == other.rpartition("/")[2]

    return [max(range(len(old)), key=lambda index: likeness(name, old[index])) for name in new]
