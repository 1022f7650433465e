"""Small maps of one value a place."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image

COARSE = 64  # places a side


def coarse(planes: np.ndarray) -> np.ndarray:
    """The last two axes at the coarse size, from four samples a place."""
    for axis in (-2, -1):
        places = (np.arange(2 * COARSE) + 0.5) * planes.shape[axis] / (2 * COARSE)
        first, second = places.astype(int).reshape(-1, 2).T
        planes = (planes.take(first, axis) + planes.take(second, axis).astype(np.float32)) / 2
    return planes


def resized_plane(plane: np.ndarray, size: tuple[int, ...], box: Any = None) -> np.ndarray:
    """`box` is the part to take: left, top, right and bottom."""
    if box is None and plane.shape == size:
        return plane
    image = Image.fromarray(plane).resize((size[1], size[0]), Image.Resampling.BILINEAR, box)
    return np.asarray(image)


def blurred(planes: np.ndarray, reach: float) -> np.ndarray:
    """Over the last two axes. The tails are long, so that some of every value arrives everywhere."""
    return _blur(planes.shape[-2], reach) @ planes @ _blur(planes.shape[-1], reach).T


def grown(plane: np.ndarray) -> np.ndarray:
    """The greatest of each value and its eight neighbours."""
    for _ in range(2):
        wider = plane.copy()
        np.maximum(wider[1:], plane[:-1], out=wider[1:])
        np.maximum(wider[:-1], plane[1:], out=wider[:-1])
        plane = wider.T
    return plane


@cache
def _blur(length: int, reach: float) -> np.ndarray:
    weights = (1 + (np.subtract.outer(np.arange(length), np.arange(length)) / (2 * reach)) ** 2) ** -3
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
