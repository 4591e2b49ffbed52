"""Outlines of artificial defects. Each shape is a float coverage map in [0, 1], cut to its size."""

from collections.abc import Callable

import cv2
import numpy as np

from trainer.board.textures import smooth_noise

Shape = Callable[[np.random.Generator], np.ndarray]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blob(rng: np.random.Generator) -> np.ndarray:
    """A spot, stain or streak, from crisp to cloudy."""
    radius, stretch = log_uniform(rng, 5, 50), log_uniform(rng, 1, 7) ** 0.5
    reach = int(min(radius * stretch * 1.4, 110)) + 3
    rows, columns = np.ogrid[-reach:reach, -reach:reach]
    angle = _direction(rng)
    along = (columns * np.cos(angle) + rows * np.sin(angle)) / min(radius * stretch, 80)
    across = (rows * np.cos(angle) - columns * np.sin(angle)) / (radius / stretch)
    ragged = smooth_noise(rng, 2 * reach, 2 * reach, max(2, radius * rng.uniform(0.2, 0.9)))
    depth = 1 - np.hypot(along, across).astype(np.float32) + ragged * rng.uniform(0.02, 0.25)
    return np.clip(0.5 + depth / log_uniform(rng, 0.08, 0.8), 0, 1)


def disc(rng: np.random.Generator) -> np.ndarray:
    """An ellipse that fades out, so that no outline gives it away."""
    side, stretch = log_uniform(rng, 56, 150), log_uniform(rng, 0.75, 1.33)
    rows, columns = (
        np.linspace(-1, 1, int(side * s), dtype=np.float32) for s in (stretch, 1 / stretch)
    )
    return np.clip((1 - np.hypot(rows[:, None], columns)) * 1.6, 0, 1) ** 2


def band(rng: np.random.Generator) -> np.ndarray:
    """A long streak with uneven flanks."""
    reach, width, angle = int(rng.uniform(30, 110)), log_uniform(rng, 1.5, 16), _direction(rng)
    rows, columns = np.ogrid[-reach:reach, -reach:reach]
    along = (columns * np.cos(angle) + rows * np.sin(angle)).astype(np.float32)
    across = (rows * np.cos(angle) - columns * np.sin(angle)).astype(np.float32)
    across += (
        smooth_noise(rng, 2 * reach, 2 * reach, rng.uniform(8, 50)) * rng.uniform(0, 0.4) * width
    )
    coverage = np.clip(
        (1 - cv2.magnitude(along / reach, across / width)) * rng.uniform(1.5, 5), 0, 1
    )
    x, y, box_width, box_height = cv2.boundingRect((coverage > 0).view(np.uint8))
    return coverage[y : y + box_height + 1, x : x + box_width + 1]


def crack(rng: np.random.Generator) -> np.ndarray:
    """A line, from a straight scratch to a jagged crack that opens and closes."""
    return _line(rng, log_uniform(rng, 1, 9))


def hairline(rng: np.random.Generator) -> np.ndarray:
    """A crack of about a pixel's width, at full strength where it is widest."""
    line = _line(rng, rng.uniform(0.5, 2))
    return np.asarray(line / line.max())


def shard(rng: np.random.Generator) -> np.ndarray:
    """An angular piece, as breaks out of a surface or an edge."""
    radius, corners = log_uniform(rng, 5, 110), rng.integers(5, 24)
    angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
    reach = radius * rng.uniform(rng.uniform(0.4, 0.9), 1, corners)
    points = np.stack([np.cos(angles), np.sin(angles)], 1) * reach[:, None] + radius + 2
    canvas = np.zeros((int(2 * radius) + 5,) * 2, np.float32)
    cv2.fillPoly(canvas, [points.astype(np.int32)], 1)
    return cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.4, 1.2))


def sheet(rng: np.random.Generator) -> np.ndarray:
    """A large rectangle, as of a label or a piece of tape, with crisp or soft edges."""
    size, softness = (rng.uniform(40, 170), rng.uniform(40, 170)), log_uniform(rng, 0.5, 6)
    side = int(np.hypot(*size) + 4 * softness)
    corners = cv2.boxPoints(((side / 2, side / 2), size, np.degrees(_direction(rng))))
    canvas = cv2.fillPoly(np.zeros((side, side), np.float32), [corners.astype(np.int32)], (1,))
    return cv2.GaussianBlur(canvas, (0, 0), softness)


def _line(rng: np.random.Generator, width: float) -> np.ndarray:
    steps = int(log_uniform(rng, 14, 80))
    heading = _direction(rng) + np.cumsum(rng.normal(0, log_uniform(rng, 0.005, 0.15), steps))
    heading += rng.normal(0, rng.uniform(0, 0.7), steps) * (rng.random() < 0.6)
    path = np.cumsum(3 * np.stack([np.cos(heading), np.sin(heading)], 1), 0)
    widths = width * np.exp(rng.uniform(0, 0.5) * smooth_noise(rng, 1, steps, 5)[0])
    # Drawn at twice the size, so that widths below one pixel exist.
    points = np.round(2 * (path - path.min(0) + 2 * width + 2)).astype(int)
    canvas = np.zeros((points.max(0) + int(4 * width) + 4)[::-1], np.uint8)
    for start, end, thickness in zip(points.tolist(), points[1:].tolist(), widths, strict=False):
        cv2.line(canvas, start, end, 255, max(1, round(2 * thickness)))
    line = cv2.resize(canvas, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(
        line.astype(np.float32) / 255, (0, 0), rng.uniform(0.3, 0.5 + width / 4)
    )


def _direction(rng: np.random.Generator) -> float:
    # Grain, weave and conveyors follow the frame's axes, and so do many defects.
    if rng.random() < 0.5:
        return float(rng.integers(2) * np.pi / 2 + rng.normal(0, 0.08))
    return rng.uniform(0, np.pi)
