"""Measuring how fast frames are painted, from a NumPy array to a NumPy array."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.pictures.probe import probe_picture

WARM_UP_FRAMES = 3  # the first builds and binds, and the second records a CUDA graph

Paint = Callable[[np.ndarray], Any]
PaintAll = Callable[[Iterable[np.ndarray]], Iterator[Any]]


@dataclass(frozen=True)
class Speed:
    frames: int
    median_ms: float
    p99_ms: float
    frames_per_second: float


def moving_frames(width: int, height: int) -> list[np.ndarray]:
    """A slow pan there and back, so that a stream has motion to follow and no cut."""
    scene = probe_picture(height, width + 8)
    return [np.ascontiguousarray(scene[:, shift : shift + width]) for shift in (0, 2, 4, 6, 8, 6, 4, 2)]


def measure(paint: Paint, paint_all: PaintAll, frames: Sequence[np.ndarray], seconds: float) -> Speed:
    """Latency is one frame at a time, through `paint`. Throughput lets `paint_all` overlap them."""
    for frame in frames[:WARM_UP_FRAMES]:
        paint(frame)
    latencies: list[float] = []
    supply = itertools.cycle(frames)
    deadline = time.perf_counter() + seconds / 2
    while len(latencies) < WARM_UP_FRAMES or time.perf_counter() < deadline:
        start = time.perf_counter()
        paint(next(supply))
        latencies.append(1000 * (time.perf_counter() - start))

    start = time.perf_counter()
    count = sum(1 for _ in paint_all(itertools.islice(supply, len(latencies))))
    rate = count / (time.perf_counter() - start)
    return Speed(count, *(round(float(value), 3) for value in (*np.percentile(latencies, [50, 99]), rate)))
