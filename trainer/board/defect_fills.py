"""What artificial defects look like. A fill maps float32 pixels [H, W, C] to damaged ones."""

from collections.abc import Sequence

import cv2
import numpy as np

from edge.imaging.images import Image
from trainer.board.defect_shapes import log_uniform
from trainer.board.textures import smooth_noise


class Fills:
    """Most fills stay in the material's own colours. A network that is shown only foreign colours
    learns to find those, and misses knots, cracks and dents."""

    def __init__(
        self,
        rng: np.random.Generator,
        textures: Sequence[Image],
        donors: Sequence[Image],
        blemishes: Sequence[Image],
    ) -> None:
        self._blemishes = blemishes
        self._rng, self._textures, self._donors = rng, textures, donors

    def pigment(self, pixels: np.ndarray) -> np.ndarray:
        if self._rng.random() < 0.5:  # a defect need not let the surface show through
            pixels = self._contrast(pixels, 0, 1)
        return self._deepen(pixels, log_uniform(self._rng, 0.12, 1.3) * self._mottle(pixels))

    def soak(self, pixels: np.ndarray) -> np.ndarray:
        """Pigment that gathers where the surface's own structure is dark."""
        grey = cv2.GaussianBlur(to_grey(pixels), (0, 0), 1)
        darkness = (grey.mean() - grey) / (grey.std() + 1) * self._rng.uniform(0.2, 0.8)
        density = log_uniform(self._rng, 0.12, 0.8) * np.clip(1 + darkness, 0, 2.5)
        return self._deepen(pixels, density[..., None])

    def caricature(self, pixels: np.ndarray) -> np.ndarray:
        """A blemish of the good parts, larger and stronger."""
        rng, (height, width) = self._rng, pixels.shape[:2]
        blemish = self._blemishes[int(rng.integers(len(self._blemishes)))]
        if rng.random() < 0.3:
            blemish = np.rot90(blemish).copy()
        grown = np.atleast_3d(cv2.resize(blemish, (width, height), interpolation=cv2.INTER_CUBIC))
        relief = grown / (_colour(grown) + 1) - 1
        laid = self._contrast(pixels, 0.2, 1) * (1 + relief * rng.uniform(1, 2.2))
        rows, columns = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
        core = np.clip((rng.uniform(0.25, 0.6) - np.hypot(rows, columns)) * 6, 0, 1)
        core *= np.exp(-3 * to_grey(relief)).clip(0.3, 2) * max(rng.uniform(-0.3, 0.6), 0)
        return self._deepen(laid, core[..., None].astype(np.float32))

    def dirt(self, pixels: np.ndarray) -> np.ndarray:
        density = log_uniform(self._rng, 0.1, 1.6) * self._hue(pixels, 0.2)
        return pixels * np.exp(-density * self._mottle(pixels))

    def lighten(self, pixels: np.ndarray) -> np.ndarray:
        lift = log_uniform(self._rng, 0.1, 0.8) * (_colour(pixels).mean() + 20)
        return pixels + lift * self._hue(pixels, 0.15) * self._mottle(pixels)

    def incise(self, pixels: np.ndarray) -> np.ndarray:
        """Darker or lighter by a few times the surface's finest grain."""
        grey = to_grey(pixels)
        grain = max(np.abs(grey - cv2.blur(grey, (5, 5))).mean(), 1.2)
        depth = min(grain * log_uniform(self._rng, 3, 12) / (grey.mean() + 1), 0.8)
        return pixels * np.float32(1 - depth if self._rng.random() < 0.8 else 1 + depth)

    def tint(self, pixels: np.ndarray) -> np.ndarray:
        faded = pixels + (to_grey(pixels)[..., None] - pixels) * self._rng.uniform(-0.8, 0.9)
        return faded * self._hue(pixels, 0.08) * self._rng.uniform(0.7, 1.0)

    def cover(self, pixels: np.ndarray) -> np.ndarray:
        texture = self._cut(self._textures, pixels)
        if self._rng.random() < 0.5:
            texture *= _colour(pixels) / (_colour(texture) + 1) * self._rng.uniform(0.6, 1.1)
        return pixels + (texture - pixels) * self._rng.uniform(0.3, 1)

    def blank(self, pixels: np.ndarray) -> np.ndarray:
        """One colour, often close to the surface's own, with only a camera's noise."""
        colour = (_colour(pixels) + 10) * np.exp(self._rng.normal(0, 0.5)) * self._hue(pixels, 0.1)
        noise = self._rng.standard_normal((*pixels.shape[:2], 1), np.float32)
        return np.minimum(colour, 240, dtype=np.float32) + noise * self._rng.uniform(0, 4)

    def transplant(self, pixels: np.ndarray) -> np.ndarray:
        """Good material in the wrong place. Background on a board is a missing piece."""
        return self._cut(self._donors, pixels)

    def graft(self, pixels: np.ndarray) -> np.ndarray:
        """The material's structure at another size and angle, in the colour of this place."""
        piece = self._cut(self._donors, pixels, zoom=log_uniform(self._rng, 0.4, 2.5))
        grafted = _colour(pixels) + (piece - _colour(piece)) * self._rng.uniform(1, 2.5)
        return self._deepen(grafted, self._rng.uniform(0, 0.4))

    def amplify(self, pixels: np.ndarray) -> np.ndarray:
        return self._deepen(self._contrast(pixels, 2, 4), self._rng.uniform(0, 0.2))

    def inclusion(self, pixels: np.ndarray) -> np.ndarray:
        """Concentric structure, as in a knot, blister or crater."""
        rng, (height, width) = self._rng, pixels.shape[:2]
        rows, columns = np.ogrid[:height, :width]
        radius = np.hypot(rows - height / 2, (columns - width / 2) * log_uniform(rng, 0.6, 1.6))
        radius += smooth_noise(rng, height, width, 12) * rng.uniform(0.3, 2)
        profile = smooth_noise(rng, 1, 300, log_uniform(rng, 1.5, 8))[0] * rng.uniform(0.04, 0.25)
        rings = profile.take(radius.astype(int), mode="clip")[..., None]
        density = log_uniform(rng, 0.05, 0.9) * self._mottle(pixels) + rings
        return self._deepen(self._contrast(pixels, 0, 1), density)

    def disturb(self, pixels: np.ndarray) -> np.ndarray:
        """Changes the structure and keeps the brightness: warped, polished or roughened."""
        rng, (height, width) = self._rng, pixels.shape[:2]
        if rng.random() < 0.5:
            grain = log_uniform(rng, 5, 25)
            y, x = (
                axis + smooth_noise(rng, height, width, grain) * grain / 2
                for axis in np.indices((height, width), np.float32)
            )
            warped = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            return warped.reshape(pixels.shape)
        soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1.5, 4)).reshape(pixels.shape)
        return soft + (pixels - soft) * float(rng.choice([0, 0.2, 2.5, 3.5]))

    def _deepen(self, pixels: np.ndarray, density: np.ndarray | float) -> np.ndarray:
        """More of the surface's own pigment, which takes most from the weakest channel."""
        colour = np.maximum(_colour(pixels), 1)
        absorption = (colour.mean() / colour) ** self._rng.uniform(0.4, 1.6) * self._hue(
            pixels, 0.05
        )
        return pixels * np.exp(-density * np.minimum(absorption, 4))

    def _contrast(self, pixels: np.ndarray, least: float, most: float) -> np.ndarray:
        colour = _colour(pixels)
        return colour + (pixels - colour) * self._rng.uniform(least, most)

    def _mottle(self, pixels: np.ndarray) -> np.ndarray:
        noise = smooth_noise(
            self._rng, len(pixels), pixels.shape[1], log_uniform(self._rng, 1.5, 14)
        )
        return 1 + self._rng.uniform(0, 0.4) * noise[..., None]

    def _hue(self, pixels: np.ndarray, spread: float) -> np.ndarray:
        return np.exp(self._rng.normal(0, spread, pixels.shape[2])).astype(np.float32)

    def _cut(self, images: Sequence[Image], like: np.ndarray, zoom: float = 1) -> np.ndarray:
        """A piece of one of `images`, turned by quarters, with the shape of `like`."""
        source, turns = images[int(self._rng.integers(len(images)))], int(self._rng.integers(4))
        size = like.shape[:2] if turns % 2 else like.shape[1::-1]
        width, height = (max(round(side / zoom), 1) for side in size)
        top = self._rng.integers(max(source.shape[0] - height, 0) + 1)
        left = self._rng.integers(max(source.shape[1] - width, 0) + 1)
        piece = cv2.resize(source[top : top + height, left : left + width], size)
        return np.rot90(np.atleast_3d(piece), turns)[..., : like.shape[2]].astype(np.float32, "C")


def to_grey(pixels: np.ndarray) -> np.ndarray:
    return cv2.transform(pixels, np.full((1, pixels.shape[2]), 1 / pixels.shape[2]))


def _colour(pixels: np.ndarray) -> np.ndarray:
    return np.array(cv2.mean(pixels)[: pixels.shape[2]], np.float32)
