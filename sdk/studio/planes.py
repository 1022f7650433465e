"""Pictures as studio works on them: float32 [C, H, W], BGR from 0 to 1."""

import numpy as np
from PIL import Image

from runtime.pictures.arrays import Size

Box = tuple[slice, slice]  # rows and columns


def to_planes(bgr: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(bgr.transpose(2, 0, 1)) / np.float32(255)


def to_bgr(planes: np.ndarray) -> np.ndarray:
    return np.stack((planes * 255 + 0.5).clip(0, 255).astype(np.uint8), axis=2)


def size_of(planes: np.ndarray, divisor: int = 1) -> Size:
    return planes.shape[-2] // divisor, planes.shape[-1] // divisor


def resample(planes: np.ndarray, size: Size, kernel: Image.Resampling = Image.Resampling.BICUBIC) -> np.ndarray:
    if size_of(planes) == size:
        return planes
    return np.stack([np.asarray(Image.fromarray(plane).resize(size[::-1], kernel)) for plane in np.float32(planes)])  # type: ignore[attr-defined]


def blurred(planes: np.ndarray, deviation: float) -> np.ndarray:
    """By a Gaussian. A wide one works on a smaller copy."""
    size = size_of(planes)
    if deviation > 2:
        small = resample(planes, (-(-size[0] // 2), -(-size[1] // 2)), Image.Resampling.BOX)
        return resample(blurred(small, deviation / 2), size, Image.Resampling.BILINEAR)
    reach = int(2.5 * deviation + 0.5)
    weights = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1, dtype=np.float32) / deviation))
    padded = np.pad(planes, ((0, 0), (reach, reach), (reach, reach)), "symmetric")
    rows = sum(weight * padded[:, at : at + size[0]] for at, weight in enumerate(weights / weights.sum()))
    return sum(weight * rows[:, :, at : at + size[1]] for at, weight in enumerate(weights / weights.sum()))  # type: ignore[index, return-value]


def widened(planes: np.ndarray, reach: int) -> np.ndarray:
    """The greatest value within `reach`."""
    height, width = size_of(planes)
    padded = np.pad(planes, ((0, 0), (reach, reach), (reach, reach)), "edge")
    rows = np.max([padded[:, at : at + height] for at in range(2 * reach + 1)], axis=0)
    return np.max([rows[:, :, at : at + width] for at in range(2 * reach + 1)], axis=0)


def ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) / (high - low)).clip(0, 1)


def cut(planes: np.ndarray, box: Box, cell: int = 1) -> np.ndarray:
    """Of planes that have one value for each `cell` pixels, each way."""
    rows, columns = (slice(span.start // cell, span.stop // cell) for span in box)
    return planes[..., rows, columns]


def mixed(under: np.ndarray, over: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return under + (over - under) * share
