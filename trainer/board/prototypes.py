"""Picks the few descriptors that stand for all good surface."""

import torch


def choose_prototypes(descriptors: torch.Tensor, count: int) -> torch.Tensor:
    """[n, D] to [count, D]: each time the one farthest from all so far, so that a rare hole or
    label gets one too. Each then moves to the mean of those nearest to it."""
    lengths = descriptors.square().sum(1)
    gaps, owners = torch.full_like(lengths, torch.inf), torch.zeros_like(lengths, dtype=torch.long)
    chosen = []
    for number in range(count):
        chosen.append(index := gaps.argmax())
        to_new = lengths - 2 * descriptors @ descriptors[index] + lengths[index]
        owners[to_new < gaps] = number
        gaps = gaps.minimum(to_new)
    members = owners[:, None].expand_as(descriptors)
    return descriptors[torch.stack(chosen)].scatter_reduce(0, members, descriptors, "mean")
