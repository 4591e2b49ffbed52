"""Turns a layer network's output into a class for every pixel."""

import cv2
import numpy as np


def decode_logits(output: np.ndarray) -> np.ndarray:
    """[classes, h, w] to the winning class [h, w]."""
    # Plane by plane, this is several times faster than argmax over the first axis.
    best = output.max(0)
    winner = np.zeros(best.shape, np.uint8)
    for index in range(1, len(output)):
        np.maximum(winner, (output[index] == best).view(np.uint8) * np.uint8(index), out=winner)
    return winner


def decode_cell_pairs(output: np.ndarray, stride: int, zero: int = 0) -> np.ndarray:
    """[2 * classes + stride², h, w] to the class of each pixel [h * stride, w * stride].

    Each cell names two classes, and a gate per pixel picks the second where it is above `zero`.
    That gives native outlines without a score for every class at every pixel.
    """
    classes = (len(output) - stride**2) // 2
    first, second = decode_logits(output[:classes]), decode_logits(output[classes : 2 * classes])
    gates = (output[2 * classes :] > zero).view(np.uint8)
    picked = first + gates * (second - first)  # wraps around and back
    height, width = first.shape
    pixels = np.empty((height, stride, width * stride), np.uint8)
    for row in range(stride):
        pixels[:, row] = cv2.merge(list(picked[row * stride : (row + 1) * stride])).reshape(
            height, -1
        )
    return pixels.reshape(height * stride, width * stride)
