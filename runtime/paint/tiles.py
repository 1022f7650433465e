"""Cutting a large picture into tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from runtime.pictures.arrays import Size

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    read: Box  # in the picture, margins included
    write: Box  # in the picture; these cover it exactly once
    keep: Box  # the same pixels as `write`, in the tile


def tiles(size: Size, largest: Size, stride: int = 1, margin: int = 0) -> Iterator[Tile]:
    """Tiles of at most four sizes, which start at multiples of `stride`. `margin` is a multiple of it."""
    rows, columns = (_spans(length, most, stride, margin) for length, most in zip(size, largest, strict=True))
    for row, column in product(rows, columns):
        yield Tile(*zip(row, column, strict=True))


def box_size(box: Box) -> Size:
    return box[0].stop - box[0].start, box[1].stop - box[1].start


def sample_lines(length: int, most: int, patch: int, stride: int) -> np.ndarray:
    """The numbers of up to `most` rows or columns, in evenly spread runs of about `patch`."""
    if length <= most:
        return np.arange(length)
    runs = max(1, most // patch)
    run = most // runs // stride * stride
    starts = ((np.arange(runs) + 0.5) * length / runs - run / 2).astype(int) // stride * stride
    return (starts[:, None] + np.arange(run)).ravel()


def _spans(length: int, most: int, stride: int, margin: int) -> list[tuple[slice, slice, slice]]:
    if length <= most:
        return [(slice(0, length),) * 3]
    inner = length - 2 * margin
    count = -(-inner // ((most - 2 * margin) // stride * stride))
    step = -(-inner // (count * stride)) * stride  # even tiles waste the least on margins
    spans = []
    for start in range(0, inner, step):
        stop = min(start + step + 2 * margin, length)
        first, last = start + margin * (start > 0), stop - margin * (stop < length)
        spans.append((slice(start, stop), slice(first, last), slice(first - start, last - start)))
    return spans
