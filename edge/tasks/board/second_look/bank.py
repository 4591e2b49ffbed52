"""Measures how far the backbone's tokens lie from a collection of known ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge.tasks.board.second_look.examples import Example

COMPONENTS, NEIGHBOURS = 128, 8
# For each neighbour after the first. Without it, a mixture of far tokens could match anything.
_DAMPING = 0.01
_SURROUNDINGS_PER_FRAME, _MOST_SURROUNDINGS = 64, 12_000  # tokens
_RARITY_COMPONENTS, _RARITY_SAMPLE, _RARITY_POWER = 32, 2000, 4
_TOKENS_AT_ONCE = 256


@dataclass(frozen=True)
class Bank:
    """Known tokens, in a few principal components."""

    axes: np.ndarray  # [features, components]
    columns: np.ndarray  # [components + 1, tokens]: each token over minus half its squared length
    neighbours: int

    @classmethod
    def of(cls, tokens: Iterable[np.ndarray], axes: np.ndarray, neighbours: int) -> "Bank":
        pieces = (axes.T @ some.reshape(-1, len(axes)).T for some in tokens)
        columns = np.hstack([np.vstack([some, -np.square(some).sum(0) / 2]) for some in pieces])
        return cls(axes, columns, neighbours)

    def distances(self, descriptors: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """Of each token in [spots, tokens, features], from the best mixture of its neighbours.

        A mixture fills the gaps between the known tokens, which the nearest alone would take for
        something new. `hidden` marks known tokens to leave out.
        """
        rows = descriptors.reshape(-1, len(self.axes)) @ self.axes
        batches = np.array_split(rows, len(rows) // _TOKENS_AT_ONCE + 1)
        nearest = np.concatenate([self._nearest(batch, hidden) for batch in batches])
        offsets = (self.columns.T[nearest, :-1] - rows[:, None]).astype(float)
        damping = (_DAMPING * (self.neighbours - 1) + 1e-9) * np.eye(self.neighbours)
        products = offsets @ offsets.transpose(0, 2, 1) + damping
        shares = np.linalg.solve(products, np.ones((*nearest.shape, 1)))
        return np.asarray(shares.sum((1, 2)) ** -0.5).reshape(descriptors.shape[:2])

    def remainders(self, descriptors: np.ndarray) -> np.ndarray:
        """The length of what the components miss of each token. Something wholly new lies there."""
        return np.asarray(
            np.linalg.norm(descriptors - descriptors @ self.axes @ self.axes.T, axis=2)
        )

    def _nearest(self, rows: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
        closeness = np.pad(rows, ((0, 0), (0, 1)), constant_values=1) @ self.columns
        if hidden is not None:
            closeness[:, hidden] = -np.inf
        # For so few neighbours this is several times as fast as np.argpartition.
        nearest = np.empty((len(rows), self.neighbours), int)
        for rank in range(self.neighbours):
            nearest[:, rank] = closeness.argmax(1)
            closeness[np.arange(len(rows)), nearest[:, rank]] = -np.inf
        return nearest


def principal_axes(tokens: np.ndarray, count: int = COMPONENTS) -> np.ndarray:
    return np.ascontiguousarray(np.linalg.eigh(tokens.T @ tokens)[1][:, -count:])


def thin_surroundings(examples: Sequence[Example]) -> list[Example]:
    """Keeps mostly rare tokens, since a few suffice for plain surface."""
    counts = [len(example.surroundings) for example in examples]
    most = min(_SURROUNDINGS_PER_FRAME * int(np.count_nonzero(counts)), _MOST_SURROUNDINGS)
    if sum(counts) <= most:
        return list(examples)
    tokens, rng = np.concatenate([e.surroundings for e in examples]), np.random.default_rng(0)
    sample = tokens[rng.permutation(len(tokens))[: min(_RARITY_SAMPLE, len(tokens) // 8)]]
    axes = principal_axes(sample, _RARITY_COMPONENTS)
    rarity = Bank.of([sample], axes, 3).distances(tokens[None])[0] ** _RARITY_POWER
    kept = np.zeros(len(tokens), bool)
    kept[rng.choice(len(tokens), most, replace=False, p=rarity / rarity.sum())] = True
    return [
        replace(example, surroundings=example.surroundings[own])
        for example, own in zip(examples, np.split(kept, np.cumsum(counts)[:-1]), strict=True)
    ]
