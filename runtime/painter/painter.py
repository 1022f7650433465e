"""Painting one picture of any size, alone or as a frame of a video."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from runtime.errors import notice
from runtime.painter.coat import Coat
from runtime.painter.easel import Easel, size_of
from runtime.painter.large import TiledStages
from runtime.painter.pipeline import Pipeline
from runtime.painter.recent import Recent
from runtime.painter.sizes import Stroke, painting_size
from runtime.pictures.arrays import LUMA, Size, scaled

_KEPT_SIZES = 4
_CPU_RESIZE_PIXELS = 1_000_000  # above this, a CPU resizes faster in tiles, and in far less memory
# A large picture is painted again at this many times the painting size, for marks that show at 100%.
_FINE_SCALE = 3.5
_FINE_MARKS = 0.8 * np.eye(3, dtype=np.float32)


@dataclass(frozen=True)
class Controls:
    strength: float = 1.0
    stroke: Stroke = 1.0
    keep_color: bool = False

    def effect(self) -> np.ndarray | None:
        """What is kept of the change that painting makes to a pixel, as a matrix. None keeps it all."""
        if self.keep_color:
            return self.strength * np.repeat(LUMA[:, None], 3, axis=1)
        return None if self.strength == 1 else self.strength * np.eye(3, dtype=np.float32)


class Painter:
    """A steady painter takes consecutive frames, and starts afresh when the style or the painting size changes.

    Not thread-safe, and nor are two painters on one easel.
    """

    def __init__(self, easel: Easel, *, steady: bool = False) -> None:
        self._easel, self._steady = easel, steady
        self._pipelines: Recent[Pipeline] = Recent(1 if steady else _KEPT_SIZES)
        self._stages = TiledStages(easel)

    def submit(self, pixels: Any, size: Size, coat: Coat, controls: Controls) -> Callable[[], Any]:
        """Start on [H, W, 3] BGR pixels, on the host or the GPU. Calling the result waits for an array like them."""
        easel, backend = self._easel, self._easel.backend
        on_host = isinstance(pixels, np.ndarray)
        coat.check_proportions(size)
        small_size = painting_size(size, controls.stroke)
        if controls.strength and self._stays_on_device(size, small_size):
            pipeline = self._pipeline(coat, size, small_size)
            pipeline.run(pixels)
            result = pipeline.finish(controls.effect())
        elif on_host:
            painted = self._paint_on_host(pixels, small_size, coat, controls)
            return lambda: painted
        else:
            result = easel.picture(size)
            backend.write(result, pixels)
            backend.write(result, self._paint_on_host(easel.download(result), small_size, coat, controls))
        if on_host:
            wait = backend.read(result)
            return lambda: wait()[0]
        on_device = backend.read_like(result, pixels)
        return lambda: on_device.reshape((*size, 3))

    def forget(self) -> None:
        """Drop earlier frames, and the buffers that were kept for the next."""
        self._pipelines.clear()
        self._stages.forget()

    def _stays_on_device(self, size: Size, small_size: Size) -> bool:
        if self._easel.on_cpu and small_size != size and math.prod(size) > _CPU_RESIZE_PIXELS:
            return False
        return self._easel.fits(size, self._easel.stage_limit)

    def _pipeline(self, coat: Coat, size: Size, small_size: Size) -> Pipeline:
        make = partial(Pipeline, self._easel, coat, size, small_size, steady=self._steady)
        return self._pipelines.get((coat, size, small_size), make)

    def _paint_on_host(self, picture: np.ndarray, small_size: Size, coat: Coat, controls: Controls) -> np.ndarray:
        if not controls.strength:
            self.forget()  # a stream misses this frame
            return np.array(picture, order="C")
        size, stages = size_of(picture), self._stages
        self._easel.mention_range(size, self._easel.stage_limit)
        painted = (
            self._paint_as_it_is(picture, coat) if small_size == size else self._paint_small(picture, small_size, coat)
        )
        if not coat.covers_all:
            stages.composite(picture, painted, partial(coat.coverage, size), painted)
        if (effect := controls.effect()) is not None:
            stages.finish(picture, painted, effect)
        return painted

    def _paint_small(self, picture: np.ndarray, small_size: Size, coat: Coat) -> np.ndarray:
        stages = self._stages
        fine_size = self._fine_size(size_of(picture), small_size)
        fine = stages.shrink(picture, fine_size) if fine_size else picture
        small = stages.shrink(fine, small_size)
        painted = self._paint_as_it_is(small, coat)
        detail = stages.detail(small, painted)
        if fine_size:
            # Only what is too fine for the first painting comes from the second, so the look from afar is the same.
            marks = self._paint_as_it_is(fine, coat)
            painted, small = stages.enlarge(painted, stages.shrink(marks, small_size), marks, _FINE_MARKS), fine
        return stages.enlarge(painted, small, picture, detail)

    def _fine_size(self, size: Size, small_size: Size) -> Size | None:
        """Video gets no fine marks, which would flicker."""
        scale = math.sqrt(math.prod(size) / math.prod(small_size))
        if self._steady or scale < _FINE_SCALE or math.prod(size) <= self._easel.stage_limit.pixels:
            return None
        return scaled(size, _FINE_SCALE / scale)

    def _paint_as_it_is(self, picture: np.ndarray, coat: Coat) -> np.ndarray:
        easel, size = self._easel, size_of(picture)
        if easel.fits(size, easel.stage_limit):
            return easel.download(self._pipeline(coat, size, size).run(picture))
        if self._steady:
            notice(f"Frames painted at {size[1]}x{size[0]} are too large to steady, and may flicker. Raise the stroke.")
        return self._stages.paint(picture, coat)
