"""Paints artificial defects onto good images."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edge.images import Image
from trainer.board.defect_shapes import Shape, blob, crack, log_uniform, shard
from trainer.board.textures import smooth_noise

# A fill maps the covered pixels, float32 [H, W, C], to their damaged look.
Fill = Callable[[np.ndarray], np.ndarray]

FAINTEST_CHANGE = 4.0  # grey levels; anything less would teach the network to guess
FAINTEST_SIGNAL = 1.5  # change x sqrt(area) against the surface's own variation, per 10 px


class DefectPainter:
    """Draws from many shapes and fills, so that no one look can be memorized."""

    def __init__(
        self, rng: np.random.Generator, textures: Sequence[Image], donors: Sequence[Image]
    ) -> None:
        self._rng, self._textures, self._donors = rng, textures, donors
        recipes: list[tuple[float, Shape, Fill]] = [
            (4, blob, self._darken),
            (1.5, blob, self._lighten),
            (1.5, blob, self._tint),
            (1, blob, self._cover),
            (1.5, blob, self._transplant),
            (1.5, blob, self._disturb),
            (4, crack, self._darken),
            (1.5, crack, self._lighten),
            (0.5, crack, self._tint),
            (0.5, crack, self._transplant),
            (0.7, shard, self._darken),
            (0.8, shard, self._cover),
            (1.2, shard, self._transplant),
        ]
        self._recipes = [recipe[1:] for recipe in recipes]
        weights = np.array([recipe[0] for recipe in recipes])
        self._shares = weights / weights.sum()

    def paint(self, image: Image, count: int) -> tuple[Image, np.ndarray]:
        """A copy of `image` [H, W, C] with up to `count` defects, and their boolean mask."""
        painted, mask = image.copy(), np.zeros(image.shape[:2], bool)
        for _ in range(4 * count):
            count -= self._try_one(painted, mask)
            if not count:
                break
        return painted, mask

    def _try_one(self, image: Image, mask: np.ndarray) -> bool:
        shape, fill = self._recipes[self._rng.choice(len(self._recipes), p=self._shares)]
        coverage = shape(self._rng)
        top, left = self._place(image) - np.array(coverage.shape) // 2
        coverage = coverage[max(-top, 0) : len(mask) - top, max(-left, 0) : mask.shape[1] - left]
        top, left = max(top, 0), max(left, 0)
        window = np.s_[top : top + coverage.shape[0], left : left + coverage.shape[1]]
        inside = coverage > 0.4 * coverage.max()
        if inside.sum() < 12:
            return False
        before = image[window].astype(np.float32)
        change = (np.clip(fill(before), 0, 255) - before) * coverage[..., None]
        strength = cv2.blur(cv2.transform(np.abs(change), _mean_of(change)), (5, 5))
        typical = float(np.abs(change[inside]).mean())
        variation = min(float(before[inside].std(0).mean()), 25)
        signal = typical * min(np.sqrt(inside.sum()), 40) / 10
        if typical < FAINTEST_CHANGE or signal < FAINTEST_SIGNAL * variation:
            return False
        image[window] = before + change + 0.5
        # Black painted on black background is no defect.
        mask[window] |= inside & (strength > 0.2 * strength[inside].mean())
        return True

    def _place(self, image: Image) -> np.ndarray:
        """A centre for a defect. One in four seeks an edge, where real parts get chipped."""
        spots = self._rng.integers(
            image.shape[:2], size=(12 if self._rng.random() < 0.25 else 1, 2)
        )
        return max(spots, key=lambda s: image[s[0] : s[0] + 12, s[1] : s[1] + 12, 0].std())

    def _mottle(self, pixels: np.ndarray) -> np.ndarray:
        noise = smooth_noise(self._rng, *pixels.shape[:2], log_uniform(self._rng, 1.5, 14))
        return 1 + self._rng.uniform(0, 0.4) * noise[..., None]

    def _hue(self, pixels: np.ndarray, spread: float) -> np.ndarray:
        return np.exp(self._rng.normal(0, spread, pixels.shape[2])).astype(np.float32)

    def _darken(self, pixels: np.ndarray) -> np.ndarray:
        density = log_uniform(self._rng, 0.1, 1.6) * self._hue(pixels, 0.2)
        if self._rng.random() < 0.5:  # more of the surface's own pigment
            colour = pixels.mean((0, 1)) + 1
            density *= (colour.mean() / colour) ** self._rng.uniform(0, 2)
        return pixels * np.exp(-density * self._mottle(pixels))

    def _lighten(self, pixels: np.ndarray) -> np.ndarray:
        lift = log_uniform(self._rng, 0.1, 0.8) * (pixels.mean() + 20) * self._hue(pixels, 0.15)
        return pixels + lift * self._mottle(pixels)

    def _tint(self, pixels: np.ndarray) -> np.ndarray:
        grey = cv2.transform(pixels, _mean_of(pixels))[..., None]
        faded = pixels + (grey - pixels) * self._rng.uniform(-0.8, 0.9)
        return faded * self._hue(pixels, 0.08) * self._rng.uniform(0.7, 1.0)

    def _cover(self, pixels: np.ndarray) -> np.ndarray:
        texture = self._cut(self._textures, pixels)
        if self._rng.random() < 0.5:
            texture *= (
                pixels.mean((0, 1)) / (texture.mean((0, 1)) + 1) * self._rng.uniform(0.6, 1.1)
            )
        return pixels + (texture - pixels) * self._rng.uniform(0.3, 1)

    def _transplant(self, pixels: np.ndarray) -> np.ndarray:
        """Good material in the wrong place. Background on a board is a missing piece."""
        return self._cut(self._donors, pixels)

    def _disturb(self, pixels: np.ndarray) -> np.ndarray:
        """Changes the structure and keeps the brightness: warped, polished or roughened."""
        height, width = pixels.shape[:2]
        if self._rng.random() < 0.5:
            grain = log_uniform(self._rng, 5, 25)
            rows, columns = np.mgrid[:height, :width].astype(np.float32)
            x, y = (
                a + smooth_noise(self._rng, height, width, grain) * grain / 2
                for a in (columns, rows)
            )
            warped = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            return warped.reshape(pixels.shape)
        soft = cv2.GaussianBlur(pixels, (0, 0), self._rng.uniform(1.5, 4)).reshape(pixels.shape)
        return soft + (pixels - soft) * float(self._rng.choice([0, 0.2, 2.5, 3.5]))

    def _cut(self, images: Sequence[Image], like: np.ndarray) -> np.ndarray:
        """A piece of one of `images` with the shape of `like`."""
        source = np.rot90(images[self._rng.integers(len(images))], self._rng.integers(4))
        height, width, channels = like.shape
        top = self._rng.integers(max(source.shape[0] - height, 0) + 1)
        left = self._rng.integers(max(source.shape[1] - width, 0) + 1)
        piece = cv2.resize(
            source[top : top + height, left : left + width, :channels], (width, height)
        )
        return np.broadcast_to(np.atleast_3d(piece), like.shape).astype(np.float32)


def _mean_of(pixels: np.ndarray) -> np.ndarray:
    """The matrix with which cv2.transform averages the channels."""
    return np.full((1, pixels.shape[2]), 1 / pixels.shape[2], np.float32)
