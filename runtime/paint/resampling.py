"""Lanczos resampling as tables for the resizing stages.

TensorRT has no antialiased Resize, and ONNX Runtime's is slow. So each block of output lines is a small matrix
times the source lines under it. Tables can also describe any part of the output exactly, which tiles need.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from runtime.pictures.arrays import Size

BLOCK = 8  # output lines in one matrix
MAX_SHRINK = 8  # a greater reduction takes several steps
_LOBES = 3


def block_span(ratio: float) -> int:
    """How many source lines one block reads, at `ratio` source lines for each output line."""
    return math.ceil((BLOCK - 1) * ratio + 2 * _LOBES * max(ratio, 1)) + 1


def shrink_steps(size: Size, target: Size) -> list[Size]:
    """The sizes through which a picture shrinks, `target` included."""
    steps = []
    while size != target:
        size = max(target[0], -(-size[0] // MAX_SHRINK)), max(target[1], -(-size[1] // MAX_SHRINK))
        steps.append(size)
    return steps


@dataclass(frozen=True)
class Resampling:
    box: tuple[slice, slice]  # the part of the source that the tables read
    tables: dict[str, np.ndarray]


def resampling(source: Size, target: Size, tile: tuple[slice, slice] | None = None) -> Resampling:
    """What makes one tile of the target, or all of it."""
    rows, columns = tile or (slice(0, target[0]), slice(0, target[1]))
    row_window, row_tables = _axis("rows", source[0], target[0], rows.start, rows.stop)
    column_window, column_tables = _axis("columns", source[1], target[1], columns.start, columns.stop)
    return Resampling((row_window, column_window), row_tables | column_tables)


@lru_cache(maxsize=128)
def _axis(name: str, source: int, target: int, first: int, stop: int) -> tuple[slice, dict[str, np.ndarray]]:
    ratio, length = source / target, stop - first
    spread = max(ratio, 1)
    lines = np.minimum(first + np.arange(-(-length // BLOCK) * BLOCK), stop - 1).reshape(-1, BLOCK)
    centres = (lines + 0.5) * ratio - 0.5  # [blocks, BLOCK]
    taps = np.ceil(centres[:, :1] - _LOBES * spread).astype(int) + np.arange(block_span(ratio))  # [blocks, span]
    distance = (taps[:, None] - centres[..., None]) / spread
    inside = (abs(distance) < _LOBES) & ((taps >= 0) & (taps < source))[:, None]
    weights = np.sinc(distance) * np.sinc(distance / _LOBES) * inside
    weights /= weights.sum(axis=2, keepdims=True)
    # Tiles of one length get windows of one length, so that they can share buffers.
    window_length = min(source, math.ceil(length * ratio + 2 * _LOBES * spread) + 1)
    start = min(max(int(taps[0, 0]), 0), source - window_length)
    return slice(start, start + window_length), {
        f"{name}.taps": (taps - start).clip(0, window_length - 1).astype(np.int32),
        f"{name}.weights": weights.astype(np.float32),
        f"{name}.kept": np.arange(length, dtype=np.int32),
    }
